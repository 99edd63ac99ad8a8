"""Every type through Spark itself. The rules are tested with no JVM, in tests/dataset."""

import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.mllib.linalg import Vectors as OldVectors

import sparktfr
from tests.support.tables import read

VALUES = {
    "boolean": "true",
    "byte": "-128Y",
    "short": "32767S",
    "int": "2147483647",
    "long": "-9223372036854775808L",
    "float": "float('-inf')",
    "double": "0.25D",
    "id": "cast(9223372036854775807 as decimal(20,0))",
    "price": "cast(12.34 as decimal(10,2))",
    "string": "'naïve 語'",
    "binary": "X'FF00'",
    "date": "date'1969-12-30'",
    "timestamp": "timestamp'1970-01-01 09:00:01'",
    "ntz": "timestamp_ntz'1970-01-01 09:00:01'",
    "void": "null",
    "array": "array('a', '')",
    "nested": "array(array(1, 2), array())",
    "struct": "named_struct('x', 1, 'y', array(0.5F))",
    "structs": "array(named_struct('x', 1, 'y', 'b'))",
    "map": "map('k', 1L)",
}


@pytest.fixture
def configure(spark):
    before = {}

    def change(key, value):
        before[key] = spark.conf.get(key)
        spark.conf.set(key, value)

    yield change
    for key, value in before.items():
        spark.conf.set(key, value)


@pytest.mark.parametrize("large", [False, True], ids=["manifest", "large-types-and-schema"])
def test_every_type_round_trips(spark, configure, tmp_path, large):
    out = tmp_path / "out"
    configure("spark.sql.session.timeZone", "Asia/Tokyo")
    configure("spark.sql.execution.arrow.useLargeVarTypes", large)
    vectors = Vectors.dense([1.5, 0]), OldVectors.sparse(3, [1], [2.0])
    frame = spark.createDataFrame([(0, *vectors), (1, None, None)], ["n", "ml", "mllib"])
    cells = (f"if(n = 0, {sql}, null) as `{name}`" for name, sql in VALUES.items())
    frame = frame.coalesce(1).selectExpr("*", *cells)

    sparktfr.write(frame, out, manifest=not large, sparseVectors=large)
    back = sparktfr.read(spark, out, frame.schema if large else None)
    assert back.schema == frame.schema
    assert back.collect() == frame.collect()
    stored = read(out, {"ntz": pa.int64(), "timestamp": pa.int64()}).to_pylist()[0]
    assert stored == {"ntz": 32_401_000_000, "timestamp": 1_000_000}


def test_char_and_varchar(spark, configure, tmp_path):
    out = tmp_path / "out"
    configure("spark.sql.preserveCharVarcharTypeInfo", True)
    frame = spark.sql("select cast('ab' as char(2)) c, cast('é' as varchar(5)) v")
    sparktfr.write(frame, out)
    assert sparktfr.read(spark, out, "c char(2), v varchar(5)").collect() == [("ab", "é")]


def test_an_unsupported_type_is_refused_by_name(spark, tmp_path):
    with pytest.raises(sparktfr.TFRecordError, match="Column 'wait' holds"):
        sparktfr.write(spark.sql("select interval 1 day as wait"), tmp_path / "out")
    assert not (tmp_path / "out").exists()
