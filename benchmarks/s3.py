"""The first workload against SeaweedFS on loopback, which shares the machine's cores with Spark."""

import os
import shutil
import sys
from collections.abc import Iterator

from benchmarks.setting import Figure, Setting
from benchmarks.sides import local_spark
from tests.support import services


def measure(setting: Setting) -> Iterator[Figure]:
    if not shutil.which("weed"):
        print("The S3 suite is skipped: `make services` installs its server.", file=sys.stderr)
        return
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    workload = setting.workloads[0]
    with (
        services.seaweedfs(setting.scratch / "seaweedfs") as bucket,
        local_spark(setting.spark_settings) as spark,
    ):
        sides, stored = setting.sides(spark, workload), f"{bucket.url}/records"
        sides.convert(stored, bucket.options).run()
        rivals = {
            "spark.read, disk": sides.read(),
            "spark.read, S3": sides.read(path=stored, **bucket.options),
            "convert, disk": sides.convert(),
            "convert, S3": sides.convert(f"{bucket.url}/out", bucket.options),
        }
        for side, seconds in setting.race.medians(workload.name, rivals).items():
            yield Figure("Seconds, disk and S3", side, workload.name, seconds)
