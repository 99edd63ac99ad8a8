"""Protobuf and TFRecord bytes built by hand, so that tests owe nothing to the code under test."""

import struct

from crc32c import crc32c


def varint(value):
    value, out = value % 2**64, bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def field(number, *content):
    content = b"".join(content)
    return varint(number << 3 | 2) + varint(len(content)) + content


def group(number, *content):
    return varint(number << 3 | 3) + b"".join(content) + varint(number << 3 | 4)


def ints(*values):
    return field(3, field(1, *map(varint, values)) if values else b"")


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def texts(*values):
    return field(1, *(field(1, one.encode() if isinstance(one, str) else one) for one in values))


NO_KIND = b""


def steps(*features):
    return b"".join(field(1, feature) for feature in features)


def entry(name, value):
    return field(1, field(1, name.encode()), field(2, value))


def example(features=None, /, **more):
    return field(1, *(entry(*each) for each in {**(features or {}), **more}.items()))


def feature_lists(lists=None, /, **more):
    """Appended to an `example`, this makes it a SequenceExample."""
    return field(2, *(entry(*each) for each in {**(lists or {}), **more}.items()))


def checksum(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(*payloads):
    return b"".join(header(len(payload)) + payload + checksum(payload) for payload in payloads)


def unframed(data):
    payloads, at = [], 0
    while at < len(data):
        length = int.from_bytes(data[at : at + 8], "little")
        payloads.append(data[at + 12 : at + 12 + length])
        at += length + 16
    assert framed(*payloads) == data
    return payloads


def shard(path, *payloads):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(framed(*payloads))
    return path
