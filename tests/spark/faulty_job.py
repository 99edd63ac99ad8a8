"""Writes one dataset per fault, for test_cluster.py: spark-submit faulty_job.py DIRECTORY

The fault strikes the first attempt of task 0, once that has closed some of its files.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from pyspark import TaskContext
from pyspark.sql import SparkSession

from sparktfr.spark.source import TFRecordSource
from sparktfr.spark.writer import TFRecordWriter

ROWS, TASKS, BATCH = 8000, 4, 500


def raise_error():
    raise RuntimeError("injected fault")


def kill_python_worker():
    os.kill(os.getpid(), signal.SIGKILL)


def kill_executor():
    pid = os.getpid()
    while pid > 1:  # only an ancestor will do: other clusters may be running here
        line = subprocess.check_output(["ps", "-ww", "-o", "ppid=,args=", "-p", str(pid)])
        if b"CoarseGrainedExecutorBackend" in line:
            return os.kill(pid, signal.SIGKILL)  # and this process goes on writing
        pid = int(line.split()[0])
    raise AssertionError("this task has no executor process")


def straggle():
    time.sleep(150)


FAULTS = {f.__name__: f for f in (raise_error, kill_python_worker, kill_executor, straggle)}


class FaultyWriter(TFRecordWriter):
    def write(self, iterator):
        context = TaskContext.get()
        is_victim = (context.partitionId(), context.attemptNumber()) == (0, 0)
        return super().write(self._struck(iterator) if is_victim else iterator)

    def _struck(self, batches):
        for number, batch in enumerate(batches):
            if number == 2:
                staged = [path for path in self.path.glob("_temporary/**/*") if path.is_file()]
                self.path.with_suffix(".staged").write_text(str(len(staged)))
                FAULTS[self.path.name]()
            yield batch


class FaultySource(TFRecordSource):
    @classmethod
    def name(cls):
        return "faulty"

    def writer(self, schema, overwrite):
        writer = FaultyWriter(self.options, self.session, schema, overwrite)
        writer.path = Path(self.options["path"])
        return writer


def main(directory):
    spark = SparkSession.builder.getOrCreate()
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", BATCH)
    spark.dataSource.register(FaultySource)
    for fault in FAULTS:
        spark.sparkContext.setJobGroup(fault, fault)
        writer = spark.range(0, ROWS, 1, TASKS).write.format("faulty").mode("overwrite")
        writer.option("maxRecordsPerFile", 300).save(f"{directory}/{fault}")
    spark.stop()


if __name__ == "__main__":
    main(sys.argv[1])
