"""Short ways to read and write with no JVM."""

import pyarrow as pa

from sparktfr import read_batches, write_batches
from tests.support.protos import unframed


def read(path, schema=None, **options):
    schema = pa.schema(schema) if isinstance(schema, (dict, list)) else schema
    table = read_batches(path, schema, **options).read_all()
    table.validate(full=True)
    return table


def column(path, type, name="a", **options):
    return read(path, {name: type}, **options)[name].to_pylist()


def shards_in(folder):
    return sorted(folder.glob("part-*"))


def written(table, folder, **options):
    """The records that a table becomes."""
    write_batches(table, folder, **options)
    return [record for path in shards_in(folder) for record in unframed(path.read_bytes())]
