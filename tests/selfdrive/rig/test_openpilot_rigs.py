"""The ready-made rigs, against openpilot's matrices and arithmetic."""

import json
import re

import cv2
import numpy as np
import pytest

from tests.conftest import camwarp
from tests.transforms.workbench import (
    RIGS,
    check,
    chroma_matrix,
    intrinsics,
    maps,
    noise_planes,
    nv12,
    projected,
    remap,
    rotation,
    warp,
    yuv6,
)

MODEL = {"img": intrinsics(910, 910, 256, 47.6), "big_img": intrinsics(455, 455, 256, 151.8)}
VIEW_FROM_DEVICE = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])


def calibrated(folder, name, rpy):
    """A ready-made rig, saved with that rpyCalib."""
    text = camwarp("check", "--print", "--config", name).stdout
    rpy = np.float32(rpy).tolist()
    (folder / "rig.yaml").write_text(text.replace("openpilot_rpy: [0, 0, 0]", f"openpilot_rpy: {rpy}"))
    return folder / "rig.yaml"


def openpilot_matrix(focal, size, rpy, output):
    camera = intrinsics(focal, focal, size[0] / 2, size[1] / 2)
    turn = VIEW_FROM_DEVICE @ rotation(*np.degrees(np.float32(rpy).astype(float))) @ VIEW_FROM_DEVICE.T
    return camera @ turn @ np.linalg.inv(MODEL[output])


def bilinear_tensor(planes, matrix, border=cv2.BORDER_REPLICATE):
    luma, chroma = projected(matrix, 512, 256), projected(chroma_matrix(matrix), 256, 128)
    return yuv6(*(remap(plane, where, border) for plane, where in zip(planes, (luma, chroma, chroma), strict=True)))


def nearest_tensor(planes, matrix):
    halved = matrix * [[1, 1, 0.5], [1, 1, 0.5], [2, 2, 1]]
    grids = [projected(matrix, 512, 256), *[projected(halved, 256, 128)] * 2]
    sampled = []
    for plane, grid in zip(planes, grids, strict=True):
        points = np.clip(np.rint(grid).astype(int), 0, np.subtract(plane.shape[::-1], 1))
        sampled.append(plane[points[..., 1], points[..., 0]])
    return yuv6(*sampled)


@pytest.mark.parametrize(
    ("name", "rpy", "output", "expected"),
    [
        ("tici", (0, 0, 0), "img", "2.90989017 0 219.06813  0 2.90989017 465.489227  0 0 1"),
        (
            "tici",
            (0.001, 0.02, -0.03),
            "img",
            "2.94037414 0.0164899454 130.440613  0.0228316672 2.92255473 405.692505  "
            "3.29840368e-05 2.19336944e-05 0.989862144",
        ),
        (
            "mici",
            (0, -0.05, 0.02),
            "big_img",
            "0.904891968 -0.0747347921 459.212158  -0.0167021826 0.891714871 269.616272  "
            "-4.39531141e-05 -0.000109822358 1.02647352",
        ),
        ("tici", (0, 0.1, 0), "driver_img", "1 0 244  0 1 248  0 0 1"),
        ("mici", (0, 0.1, 0), "driver_img", "0.75 0 132  0 0.75 113  0 0 1"),
    ],
)
def test_worked_matrices(tmp_path, name, rpy, output, expected):
    report = check(tmp_path, calibrated(tmp_path, f"openpilot-{name}", rpy)).stdout
    found = json.loads(re.search(rf"output {output}:.*?camera_from_output (\[.*?\])", report, re.S)[1])
    assert found == pytest.approx([float(word) for word in expected.split()], rel=1e-6, abs=1e-12)


def test_worked_positions(tmp_path):
    points = maps(tmp_path, calibrated(tmp_path, "openpilot-tici", (0.001, 0.02, -0.03)))["img"].coordinates[0]
    found = np.rint(32 * points[[0, 48, 255], [0, 256, 511]])
    assert found.tolist() == [[4217, 13115], [28305, 17670], [51753, 36751]]


