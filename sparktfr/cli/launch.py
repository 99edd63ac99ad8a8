"""Starts a quiet SparkSession: the one that spark-submit has prepared, or else a local one."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from sparktfr.errors import TFRecordError

_NEEDS_JAVA = "Spark needs Java 17 or later: install it, or point JAVA_HOME at it."
_MOST_HEAP_MIB = 8192
# Silent from the first line. Without an appender Spark would load its own configuration.
_QUIET_LOG4J = """
rootLogger.level = off
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
appender.console.target = SYSTEM_ERR
"""


@contextmanager
def spark_session(command: str, debug: bool) -> Iterator[SparkSession]:
    if running := SparkSession.getActiveSession():  # a platform's, and so not ours to stop
        yield running
        return
    settings = {"spark.ui.showConsoleProgress": "false"}
    if not debug:
        # Even at ERROR, Spark logs a failed task's whole traceback. We report the failure.
        settings["spark.log.level"] = "OFF"
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(name).addFilter(lambda record: False)
    with TemporaryDirectory() as scratch:
        if not {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & os.environ.keys():
            settings |= _local_settings(debug, Path(scratch))
        builder = SparkSession.builder.appName(f"sparktfr {command}").config(map={**settings})
        try:
            spark = builder.getOrCreate()
        except PySparkRuntimeError as error:
            raise TFRecordError(f"Spark did not start. {_NEEDS_JAVA}") from error
    try:
        yield spark
    finally:
        spark.stop()


def _local_settings(debug: bool, scratch: Path) -> dict[str, str]:
    if not os.environ.get("JAVA_HOME") and not shutil.which("java"):
        raise TFRecordError(f"Java was not found. {_NEEDS_JAVA}")
    # Workers need this very environment, activated or not.
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {"spark.master": "local[*]", "spark.ui.enabled": "false"}
    if hasattr(os, "sysconf"):  # Spark's default heap of 1 GiB is shared by every core
        memory_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
        settings["spark.driver.memory"] = f"{max(1024, min(memory_mib // 4, _MOST_HEAP_MIB))}m"
    if not debug:
        quiet = scratch / "log4j2.properties"
        quiet.write_text(_QUIET_LOG4J)
        settings["spark.driver.extraJavaOptions"] = f"-Dlog4j2.configurationFile={quiet.as_uri()}"
    return settings
