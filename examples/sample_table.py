"""Writes a small Parquet table: python examples/sample_table.py PATH

PATH is a local file or s3://BUCKET/KEY, on the server that AWS_ENDPOINT_URL names.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

ROWS = 1000


def table() -> pa.Table:
    random = np.random.default_rng(0)
    clicks = [random.integers(100, size=length) for length in random.integers(5, size=ROWS)]
    return pa.table(
        {
            "id": np.arange(ROWS),
            "city": random.choice(["Lagos", "Lima", "Osaka", "Oslo"], ROWS),
            "embedding": list(random.random((ROWS, 3), np.float32).round(2)),
            "clicks": clicks,
            "label": random.integers(2, size=ROWS),
        }
    )


def write_to_s3(path: str) -> None:
    s3 = fs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        region=os.environ["AWS_REGION"],
        allow_bucket_creation=True,
    )
    deadline = time.monotonic() + 90  # under docker-compose, the server may still be starting
    while True:
        try:
            s3.create_dir(path.partition("/")[0])
            return pq.write_table(table(), path, filesystem=s3)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


def main(path: str) -> None:
    if path.startswith("s3://"):
        write_to_s3(path.removeprefix("s3://"))
    else:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table(), path)
    print(f"Wrote {ROWS:,} rows to {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
