"""Converts a Parquet table to TFRecord shards. Submit it with --help for its flags."""

import sys

from sparktfr.cli.main import job_main

if __name__ == "__main__":
    sys.exit(job_main("convert"))
