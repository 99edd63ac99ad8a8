"""Lists a Parquet table and reads its footers, to see whether pyarrow reads it as Spark would."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from sparktfr.codec import layout
from sparktfr.dataset import partitions
from sparktfr.dataset import schema as schemas
from sparktfr.dataset.options import ReadOptions
from sparktfr.errors import MissingFileError, TFRecordError
from sparktfr.storage import globs
from sparktfr.storage.listing import File, Listing
from sparktfr.storage.store import Store, for_each

SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
# Settings that change what Spark reads from a file, with their defaults.
_READER_SETTINGS = {
    "spark.sql.parquet.binaryAsString": "false",
    "spark.sql.parquet.inferTimestampNTZ.enabled": "true",
    "spark.sql.parquet.datetimeRebaseModeInRead": "corrected",
    "spark.sql.parquet.fieldId.read.enabled": "false",
    "spark.sql.legacy.parquet.nanosAsLong": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "true",
}


class NeedsSpark(Exception):
    """Why only Spark's own reader will do."""


class RowGroup(NamedTuple):
    rows: int
    size: int  # uncompressed, but still in Parquet's encodings


class Footer(NamedTuple):
    schema: pa.Schema
    groups: list[RowGroup]
    int96_columns: set[str]


@dataclass(frozen=True)
class ParquetFiles:
    files: list[File]
    footers: list[Footer]
    is_stream_output: bool

    @classmethod
    def open(cls, path: str, options: ReadOptions) -> ParquetFiles:
        store, place = options.store, options.store.locate(path)
        if not place.is_local:
            try:
                store.stat(globs.fixed_part(place))
            except TFRecordError as error:
                raise NeedsSpark(f"pyarrow cannot reach it ({error})") from None
        listing = Listing(store, [path], options.listing, lambda name: False)
        hidden = {entry.name for entry in listing.entries}
        if "_delta_log" in hidden:
            raise TFRecordError(
                f"{place} is a Delta table, whose Parquet files also hold deleted rows. Load it "
                "with Delta's own reader, and pass the DataFrame to sparktfr.write."
            )
        files = sorted(file for file in listing.files if file.size)  # as Spark, skip empty ones
        if not files:
            raise MissingFileError(f"Found no Parquet files in {place}. Check the path.")
        known: dict[bytes, pa.Schema] = {}
        footers = for_each(lambda file: _footer(store, file, known), files, place)
        return cls(files, footers, "_spark_metadata" in hidden)

    def table_schema(self, wanted: list[str] | None, settings: Mapping[str, str]) -> pa.Schema:
        """The table's columns, partition columns last. Raises `NeedsSpark` at any doubt."""
        for key, default in _READER_SETTINGS.items():
            if settings.get(key, default).lower() != default:
                raise NeedsSpark(f"{key} is set")
        if self.is_stream_output:
            raise NeedsSpark("a streaming query's log decides which files count")
        stored = self.footers[0].schema
        if not all(footer.schema.equals(stored) for footer in self.footers):
            raise NeedsSpark("the files differ in schema")
        in_path = partitions.discover(self.files)
        names = [field.name.lower() for field in [*stored, *in_path]]
        if len(set(names)) < len(names):
            raise NeedsSpark("two columns have one name")
        if any(field.type == pa.null() or pa.types.is_timestamp(field.type) for field in in_path):
            raise NeedsSpark("a partition column holds timestamps, or only nulls")

        folded = None if wanted is None else {name.lower() for name in wanted}
        fields = [field for field in stored if folded is None or field.name.lower() in folded]
        for field in fields:
            self._check_column(field)
        known = {field.name: field for field in _with_sparks_types(pa.schema(fields), stored)}
        return pa.schema([*(known.get(field.name, field) for field in stored), *in_path])

    def columns_beyond_spark(self) -> list[str]:
        """Spark's complaint about these names their type, but not them."""

        def is_beyond(type: pa.DataType) -> bool:
            is_nanoseconds = getattr(type, "unit", None) == "ns"
            return bool(type == pa.float16() or pa.types.is_time(type) or is_nanoseconds)

        fields = {field.name: field for footer in self.footers for field in footer.schema}
        return [name for name, field in fields.items() if any(map(is_beyond, _types(field.type)))]

    def _check_column(self, field: pa.Field) -> None:
        types = _types(field.type)
        if any(field.name in footer.int96_columns for footer in self.footers):
            raise NeedsSpark(f"column {field.name!r} holds INT96 timestamps")
        if any(map(pa.types.is_temporal, types)) and any(map(_has_old_calendar, self.footers)):
            raise NeedsSpark(f"column {field.name!r} is in Spark 2's calendar")
        if pa.null() in types[1:]:
            raise NeedsSpark(f"column {field.name!r} has a part with no type")
        if any(map(pa.types.is_duration, types)):
            raise NeedsSpark(f"column {field.name!r} holds durations")


