"""Bytes to Arrow and back: framing, compression, the type table. No paths, no Spark."""
