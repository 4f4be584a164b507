"""Reads a bag's file from front to back, with no index: for one that was cut short, or whose index is too large."""

import bz2
import contextlib
import io
import os
import sqlite3
import struct
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import lz4.frame  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["BAD_BYTES", "Item", "Message", "Topic", "is_ros1", "ros1_index", "salvage", "zstd"]

ROS1_MAGIC, MCAP_MAGIC, SQLITE_MAGIC = b"#ROSBAG V2.0\n", b"\x89MCAP0\r\n", b"SQLite format 3\0"
ROS1_MESSAGE, ROS1_CHUNK, ROS1_CONNECTION = 2, 5, 7
MCAP_SCHEMA, MCAP_CHANNEL, MCAP_MESSAGE, MCAP_CHUNK, MCAP_DATA_END = 3, 4, 5, 6, 15

DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"": bytes,
    b"none": bytes,
    b"bz2": bz2.decompress,
    b"lz4": lz4.frame.decompress,
    b"zstd": zstd.decompress,
}
# What these parsers and the decompressors raise for damage.
BAD_BYTES = (EOFError, LookupError, ValueError, OSError, RuntimeError, struct.error, zstd.ZstdError, sqlite3.Error)


class Topic(NamedTuple):
    name: str
    type: str


class Message(NamedTuple):
    topic: str
    type: str
    is_ros1: bool
    logged_ns: int
    data: bytes


# Text tells of damage that was passed over.
Item = Message | str


class _Bytes:
    """A stream that takes no memory for a length that is past its end."""

    def __init__(self, source: BinaryIO | bytes) -> None:
        self.stream = io.BytesIO(source) if isinstance(source, bytes) else source
        start = self.stream.tell()
        self.left = self.stream.seek(0, os.SEEK_END) - start
        self.stream.seek(start)

    def take(self, size: int) -> bytes:
        if size > self.left:
            raise EOFError
        self.left -= size
        return self.stream.read(size)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def sized(self, size: int = 4) -> bytes:
        return self.take(self.number(size))


def is_ros1(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(ROS1_MAGIC)) == ROS1_MAGIC


def salvage(path: Path, wanted: Collection[str]) -> Iterator[Topic | Item]:
    """Every topic, before its messages, and the messages of the wanted ones. Damage is told as what follows a name."""
    with path.open("rb") as file:
        head = file.read(len(SQLITE_MAGIC))
        try:
            if head.startswith(ROS1_MAGIC):
                file.seek(len(ROS1_MAGIC))
                yield from _ros1(_Bytes(file), {}, wanted)
                if ros1_index(path) is None:
                    raise EOFError
            elif head.startswith(MCAP_MAGIC):
                file.seek(len(MCAP_MAGIC))
                yield from _mcap(_Bytes(file), {}, {}, wanted, is_chunk=False)
            elif head == SQLITE_MAGIC:
                yield from _sqlite(path, wanted)
            else:
                yield "is no ROS 1, MCAP or sqlite3 file"
        except EOFError:
            yield "is cut short, and is read as far as it goes"
        except BAD_BYTES as error:
            yield f"is damaged, and is read as far as it goes ({error})"


def _ros1_fields(header: bytes) -> dict[bytes, bytes]:
    source, fields = _Bytes(header), {}
    while source.left:
        name, _, value = source.sized().partition(b"=")
        fields[name] = value
    return fields


def _ros1_topic(fields: dict[bytes, bytes], data: bytes) -> Topic:
    package, _, name = _ros1_fields(data)[b"type"].decode().partition("/")
    return Topic("/" + fields[b"topic"].decode().strip("/"), f"{package}/msg/{name}")


def ros1_index(path: Path) -> tuple[list[Topic], int] | None:
    """The topics and the count of messages, if the bag has its whole index."""
    with path.open("rb") as file, contextlib.suppress(*BAD_BYTES):
        file.seek(len(ROS1_MAGIC))
        header = _ros1_fields(_Bytes(file).sized())
        if not file.seek(int.from_bytes(header[b"index_pos"], "little")):
            return None
        source, topics, messages = _Bytes(file), [], 0
        for _ in range(int.from_bytes(header[b"conn_count"], "little")):
            topics.append(_ros1_topic(_ros1_fields(source.sized()), source.sized()))
        for _ in range(int.from_bytes(header[b"chunk_count"], "little")):
            source.sized()
            messages += sum(count for _, count in struct.iter_unpack("<II", source.sized()))
        return topics, messages
    return None