def all_nullable(schema: pa.Schema) -> pa.Schema:
    """As Spark sees any Parquet file."""

    def relax(node: Any) -> Any:
        if isinstance(node, list):
            return [relax(item) for item in node]
        if not isinstance(node, dict) or node.get("type") == "udt":
            return node
        flags = {"nullable", "containsNull", "valueContainsNull"}
        return {
            key: True if key in flags else value if key == "metadata" else relax(value)
            for key, value in node.items()
        }

    return schemas.from_spark(relax(schemas.to_spark(schema)))


def _footer(store: Store, file: File, known: dict[bytes, pa.Schema]) -> Footer:
    with store.attempt("read", file.location), store.open(file.location) as stream:
        try:
            parquet = pq.ParquetFile(stream)
        except pa.ArrowInvalid:
            raise TFRecordError(
                f"{file.location} is not a Parquet file, or is cut short. Remove it, or choose "
                "files with --option pathGlobFilter=*.parquet."
            ) from None
        except (OSError, pa.ArrowNotImplementedError) as error:
            if "ncrypt" in str(error) or isinstance(error, pa.ArrowNotImplementedError):
                raise NeedsSpark(f"pyarrow cannot read {file.location}") from None
            raise
    metadata, schema = parquet.metadata, parquet.schema_arrow
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    paths = parquet.reader.column_paths
    int96 = {paths[n][0] for n in range(len(paths)) if parquet.schema[n].physical_type == "INT96"}
    return Footer(
        known.setdefault(schema.serialize().to_pybytes(), schema),  # one copy for many files
        [RowGroup(group.num_rows, group.total_byte_size) for group in groups],
        int96,
    )


def _has_old_calendar(footer: Footer) -> bool:
    metadata = footer.schema.metadata or {}
    version = metadata.get(
        b"org.apache.spark.version", b"2" if SPARK_SCHEMA_KEY in metadata else b""
    )
    return b"org.apache.spark.legacyDateTime" in metadata or version.split(b".")[0] in (b"1", b"2")


def _types(type: pa.DataType) -> list[pa.DataType]:
    type = layout.plain_type(type)
    inner = (_types(type.field(index).type) for index in range(type.num_fields))
    return [type, *(one for types in inner for one in types)]


def _with_sparks_types(chosen: pa.Schema, stored: pa.Schema) -> pa.Schema:
    """Spark keeps its own schema in a footer. Only that tells a vector from a struct."""
    text = (stored.metadata or {}).get(SPARK_SCHEMA_KEY)
    if text is None:
        return chosen
    try:
        fields = {field["name"]: field for field in json.loads(text)["fields"]}
        sparks = schemas.from_spark({"fields": [fields[name] for name in chosen.names]})
    except (ValueError, KeyError, TypeError, TFRecordError):
        raise NeedsSpark("the schema that Spark left in it is not one for pyarrow") from None
    for ours, theirs in zip(chosen, sparks, strict=True):
        if _outline(ours.type) != _outline(theirs.type):
            raise NeedsSpark(f"pyarrow and Spark see column {ours.name!r} differently")
    return sparks


def _outline(type: pa.DataType) -> list[Any]:
    """A type, less its nullability and what Parquet calls a list's element."""
    return [
        [field.name for field in one]
        if pa.types.is_struct(one)
        else (one.num_fields and one.id) or one
        for one in _types(type)
    ]
