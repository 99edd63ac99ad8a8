"""Shows a TFRecord dataset: spark-submit examples/show.py PATH"""

import sys

from pyspark.sql import SparkSession

import sparktfr


def main(path: str) -> None:
    spark = SparkSession.builder.appName("show").getOrCreate()
    sparktfr.register(spark)
    records = spark.read.format("tfrecord").load(path)
    records.printSchema()
    records.show(5, truncate=30)
    print(f"Read {records.count():,} records from {path}")
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