def real_planes(bgr):
    height, width = bgr.shape[:2]
    i420 = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420).ravel()
    chroma = i420[height * width :].reshape(2, height // 2, width // 2)
    return i420[: height * width].reshape(height, width), *chroma


@pytest.mark.parametrize("footage", ["comma_eon.png", "highway.mp4"])
def test_real_frames_equal_opencv_fixed_point_remap(tmp_path, data, footage):
    _, bgr = cv2.VideoCapture(str(data / "road" / footage)).read()
    device, focal, size = ("neo", 910, (1164, 874)) if footage.endswith("png") else ("mici", 1141.5, (1344, 760))
    planes, rpy = real_planes(cv2.resize(bgr, size)), (0.003, 0.04, -0.02)
    cameras = {"road": nv12(*planes)} | ({"wide": nv12(*planes)} if device == "mici" else {})
    tensors = warp(tmp_path, calibrated(tmp_path, f"openpilot-{device}", rpy), **cameras)
    for output, own_focal in (("img", focal), ("big_img", 425.25 if device == "mici" else focal)):
        # openpilot holds the matrix in float32.
        matrix = openpilot_matrix(own_focal, size, rpy, output).astype(np.float32)
        difference = np.abs(tensors[output][0, 6:].astype(int) - bilinear_tensor(planes, matrix))
        assert np.mean(difference == 0) >= 0.995 and difference.max() <= 3


@pytest.mark.parametrize(
    ("era", "arithmetic", "dtype", "history"),
    [
        ("0.9.5", "zero", "float32", 1),
        ("0.9.7", "clamped", "float32", 1),
        ("0.10.3", "clamped", "uint8", 4),
        ("2026.02", "nearest", "uint8", 4),
        ("2026.05", "nearest", "uint8", 4),
        ("2026.09", "nearest", "uint8", None),
    ],
)
def test_each_era_has_its_arithmetic_and_shape(tmp_path, era, arithmetic, dtype, history):
    size, rpy = (1344, 760), (0.01, -0.14, 0.06)  # Looking so far up that the road's view leaves the picture.
    frames = {
        name: [noise_planes(*size, seed + first) for seed in range(5)] for name, first in (("road", 0), ("wide", 9))
    }
    raw = {name: b"".join(nv12(*planes) for planes in sequence) for name, sequence in frames.items()}
    tensors = warp(tmp_path, calibrated(tmp_path, f"openpilot-mici-{era}", rpy), **raw)
    assert projected(openpilot_matrix(1141.5, size, rpy, "img"), 512, 256)[..., 1].max() > 765

    for output, camera, focal in (("img", "road", 1141.5), ("big_img", "wide", 425.25)):
        matrix, planes = openpilot_matrix(focal, size, rpy, output), frames[camera][4]
        border = cv2.BORDER_CONSTANT if arithmetic == "zero" else cv2.BORDER_REPLICATE
        expected = (
            nearest_tensor(planes, matrix) if arithmetic == "nearest" else bilinear_tensor(planes, matrix, border)
        )
        tensor = tensors[output]
        assert tensor.dtype == dtype and tensor.shape == (5, 12 if history else 6, 128, 256)
        assert np.mean(tensor[4, -6:] == expected) > 0.995
        if history:
            assert np.array_equal(tensor[history:, :6], tensor[:-history, 6:]) and not tensor[:history, :6].any()
    if not history:
        assert np.array_equal(tensors["new_img"], np.stack([tensors["img"], tensors["big_img"]], axis=1))


def test_the_driver_view_is_the_bottom_centre_crop(tmp_path):
    y, u, v = noise_planes(1928, 1208)
    assert np.array_equal(warp(tmp_path, "openpilot-tici", driver=nv12(y, u, v))["driver_img"][0], y[248:, 244:1684])


@pytest.mark.parametrize("era", ["2026.05", "0.11.1", "2026.09"])
def test_the_newer_driver_views_are_16_outside_the_picture(tmp_path, era):
    frame = nv12(*noise_planes(1344, 760))
    tensor = warp(tmp_path, f"openpilot-mici-{era}", ["cpu"], driver=frame)["driver_img"][0]
    assert (tensor[863:] == 16).all() and tensor[861].std() > 50


@pytest.mark.parametrize(("device", "size"), [("sim", (1928, 1208)), ("webcam", (1280, 720))])
@pytest.mark.parametrize(("era", "big_focal"), [("2026.05", 567), ("2026.07", 2648)])
def test_a_single_stream_gives_both_driving_inputs(tmp_path, device, size, era, big_focal):
    planes, rpy = noise_planes(*size), (0, 0.02, 0.01)
    tensors = warp(tmp_path, calibrated(tmp_path, f"openpilot-{device}-{era}", rpy), ["cpu"], road=nv12(*planes))
    for output, focal in ("img", 2648), ("big_img", big_focal):
        expected = nearest_tensor(planes, openpilot_matrix(focal, (1928, 1208), rpy, output))
        assert np.mean(tensors[output][0, 6:] == expected) > 0.995
    report = check(tmp_path, f"openpilot-{device}-{era}-live").stdout
    assert set(re.findall(r"visionipc (\w+)", report)) == {"road"}


@pytest.mark.parametrize("device", ["neo", "tici", "mici"])
def test_shipped_files_are_the_ready_made_rigs(device):
    printed = camwarp("check", "--print", "--config", f"openpilot-{device}").stdout
    assert (RIGS / f"openpilot-{device}.yaml").read_text() == printed


def test_an_unknown_name_lists_the_devices_and_eras(tmp_path):
    message = check(tmp_path, "openpilot-tici-0.8", status=2).stderr
    assert "neo, tici, mici" in message and "0.9.5, 0.9.7" in message
