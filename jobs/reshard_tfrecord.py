"""Changes TFRecord shards' count, compression or order. Submit it with --help for its flags."""

import sys

from sparktfr.cli.main import job_main

if __name__ == "__main__":
    sys.exit(job_main("reshard"))
