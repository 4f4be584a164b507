"""Runs rigs, given as dictionaries, through `camwarp warp`, `map` and `check`."""

import json
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

from tests.conftest import ROOT, camwarp

RIGS = ROOT / "selfdrive/rigs"
BACKENDS = ("reference", "cpu", "opencl")
OPTICAL_FROM_BODY = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])


def rig_file(folder, rig):
    """A path or ready-made name stays as it is; a dictionary is saved as JSON, which is YAML."""
    if not isinstance(rig, dict):
        return rig
    (folder / "rig.yaml").write_text(json.dumps(rig, indent=1, default=lambda value: value.tolist()))
    return folder / "rig.yaml"


def one_camera(camera, outputs, **common):
    """A rig whose camera `cam` feeds every output. `common` holds the keys that they share."""
    return {
        "cameras": {"cam": camera},
        "outputs": {name: {"camera": "cam", "layout": "y", **common, **keys} for name, keys in outputs.items()},
    }


def matrix_view(matrix, key="camera_from_output"):
    return {"type": "matrix", key: np.ravel(matrix)}


def warp(folder, rig, backends=BACKENDS, **frames):
    """Every tensor by name, frames on the first axis, after checking that the backends gave the same bytes.

    A camera's frames are a file, or the bytes of a raw one.
    """
    inputs = []
    for camera, frame in frames.items():
        if not isinstance(frame, Path):
            (folder / f"{camera}.nv12").write_bytes(frame)
        inputs += ["--input", f"{camera}={frame if isinstance(frame, Path) else folder / f'{camera}.nv12'}"]
    results = []
    for backend in backends:
        camwarp("warp", "--config", rig_file(folder, rig), *inputs, "--backend", backend, "--out", folder / backend)
        results.append({file.stem: np.load(file) for file in (folder / backend).glob("*.npy")})
    for backend, result in zip(backends, results, strict=True):
        assert result.keys() == results[0].keys()
        for name, tensor in result.items():
            assert tensor.tobytes() == results[0][name].tobytes(), f"{name} differs on {backend}"
    return results[0]


def maps(folder, rig):
    """What `camwarp map` writes, as `result[output].valid` and so on."""
    camwarp("map", "--config", rig_file(folder, rig), "--out", folder / "maps")
    result = {}
    for file in (folder / "maps").glob("*.npy"):
        output, kind = file.stem.split(".")
        setattr(result.setdefault(output, SimpleNamespace()), kind, np.load(file))
    return result


def check(folder, rig, status=0):
    return camwarp("check", "--config", rig_file(folder, rig), status=status)


def render(folder, rig, camera, frames=1):
    file = folder / f"rendered-{camera}.nv12"
    camwarp("render", "--config", rig_file(folder, rig), "--camera", camera, "--frames", frames, "--out", file)
    return file


def noise_planes(width, height, seed=0):
    random = np.random.default_rng(seed)
    chroma = ((height + 1) // 2, (width + 1) // 2)
    return [random.integers(0, 256, shape, np.uint8) for shape in ((height, width), chroma, chroma)]


def noise_frame(pixel_format, width, height, random):
    """In the shape that OpenCV takes."""
    depth = {"uyvy": 2, "yuyv": 2, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}.get(pixel_format)
    shape = (height, width, depth) if depth else (height if pixel_format == "mono" else height * 3 // 2, width)
    return random.integers(0, 256, shape, np.uint8)


def flat_planes(width, height, yuv):
    return [np.full_like(plane, value) for plane, value in zip(noise_planes(width, height), yuv, strict=True)]


def nv12(y, u, v):
    return y.tobytes() + np.dstack([u, v]).tobytes()


def nv12_planes(tensor):
    height = len(tensor) * 2 // 3
    return tensor[:height], tensor[height:, 0::2], tensor[height:, 1::2]


def yuv6(y, u, v):
    return np.stack([y[0::2, 0::2], y[1::2, 0::2], y[0::2, 1::2], y[1::2, 1::2], u, v])


def pixel_grid(width, height):
    """(height, width, 3): x, y and 1."""
    return np.dstack([*np.meshgrid(np.arange(width), np.arange(height)), np.ones((height, width))])


def projected(matrix, width, height):
    points = pixel_grid(width, height) @ np.transpose(matrix)
    return points[..., :2] / points[..., 2:]


def chroma_matrix(matrix, origin=(0.5, 0.5)):
    luma_from_chroma = np.array([[2, 0, origin[0]], [0, 2, origin[1]], [0, 0, 1]])
    return np.linalg.inv(luma_from_chroma) @ matrix @ luma_from_chroma


def remap(plane, points, border=cv2.BORDER_REPLICATE, value=0):
    """OpenCV's fixed-point bilinear remap."""
    whole, fractions = cv2.convertMaps(points.astype(np.float32), None, cv2.CV_16SC2)
    return cv2.remap(plane, whole, fractions, cv2.INTER_LINEAR, borderMode=border, borderValue=value)


def rotation(roll, pitch, yaw):
    """Rz(yaw) Ry(pitch) Rx(roll), from degrees."""
    turns = [cv2.Rodrigues(vector)[0] for vector in np.diag(np.radians([roll, pitch, yaw]))]
    return turns[2] @ turns[1] @ turns[0]


def intrinsics(fx, fy, cx, cy, skew=0):
    return np.array([[fx, skew, cx], [0, fy, cy], [0, 0, 1]], float)


def centroid(weights):
    """x and y."""
    weights = weights.astype(float)
    return (pixel_grid(*weights.shape[::-1])[..., :2] * weights[..., None]).sum((0, 1)) / weights.sum()
