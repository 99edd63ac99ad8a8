"""Spark imports every top-level `pyspark_*` module and registers its `DefaultSource`.

Every Spark job on the machine pays for this import, and one failure here would disable discovery
for all such modules. So it loads nothing heavy and lets no error out.
"""

import contextlib

with contextlib.suppress(Exception):
    from sparktfr.spark.source import TFRecordSource as DefaultSource  # noqa: F401
