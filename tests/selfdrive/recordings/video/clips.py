"""Small videos and images, and what `camwarp warp` makes of them."""

import json
import re
import struct
from dataclasses import dataclass

import cv2
import numpy as np

from tests.conftest import camwarp
from tests.tools.recordings import ffmpeg, load, newest

SIZE = (96, 64)
LOSSLESS = ["-c:v", "libx264", "-qp", 0, "-pix_fmt", "yuv420p"]
AV_FORMATS = {
    **{name: name for name in ("nv12", "nv21", "rgba", "bgra")},
    **{"i420": "yuv420p", "uyvy": "uyvy422", "yuyv": "yuyv422", "rgb": "rgb24", "bgr": "bgr24", "mono": "gray"},
}


@dataclass
class Warped:
    pictures: np.ndarray
    ids: list
    times_ns: list
    warnings: str

    @property
    def times_ms(self):
        return [round(time_ns / 1e6) for time_ns in self.times_ns]


def picture(seed, size=SIZE):
    """Smooth RGB, unlike that of any other seed."""
    return cv2.resize(np.random.default_rng(seed).integers(40, 216, (3, 4, 3), np.uint8), size)


def pictures(count, size=SIZE):
    return np.stack([picture(seed, size) for seed in range(count)])


def encode(path, rgb, *options):
    """At 20 Hz."""
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{rgb.shape[2]}x{rgb.shape[1]}", "-r", 20, "-i", "-"]
    ffmpeg(*raw, *options, f"file:{path}", input=rgb.tobytes())
    return path


def save(path, rgb):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), rgb[..., ::-1])
    return path


def copying_rig(folder, size=SIZE, layout="rgb_hwc", **camera):
    """Its output is the camera's picture."""
    output = {"camera": "cam", "size": size, "view": {"type": "resize"}, "layout": layout}
    path = folder / "rig.json"
    path.write_text(json.dumps({"cameras": {"cam": {"size": size, **camera}}, "outputs": {"img": output}}))
    return path


def arguments(folder, source, flags, keys):
    return [
        "warp",
        "--config",
        copying_rig(folder, **keys),
        "--out",
        folder / "out",
        "--input",
        f"cam={source}",
        *flags,
    ]


def warp(folder, source, *flags, process=None, **keys):
    done = camwarp(*arguments(folder, source, flags, keys), **(process or {}))
    tensors, metadata = load(folder / "out", "img")
    return Warped(tensors, newest(metadata, "frame_id"), newest(metadata, "capture_ns"), done.stderr)


def refusal(folder, source, *flags, **keys):
    return camwarp(*arguments(folder, source, flags, keys), status=2).stderr


def assert_like(made, expected, levels=3):
    assert made.shape == np.shape(expected)
    errors = np.abs(made.astype(int) - expected).reshape(len(made), -1).mean(axis=1)
    assert errors.max() < levels, errors


def nal_units(path):
    return re.split(b"\0\0\1", path.read_bytes())


def tag_turn(path, clockwise_deg, mirrored=False):
    """Sets the matrix of an MP4's track header."""
    data = bytearray(path.read_bytes())
    cos, sin = (round(part(np.radians(clockwise_deg)) * 65536) for part in (np.cos, np.sin))
    sign = -1 if mirrored else 1
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, sign * cos, sin, 0, -sign * sin, cos, 0, 0, 0, 1 << 30)
    path.write_bytes(data)
