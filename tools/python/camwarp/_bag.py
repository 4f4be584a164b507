"""A ROS bag's files, as a list of topics and a stream of serialised messages. The native module reads those."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from rosbags import rosbag1, rosbag2
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from camwarp._bag_salvage import BAD_BYTES, Item, Message, Topic, is_ros1, ros1_index, salvage, zstd
from camwarp._checks import PathLike
from camwarp._native import InputError

PICTURES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
TYPES = (*PICTURES, "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage")
# A part's number follows its bag's name and, where ROS 1 split it, the time at which that part began.
PART = re.compile(r"(.*?)(?:(?:\d{4}(?:-\d\d){5})?_(\d+))?\.(bag|bag\.active|db3|mcap)(\.zstd)?")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# rosbags keeps a file's index in memory. Past these it would be large, and the file is read in its own order.
MOST_INDEXED_ROS1_MESSAGES = 200_000
MOST_INDEXED_MCAP_BYTES = 16 << 30


class Bag:
    """One file, or the folder of a bag that is split into several. Only one is open at a time."""

    def __init__(self, path: PathLike) -> None:
        place = Path(os.fsdecode(path))
        if place.name == "metadata.yaml":
            place = place.parent
        if not place.exists():
            raise InputError(f"there is no bag at {place}")
        self._parts = _parts_in(place) if place.is_dir() else [place]
        self.name = os.fsencode(place)
        self.files = [os.fsencode(part) for part in self._parts]

        listed_files, listed_topics = _metadata_of(place)
        present = {part.name.removesuffix(".zstd") for part in self._parts}
        self._missing = [place / name for name in listed_files if name not in present]
        if not present <= set(listed_files):
            listed_topics = [topic for part in self._parts for topic in _topics_in(part, len(self._parts) == 1)]
        self.topics = {topic.name: topic.type for topic in listed_topics if topic.type in TYPES}

    def read(self, topics: Collection[str]) -> Iterator[Item]:
        """In the order of logging."""
        for part in self._missing:
            yield f"{part} is missing from its bag"
        for part in self._parts:
            with _unpacked(part) as (file, is_whole):
                if not is_whole:
                    yield f"{part} cannot be decompressed to its end"
                for item in _messages_in(file, topics):
                    if isinstance(item, str):
                        yield f"{part} {item}"
                    elif item.type in TYPES:
                        yield _decompressed(item)


def _parts_in(folder: Path) -> list[Path]:
    found = {file: match for file in folder.iterdir() if (match := PART.fullmatch(file.name))}
    # rosbag2 leaves a plain copy beside a compressed file that it has played, and while it compresses one.
    parts = [file for file in found if file.suffix != ".zstd" or file.with_suffix("") not in found]
    if not parts:
        raise InputError(f"{folder} holds no .bag, .db3 or .mcap file")
    numbers = {found[part][2] for part in parts}
    are_parts = None not in numbers and len(numbers) == len(parts) and len({found[part][1] for part in parts}) == 1
    if len(parts) > 1 and not are_parts:
        raise InputError(f"{folder} holds several bags. Name one of its files.")
    return sorted(parts, key=lambda part: int(found[part][2] or 0))


def _metadata_of(folder: Path) -> tuple[list[str], list[Topic]]:
    """Its files and the topics that have messages. A recorder that was killed leaves none."""
    try:
        about = YAML(typ="safe").load((folder / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
        files = [Path(name).name.removesuffix(".zstd") for name in about["relative_file_paths"]]
        topics = [each["topic_metadata"] for each in about["topics_with_message_count"] if each["message_count"]]
        return files, [Topic(topic["name"], topic["type"]) for topic in topics]
    except (OSError, YAMLError, LookupError, TypeError, ValueError):
        return [], []


@contextlib.contextmanager
def _unpacked(part: Path) -> Iterator[tuple[Path, bool]]:
    """The file, decompressed onto the disk if need be, and whether that went well."""
    if part.suffix != ".zstd":
        yield part, True
        return
    # Not /tmp by default, which may be memory.
    parent = os.environ.get("TMPDIR") or ("/var/tmp" if os.access("/var/tmp", os.W_OK) else None)
    with tempfile.TemporaryDirectory(prefix="camwarp", dir=parent) as folder:
        plain, is_whole = Path(folder, part.stem), True
        with zstd.open(part) as source, plain.open("wb") as target:
            try:
                while piece := source.read1(1 << 20):
                    target.write(piece)
            except (EOFError, zstd.ZstdError):
                is_whole = False
        yield plain, is_whole


def _decompressed(message: Message) -> Message:
    """Plain CDR begins with a zero. What cannot be decompressed is left for the parser to refuse and count."""
    if not message.is_ros1 and message.data.startswith(ZSTD_MAGIC):
        with contextlib.suppress(*BAD_BYTES):
            return message._replace(data=zstd.decompress(message.data))
    return message


def _indexed_reader(file: Path) -> rosbag1.Reader | rosbag2.Reader | None:
    """An open reader, unless the file must be read from front to back."""
    reader: rosbag1.Reader | rosbag2.Reader
    with contextlib.suppress(Exception):  # For damage, rosbags raises almost any kind.
        if is_ros1(file):
            index = ros1_index(file)
            if index is None or index[1] > MOST_INDEXED_ROS1_MESSAGES:
                return None
            reader = rosbag1.Reader(file)
        elif file.suffix == ".mcap":
            if file.stat().st_size > MOST_INDEXED_MCAP_BYTES:
                return None
            reader = rosbag2.Reader(file)
        else:
            # rosbags ignores a write-ahead log and a cut within the last page, and takes the path for a URI.
            if Path(f"{file}-wal").exists() or file.stat().st_size % 1024 != 0 or set(str(file)) & set("%?#"):
                return None
            reader = rosbag2.Reader(file)
        reader.open()
        return reader
    return None


def _absolute(topic: str) -> str:
    return topic if topic.startswith("/") else f"/{topic}"


def _topics_in(part: Path, is_alone: bool) -> list[Topic]:
    with _unpacked(part) as (file, _):
        if is_ros1(file) and (index := ros1_index(file)):
            return index[0]
        if (reader := _indexed_reader(file)) is None:
            items = list(salvage(file, ()))
            topics = [item for item in items if isinstance(item, Topic)]
            if items and not topics and is_alone:
                raise InputError(f"{part} {items[0]}: it has no topic that can be read")
            return topics
        with contextlib.closing(reader):
            return [Topic(each.topic, each.msgtype) for each in reader.connections if each.msgcount]


def _messages_in(file: Path, topics: Collection[str]) -> Iterator[Item]:
    done_ns = -1
    if (reader := _indexed_reader(file)) is not None:
        with contextlib.closing(reader), contextlib.suppress(Exception):
            chosen = [each for each in reader.connections if _absolute(each.topic) in topics]
            for each, done_ns, data in reader.messages(chosen) if chosen else ():
                yield Message(_absolute(each.topic), each.msgtype, isinstance(reader, rosbag1.Reader), done_ns, data)
            return
        yield "is damaged; what can still be read of it follows"
    for item in salvage(file, topics):
        if isinstance(item, str) or (isinstance(item, Message) and item.logged_ns > done_ns):
            yield item
