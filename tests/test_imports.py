"""What importing the package costs, and what it can be imported beside. Each in a new process."""

import json
import subprocess
import sys

import pytest


def python(code, cwd):
    result = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def loaded_by(code, cwd, after=""):
    program = f"""
import json, sys
{after}
before = set(sys.modules)
{code}
print(json.dumps(sorted(set(sys.modules) - before)))
"""
    return set(json.loads(python(program, cwd)))


def test_the_package_loads_nothing_heavy(tmp_path):
    modules = loaded_by("import sparktfr", tmp_path)
    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"sparktfr"}


def test_the_arrow_interface_loads_neither_spark_nor_tensorflow(tmp_path):
    code = """
import pyarrow, sparktfr
sparktfr.write_batches(pyarrow.table({"id": [1]}), "records")
sparktfr.read_batches("records").read_all()
"""
    assert not loaded_by(code, tmp_path) & {"pyspark", "py4j", "tensorflow"}


def test_the_shim_adds_little_to_what_spark_has_loaded(tmp_path):
    code = "from pyspark_sparktfr import DefaultSource; assert DefaultSource.name() == 'tfrecord'"
    modules = loaded_by(code, tmp_path, after="import pyspark.sql.datasource")
    assert {name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names} == {
        "pyspark_sparktfr",
        "sparktfr",
        "sparktfr.errors",
        "sparktfr.spark",
        "sparktfr.spark.source",
    }


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("pyspark", ""),  # as in Spark 3, it has no DataSource
        ("sparktfr", "raise RuntimeError('broken')"),
        ("sparktfr", "this is not Python"),
    ],
)
def test_the_shim_survives_a_broken_installation(tmp_path, module, source):
    (tmp_path / f"{module}.py").write_text(source)  # found first, in the working directory
    code = "import pyspark_sparktfr as shim; print(hasattr(shim, 'DefaultSource'))"
    assert python(code, tmp_path) == "False\n"


OURS = """
import pyarrow, sparktfr
sparktfr.write_batches(pyarrow.table({"id": [7]}), "records")
"""
THEIRS = """
import tensorflow as tf
"""
BOTH = """
(record,) = tf.data.TFRecordDataset(tf.io.gfile.glob("records/part-*"))
print(tf.train.Example.FromString(record.numpy()).features.feature["id"].int64_list.value[0])
print(sparktfr.read_batches("records").read_all()["id"][0])
"""


@pytest.mark.parametrize("imports", [OURS + THEIRS, THEIRS + OURS], ids=["before", "after"])
def test_our_messages_do_not_clash_with_tensorflows(tmp_path, monkeypatch, imports):
    monkeypatch.setenv("SPARKTFR_ENGINE", "reference")  # the engine that builds protobuf classes
    assert python(imports + BOTH, tmp_path).split() == ["7", "7"]