def _ros1(
    source: _Bytes, topics: dict[bytes, Topic], wanted: Collection[str], is_chunk: bool = False
) -> Iterator[Topic | Item]:
    while source.left:
        fields, size = _ros1_fields(source.sized()), source.number(4)
        kind = ord(fields[b"op"][:1] or b"\0")
        if kind == ROS1_CHUNK and fields[b"compression"] == b"none":
            continue  # Its records follow as they are, so even a chunk that was never closed is read.
        data = source.take(size)
        if kind == ROS1_CONNECTION:
            yield topics.setdefault(fields[b"conn"], _ros1_topic(fields, data))
        elif kind == ROS1_MESSAGE and (topic := topics.get(fields[b"conn"])) and topic.name in wanted:
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            yield Message(*topic, True, seconds * 10**9 + nanoseconds, data)
        elif kind == ROS1_CHUNK and not is_chunk:
            if not data:  # The length of one that was never closed.
                raise EOFError
            try:
                yield from _ros1(_Bytes(DECOMPRESSORS[fields[b"compression"]](data)), topics, wanted, is_chunk=True)
            except BAD_BYTES:
                yield "has a damaged chunk, which is left out"


def _mcap_chunk(record: _Bytes) -> _Bytes:
    record.take(16)
    size, checksum, compression = record.number(8), record.number(4), record.sized()
    records = DECOMPRESSORS[compression](record.sized(8))
    if len(records) != size or checksum not in (0, zlib.crc32(records)):
        raise ValueError("its checksum differs")
    return _Bytes(records)


def _mcap(
    source: _Bytes, types: dict[int, str], topics: dict[int, Topic], wanted: Collection[str], is_chunk: bool
) -> Iterator[Topic | Item]:
    while source.left or not is_chunk:
        kind, size = source.number(1), source.number(8)
        if kind == MCAP_CHUNK and size > source.left and not is_chunk:
            source.take(28)  # Its times, size and checksum.
            if not source.sized():  # Not compressed, so the records before the cut are whole.
                source.take(8)
                yield from _mcap(source, types, topics, wanted, is_chunk=True)
            raise EOFError
        record = _Bytes(source.take(size))
        if kind == 0:  # Zeros, where the power failed before the data was on the disk.
            raise EOFError
        if kind == MCAP_DATA_END:
            return
        if kind == MCAP_SCHEMA:
            schema = record.number(2)
            types[schema] = record.sized().decode()
        elif kind == MCAP_CHANNEL:
            channel, schema, name, encoding = record.number(2), record.number(2), record.sized(), record.sized()
            if encoding == b"cdr":
                yield topics.setdefault(channel, Topic(name.decode(), types.get(schema, "")))
        elif kind == MCAP_MESSAGE:
            channel, _, logged_ns, _ = struct.unpack("<HIqq", record.take(22))
            if (topic := topics.get(channel)) and topic.name in wanted:
                yield Message(*topic, False, logged_ns, record.take(record.left))
        elif kind == MCAP_CHUNK and not is_chunk:
            try:
                yield from _mcap(_mcap_chunk(record), types, topics, wanted, is_chunk=True)
            except BAD_BYTES:
                yield "has a damaged chunk, which is left out"


def _sqlite(path: Path, wanted: Collection[str]) -> Iterator[Topic | Item]:
    # A recorder that was killed leaves its latest messages in a write-ahead log.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    address = f"{path.absolute().as_uri()}?{mode}"
    with contextlib.closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
        database.execute("PRAGMA writable_schema = ON")  # Otherwise it refuses a file that is shorter than it says.
        rows = database.execute("SELECT id, name, type FROM topics WHERE serialization_format = 'cdr'")
        topics = {number: Topic(name, type) for number, name, type in rows}
        yield from topics.values()
        numbers = ", ".join(str(int(number)) for number, topic in topics.items() if topic.name in wanted)
        # SQLite fills the rest of a cut page with zeros, so each message waits until the next has been read whole.
        is_cut = path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0] != 0
        query = f"SELECT topic_id, timestamp, data FROM messages NOT INDEXED WHERE topic_id IN ({numbers})"
        held: list[Message] = []
        for number, logged_ns, data in database.execute(query):
            held.append(Message(*topics[number], False, logged_ns, data))
            if len(held) > is_cut:
                yield held.pop(0)
        if is_cut:
            raise EOFError
