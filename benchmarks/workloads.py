"""Five seeded, synthetic tables with the shapes of common training data."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FILES = 4
_ROW_GROUP_ROWS = 50_000
_Random = np.random.Generator


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    columns: Callable[[_Random, int], dict[str, object]]
    record_type: str = "Example"

    def sample(self, rows: int, seed: int = 0) -> pa.Table:
        return pa.table(self.columns(np.random.default_rng(seed), rows))

    def parquet(self, directory: Path, scale: float) -> Path:
        """The table as Parquet files. They are kept for the next run."""
        rows = max(1, int(self.rows * scale) // FILES)
        table, draft = directory / f"{self.name}-{rows * FILES}", directory / "draft"
        if not table.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            for number in range(FILES):
                file = draft / f"{number}.parquet"
                pq.write_table(self.sample(rows, number), file, row_group_size=_ROW_GROUP_ROWS)
            draft.rename(table)
        return table


def _chunked(values: np.ndarray | pa.Array, lengths: int | np.ndarray) -> pa.Array:
    if isinstance(lengths, int):
        lengths = np.full(len(values) // lengths, lengths)
    return pa.ListArray.from_arrays(np.append(0, lengths).cumsum(dtype=np.int32), values)


def _clicks(random: _Random, rows: int) -> dict[str, object]:
    columns: dict[str, object] = {"label": random.integers(2, size=rows).astype(np.float32)}
    for number in range(1, 14):
        columns[f"I{number}"] = np.log1p(random.zipf(1.8, rows)).astype(np.float32)
    for number in range(1, 27):
        vocabulary = 10 ** (1 + number % 7)
        columns[f"C{number}"] = random.zipf(1.2, rows) * 2654435761 % vocabulary
    return columns


def _tokens(random: _Random, rows: int) -> dict[str, object]:
    lengths = random.integers(16, 129, rows).repeat(128)
    places = np.tile(np.arange(128), rows)
    is_token = (places < lengths).astype(np.int64)
    return {
        "input_ids": _chunked(random.zipf(1.15, rows * 128) % 30522 * is_token, 128),
        "input_mask": _chunked(is_token, 128),
        "segment_ids": _chunked(is_token * (places >= lengths // 2), 128),
        "label_ids": random.integers(3, size=rows),
        "is_real_example": np.ones(rows, np.int64),
    }


def _embeddings(random: _Random, rows: int) -> dict[str, object]:
    return {
        "id": [f"item-{number}" for number in range(rows)],
        "vec": _chunked(random.standard_normal(rows * 256, np.float32), 256),
    }


def _images(random: _Random, rows: int) -> dict[str, object]:
    return {
        "label": random.integers(1000, size=rows),
        "image_raw": list(map(random.bytes, random.integers(50_000, 150_000, rows).tolist())),
    }


def _sequences(random: _Random, rows: int) -> dict[str, object]:
    lengths = random.integers(1, 40, rows)
    steps = int(lengths.sum())
    return {
        "Y": random.integers(5, size=rows),
        "X": _chunked(_chunked(random.standard_normal(steps * 4, np.float32), 4), lengths),
        "item": _chunked(_chunked(random.integers(10**6, size=steps), 1), lengths),
    }


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("ctr", 1_000_000, _clicks),
        Workload("bert", 300_000, _tokens),
        Workload("embed", 400_000, _embeddings),
        Workload("image", 6_000, _images),
        Workload("seq", 400_000, _sequences, "SequenceExample"),
    )
}
