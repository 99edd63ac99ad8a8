"""Parquet to TFRecord."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from sparktfr.codec.engine import warn_if_slow
from sparktfr.dataset import partitions
from sparktfr.dataset import schema as schemas
from sparktfr.dataset.manifest import Content
from sparktfr.dataset.options import OverwriteMode, ReadOptions, WriteOptions, as_path
from sparktfr.dataset.output import SaveMode
from sparktfr.dataset.table import Table
from sparktfr.dataset.writer import Written
from sparktfr.errors import TFRecordError, UsageError, some
from sparktfr.etl import job, pipeline, spark_reader
from sparktfr.etl.flags import Flags
from sparktfr.etl.job import Summary
from sparktfr.etl.parquet_files import NeedsSpark, ParquetFiles, all_nullable
from sparktfr.etl.parquet_reader import ParquetReader
from sparktfr.etl.recipe import Recipe, TableRecords
from sparktfr.etl.sources import DirectSource, Source
from sparktfr.etl.spark_reader import SparkSource
from sparktfr.spark.failures import unwrapped
from sparktfr.spark.session import OVERWRITE_MODE_KEY, carry_over


def convert(spark: SparkSession, input: Any, output: Any, **flags: Any) -> Summary:
    """Convert a Parquet file, directory or partitioned table to TFRecord shards.

    The flags are those of `sparktfr convert`, with underscores: `shards=8`, `shuffle=True`,
    `split={"train": 0.9, "test": 0.1}`, `with_={"id": "xxhash64(id)"}`, `option={...}`.
    """
    return run(spark, as_path(input), as_path(output), Flags.parse(flags))


def run(spark: SparkSession, source_path: str, target_path: str, flags: Flags) -> Summary:
    started = time.monotonic()
    warn_if_slow()
    session = carry_over(spark)
    reading, writing = flags.options(session)
    output = job.prepare(writing.store, source_path, target_path, flags.mode)
    if output is None:
        return Summary()

    with job.running(spark, output):
        opened = _Input(spark, source_path, flags, reading, writing).open()
        layout = replace(flags.layout, split_key=opened.split_key)
        session_mode = OverwriteMode(str(spark.conf.get(OVERWRITE_MODE_KEY)).lower())
        is_dynamic = output.is_dynamic(writing, session_mode)
        if flags.mode is SaveMode.APPEND or is_dynamic:
            output.check_extension(
                _content(opened.table, Written(), session.time_zone), layout.datasets
            )

        positions = opened.source.positions
        records = TableRecords(opened.table, positions, session.time_zone)
        format = pipeline.job_format(layout, writing)
        written = pipeline.write_shards(
            opened.source,
            Recipe(records, layout, positions.total),
            output.transaction,
            format,
            job.parallelism_of(session),
        )
        named = output.commit(
            written.shards,
            format,
            _content(opened.table, written, session.time_zone),
            with_manifest=writing.manifest,
            datasets=layout.datasets,
            is_numbered=True,
            is_dynamic=is_dynamic,
        )
    summary = job.summarize(output, named, layout.datasets, started)
    return replace(summary, reader="spark" if opened.reason else "direct", reason=opened.reason)


@dataclass(frozen=True)
class _Opened:
    source: Source
    table: Table
    split_key: str | None  # as the table spells it
    reason: str | None = None  # for taking Spark's reader


@dataclass(frozen=True)
class _Input:
    spark: SparkSession
    path: str
    flags: Flags
    reading: ReadOptions
    writing: WriteOptions

    def open(self) -> _Opened:
        files = None
        try:
            files = ParquetFiles.open(self.path, self.reading)
            return self._directly(files)
        except NeedsSpark as reason:
            if self.flags.reader == "direct":
                raise UsageError(
                    f"--reader direct will not do, as {reason}. Leave it out."
                ) from None
            return replace(self._through_spark(files), reason=str(reason))

    def _directly(self, files: ParquetFiles) -> _Opened:
        flags = self.flags
        if flags.reader == "spark":
            raise NeedsSpark("--reader asks for it")
        if flags.added or flags.where is not None:
            raise NeedsSpark("--with and --where need Spark SQL")
        extra = [*self.writing.partition_by, *filter(None, [flags.layout.split_key])]
        wanted = flags.columns and [*flags.columns, *extra]
        schema = files.table_schema(wanted or None, self.spark.conf.getAll)
        names, split_key = self._choose(schema.names)
        table = self._plan(
            pa.schema(map(schema.field, names)), split_key and schema.field(split_key)
        )
        reader = ParquetReader(self.reading.store, files, schema)
        parallelism = job.parallelism_of(self.reading.session)
        return _Opened(DirectSource(self.spark, reader, parallelism), table, split_key)

    def _through_spark(self, files: ParquetFiles | None) -> _Opened:
        flags, store = self.flags, self.reading.store
        path = (place := store.locate(self.path)).url
        if files and store.stat(place):  # it is there under that very name, so it is no glob
            path = job.literally(path)
        try:
            with unwrapped(everything=True):
                stored = spark_reader.load(self.spark, path, flags.input_options)
                _ = stored.schema
        except TFRecordError as error:
            if not files or not (columns := files.columns_beyond_spark()):
                raise
            raise TFRecordError(
                f"Spark cannot read the type of column {some(columns)}. Convert it with the direct "
                "reader, which takes no --with or --where, or rewrite it as another type."
            ) from error
        rows = spark_reader.transform(stored, flags.added, flags.where)
        names, split_key = self._choose(rows.columns)

        def schema_of(names: list[str]) -> pa.Schema:
            return schemas.from_spark(StructType([rows.schema[name] for name in names]).jsonValue())

        table = self._plan(schema_of(names), split_key and schema_of([split_key]).field(0))
        return _Opened(SparkSource.of(stored, rows, flags.where is not None), table, split_key)

    def _choose(self, names: list[str]) -> tuple[list[str], str | None]:
        """The columns to write, and the split key, as the table spells them."""
        flags = self.flags
        asked = {
            "--columns": flags.columns or names,
            "--with": [name for name, _ in flags.added],
            "--partition-by": self.writing.partition_by,
        }
        known = set(names)
        chosen = [
            name if name in known else schemas.require(name, names, flag, UsageError)
            for flag, some_names in asked.items()
            for name in some_names
        ]
        key = flags.layout.split_key
        key = None if key is None else schemas.require(key, names, "--split-key", UsageError)
        return list(dict.fromkeys(chosen)), key

    def _plan(self, schema: pa.Schema, split_key: pa.Field | None) -> Table:
        if split_key:
            partitions.check_type(split_key)
        return Table.plan(schema, self.writing)


def _content(table: Table, written: Written, time_zone: str | None) -> Content:
    content = table.content(written.stats, written.records, time_zone)
    return replace(content, schema=all_nullable(content.schema))
