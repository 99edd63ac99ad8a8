import pyarrow as pa
import pytest

import sparktfr
from tests.support.jobs import by_shard, contents, records, shards, values_of
from tests.support.protos import example, field, ints, shard
from tests.support.tables import read

IDS = list(range(500))


@pytest.fixture
def source(tmp_path):
    table = pa.table({"id": pa.array(IDS, pa.int16()), "day": [id % 2 for id in IDS]})
    options = {"compression": "gzip", "maxRecordsPerFile": 70, "manifest": True}
    sparktfr.write_batches(table, tmp_path / "in", **options)
    return tmp_path / "in"


def test_the_order_compression_and_types_are_kept(job, source, tmp_path):
    job("reshard", source, out := tmp_path / "out", "--shards", 3)
    assert [path.suffix for path in shards(out)] == [".gz"] * 3
    assert list(map(len, by_shard(out))) == [166, 167, 167]
    assert read(out) == read(source)


def test_shuffle_size_and_index(job, source, tmp_path):
    flags = ["--shuffle", "--seed", 3, "--shard-size", "5k", "--compression", "none", "--index"]
    job("reshard", source, out := tmp_path / "out", *flags)
    assert sorted(values_of(out)) == IDS != values_of(out)
    assert len(shards(out)) == len(list((out / "_index").iterdir())) == 5


def test_records_pass_through_undecoded(job, tmp_path):
    odd = [example(id=ints(1)) + field(9, b"unknown"), b"\xff not protobuf", b""]
    shard(tmp_path / "in" / "a", *odd)
    job("reshard", tmp_path / "in", out := tmp_path / "out", "--shards", 2)
    assert [record for path in shards(out) for record in records(path)] == odd
    assert job("count", out).out == "3\n"


def test_partitions_are_kept(job, source, tmp_path):
    sparktfr.write_batches(read(source), tmp_path / "days", partitionBy="day", maxRecordsPerFile=50)
    job("reshard", tmp_path / "days", out := tmp_path / "out")
    assert [by_shard(out / f"day={day}") for day in (0, 1)] == [[IDS[0::2]], [IDS[1::2]]]
    assert "--shards" in job.refuses(2, "reshard", tmp_path / "days", tmp_path / "x", "--shards", 4)


def test_partitions_with_no_records(job, tmp_path):
    shard(tmp_path / "days" / "day=0" / "part-0")
    job("reshard", tmp_path / "days", out := tmp_path / "out")
    assert job("count", out).out == "0\n"
    assert (out / "_SUCCESS").exists()


def test_in_place(job, source):
    (source / "LICENSE").write_text("not a shard")
    assert "--mode overwrite" in job.refuses(2, "reshard", source, source)
    for count in (2, 2, 1):
        job("reshard", source, source, "--shards", count, "--mode", "overwrite")
        assert (len(shards(source)), values_of(source)) == (count, IDS)
    assert (source / "LICENSE").exists()


def test_damage_stops_it_with_nothing_lost(job, tmp_path):
    file = shard(tmp_path / "in" / "part-0", example(id=ints(1)), example(id=ints(2)))
    file.write_bytes(file.read_bytes()[:-1] + b"\0")
    before = contents(file.parent)
    assert "checksum" in job.refuses(1, "reshard", file.parent, file.parent, "--mode", "overwrite")
    assert contents(file.parent) == before
