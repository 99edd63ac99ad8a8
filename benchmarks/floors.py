"""The least that any Python data source can cost: these two convert nothing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.types import StructType


class Floor(DataSource):
    @classmethod
    def name(cls) -> str:
        return "floor"

    def reader(self, schema: StructType) -> DataSourceReader:
        return _MappedBatches(self.options["path"])

    def writer(self, schema: StructType, overwrite: bool) -> DataSourceArrowWriter:
        return _Discard(int(self.options["rows"]))


def save_batches(reader: pa.RecordBatchReader, path: Path) -> None:
    with pa.ipc.new_file(path, reader.schema) as file:
        for batch in reader:
            file.write_batch(batch)


@dataclass
class _MappedBatches(DataSourceReader):
    directory: str

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(str(path)) for path in sorted(Path(self.directory).iterdir())]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        file = pa.ipc.open_file(pa.memory_map(partition.value))
        return map(file.get_batch, range(file.num_record_batches))


@dataclass
class _Counted(WriterCommitMessage):
    rows: int


@dataclass
class _Discard(DataSourceArrowWriter):
    expected_rows: int

    def write(self, iterator: Iterator[pa.RecordBatch]) -> WriterCommitMessage:
        return _Counted(sum(batch.num_rows for batch in iterator))

    def commit(self, messages: Iterable[WriterCommitMessage | None]) -> None:
        rows = sum(message.rows for message in messages if isinstance(message, _Counted))
        if rows != self.expected_rows:
            raise RuntimeError(f"The write floor got {rows} rows, not {self.expected_rows}.")
