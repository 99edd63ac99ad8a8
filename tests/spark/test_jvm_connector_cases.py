"""The cases in which the JVM connector gives a wrong value with no error."""

import gzip

import pyarrow as pa
import pytest

import sparktfr
from sparktfr import TFRecordError, write_batches
from tests.support.protos import example, feature_lists, floats, framed, ints, shard, steps, texts
from tests.support.tables import column, read, shards_in

ONE = example(a=ints(1))


def test_a_parquet_decimal_keeps_its_scale_and_gzip_compresses(spark, tmp_path):
    spark.sql("select cast(12.34 as decimal(10,2)) a").write.parquet(str(tmp_path / "in"))
    sparktfr.write(spark.read.parquet(str(tmp_path / "in")), tmp_path / "out", compression="gzip")
    (path,) = shards_in(tmp_path / "out")
    assert gzip.decompress(path.read_bytes()) == framed(example(a=floats(12.34)))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a": [[5, None, 3]]}, {}, "null inside"),
        ({"a": [1e40]}, {}, "does not fit float32"),
        ({"a": [b"x"], "b": [b"y"]}, {"recordType": "ByteArray"}, "exactly one binary column"),
    ],
)
def test_writes_that_are_refused(engine, tmp_path, columns, options, message):
    with pytest.raises(TFRecordError, match=message):
        write_batches(pa.table(columns), tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("content", "type", "message"),
    [
        (framed(example(a=ints(1, 2, 3))), pa.int64(), "holds 3 values"),
        (framed(example(a=ints(2**32 + 5))), pa.int32(), "does not fit int32"),
        (framed(example(a=texts(b"\xff"))), pa.string(), "not UTF-8"),
        (framed(ONE) + framed(ONE)[:4], pa.int64(), "cut short"),
    ],
    ids=["several values", "overflow", "not UTF-8", "cut inside a length"],
)
def test_reads_that_are_refused(engine, tmp_path, content, type, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(TFRecordError, match=message):
        column(tmp_path, type)


def test_no_file_and_no_feature_list_is_left_out_of_the_schema(engine, tmp_path):
    shard(tmp_path / "1", ONE)
    shard(tmp_path / "2", example(b=texts(b"\xff")) + feature_lists(c=steps(ints(2))))
    assert read(tmp_path).to_pydict() == {"a": [1, None], "b": [None, b"\xff"], "c": [None, [[2]]]}
