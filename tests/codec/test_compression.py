import io
import random
import zlib

import pytest

from sparktfr.codec import compression
from sparktfr.codec.compression import Compression, Deflater, Inflater
from sparktfr.errors import CorruptFileError

DATA = random.Random(0).randbytes(300_000) + b"text " * 100_000


@pytest.fixture(params=["installed", "stdlib"], autouse=True)
def library(request, monkeypatch):
    if request.param == "stdlib":
        monkeypatch.setattr(compression, "_QUICK", zlib)
        monkeypatch.setattr(compression, "_THOROUGH", zlib)


def deflate(codec, level=None, step=100_000):
    out = io.BytesIO()
    deflater = Deflater(out.write, codec, level)
    for start in range(0, len(DATA), step):
        deflater.write(memoryview(DATA)[start : start + step])
    deflater.finish()
    return out.getvalue()


def inflate(data, codec, size=1 << 20):
    inflater = Inflater(io.BytesIO(data), codec)
    return b"".join(iter(lambda: inflater.read(size), b""))


@pytest.mark.parametrize("level", [None, 1, 9])
@pytest.mark.parametrize("codec", [Compression.GZIP, Compression.ZLIB])
def test_output_is_one_member_however_the_input_came(codec, level):
    packed, stream = deflate(codec, level), zlib.decompressobj(codec.window_bits)
    assert stream.decompress(packed) == DATA
    assert stream.eof and not stream.unused_data
    assert deflate(codec, level, step=7777) == packed


@pytest.mark.parametrize("size", [999, 1 << 20])
@pytest.mark.parametrize("codec", [Compression.GZIP, Compression.ZLIB])
def test_every_member_is_read(codec, size):
    assert inflate(deflate(codec) * 3 + b"\0" * 9, codec, size) == DATA * 3


@pytest.mark.parametrize("codec", [Compression.GZIP, Compression.ZLIB])
def test_members_that_straddle_reads(codec, monkeypatch):
    packed = b""
    for text in (b"one" * 9, b"", b"two"):
        stream = zlib.compressobj(wbits=codec.window_bits)
        packed += stream.compress(text) + stream.flush()
    for block in range(1, len(packed) + 1):
        monkeypatch.setattr(compression, "_BLOCK_BYTES", block)
        assert inflate(packed, codec, 5) == b"one" * 9 + b"two", block


@pytest.mark.parametrize("tail", [b"x", b"\x1f", b"trailing rubbish of some length"])
@pytest.mark.parametrize("codec", [Compression.GZIP, Compression.ZLIB])
def test_bytes_after_the_last_member_are_refused(codec, tail):
    with pytest.raises(CorruptFileError):
        inflate(deflate(codec) + tail, codec)
