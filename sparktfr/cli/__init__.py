"""The `sparktfr` command, which the spark-submit jobs share."""
