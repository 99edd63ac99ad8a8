"""A directory of shards: options, inference, splits, reading, writing, manifest. No Spark."""
