"""Makes openpilot logs and videos, for tests and benchmarks. Messages are laid out from openpilot's byte offsets."""

import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path

PERIOD_NS = 50_000_000
DEVICES = {"neo": 1, "tici": 4, "mici": 7}
SENSORS = {"unknown": 0, "ar0231": 1, "ox03c10": 2, "os04c10": 3}
INDEX_TAGS = {"fcamera.hevc": 14, "dcamera.hevc": 74, "ecamera.hevc": 75, "qcamera.ts": 88}


def _list_pointer(element_size: int, count: int) -> bytes:
    """To a list that follows the pointer at once."""
    return struct.pack("<II", 1, count << 3 | element_size)


def _event(tag: int, log_ns: int, data: bytes, pointers: int = 0, rest: bytes = b"") -> bytes:
    body = struct.pack("<IHH", 0, 2, 1) + struct.pack("<QH6x", log_ns, tag)
    body += struct.pack("<IHH", 0, len(data) // 8, pointers) + data + rest + bytes(-len(rest) % 8)
    return struct.pack("<II", 0, len(body) // 8) + body


def init_data(device: str, version: str = "0.9.9") -> bytes:
    text = version.encode() + b"\0"
    return _event(0, 1, struct.pack("<H6x", DEVICES[device]), 4, bytes(24) + _list_pointer(2, len(text)) + text)


def road_camera_state(sensor: str) -> bytes:
    return _event(1, 1, struct.pack("<80xH6x", SENSORS[sensor]))


def live_calibration(log_ns: int, rpy_rad: Sequence[float]) -> bytes:
    angles = _list_pointer(4, 3) + struct.pack("<3f", *rpy_rad)
    return _event(18, log_ns, struct.pack("<2xH4x", 1), 5, bytes(32) + angles)


def encode_index(video: str, frame_id: int, segment: int, position: int, capture_ns: int) -> bytes:
    data = struct.pack("<I8xiI4xQQ8x", frame_id, segment, position, capture_ns, capture_ns + 14_700_000)
    return _event(INDEX_TAGS[video], capture_ns + 30_000_000, data)


def unused_event(size: int) -> bytes:
    """Stands for the CAN and model messages that make up most of an rlog."""
    return _event(4, 1, bytes(size // 8 * 8))


def encode_hevc(source: Sequence[str], path: Path, parameters: str, frames: bytes | None = None) -> None:
    """As loggerd writes it: raw H.265 without B-frames. `source` is FFmpeg's arguments up to the output's."""
    codec = ["-c:v", "libx265", "-preset", "ultrafast", "-x265-params", f"log-level=none:bframes=0:{parameters}"]
    command = ["ffmpeg", "-v", "error", "-y", *source, "-pix_fmt", "yuv420p", *codec, "-f", "hevc", f"file:{path}"]
    subprocess.run(command, input=frames or b"", check=True)
