"""Borders and interpolation, against OpenCV."""

import cv2
import numpy as np
import pytest

from tests.transforms.workbench import (
    chroma_matrix,
    flat_planes,
    matrix_view,
    noise_planes,
    nv12,
    nv12_planes,
    one_camera,
    pixel_grid,
    projected,
    remap,
    warp,
)

BORDERS = {
    "replicate": cv2.BORDER_REPLICATE,
    "constant": cv2.BORDER_CONSTANT,
    "reflect": cv2.BORDER_REFLECT,
    "reflect101": cv2.BORDER_REFLECT_101,
    "wrap": cv2.BORDER_WRAP,
}


@pytest.mark.parametrize("size", [(22, 14), (7, 5), (2, 2), (1, 1)])
def test_borders_equal_opencv_remap(tmp_path, size):
    # Multiples of 1/64, so that float32 holds every coordinate and half of them are ties.
    matrices = {
        "near": np.array([[45, 7, -700], [-5, 39, -500], [0, 0, 64]]) / 64,
        # An output must show something, so its pixel (32, 24) lies in the image.
        "far": np.array([[6401, 333, -212_821], [-477, 4099, -83_107], [0, 0, 64]]) / 64,
    }
    outputs = {
        f"{border}_{name}": {"border": border, "view": matrix_view(matrix)}
        for border in BORDERS
        for name, matrix in matrices.items()
    }
    planes, values = noise_planes(*size), (31, 77, 201)
    rig = one_camera({"size": size}, outputs, size=[64, 48], layout="nv12", border_value=values)
    for name, tensor in warp(tmp_path, rig, cam=nv12(*planes)).items():
        border, matrix = BORDERS[name.split("_")[0]], matrices[name.split("_")[1]]
        points = [projected(matrix, 64, 48), *[projected(chroma_matrix(matrix), 32, 24)] * 2]
        for found, plane, where, value in zip(nv12_planes(tensor[0]), planes, points, values, strict=True):
            assert np.array_equal(found, remap(plane, where, border, value)), name


def test_borders_hold_a_billion_pixels_away(tmp_path):
    y, u, v = noise_planes(10, 6)
    outputs = {
        f"{border}_{name}": {"border": border, "view": matrix_view([1 + step, 0, 0.25, 0, 1 - step, 0.25])}
        for border in BORDERS
        # 180 is a whole number of every border's period on both axes.
        for name, step in (("near", 180), ("far", 180 * 300_000))
    }
    tensors = warp(tmp_path, one_camera({"size": [10, 6]}, outputs, size=[24, 16], border_value=3), cam=nv12(y, u, v))
    for border, mode in BORDERS.items():
        expected = remap(y, pixel_grid(24, 16)[..., :2] * (181, -179) + 0.25, mode, 3)
        assert np.array_equal(tensors[f"{border}_near"][0], expected), border
        assert np.array_equal(tensors[f"{border}_far"][0], expected), border


def test_nearest_and_lower_round_the_coordinate_itself(tmp_path):
    y, u, v = noise_planes(40, 30)
    # Ties, whole numbers, and coordinates that rounding to 1/32 first would carry over either.
    matrix = np.array([[0.25, 0, -1], [1 / 256, 0.5, -9 / 256], [0, 0, 1]])
    outputs = {name: {"interpolation": name} for name in ("nearest", "lower")}
    rig = one_camera({"size": [40, 30]}, outputs, size=[170, 64], view=matrix_view(matrix))
    tensors = warp(tmp_path, rig, cam=nv12(y, u, v))
    for name, rounded in (("nearest", np.rint), ("lower", np.floor)):
        points = np.clip(rounded(projected(matrix, 170, 64)).astype(int), 0, (39, 29))
        assert np.array_equal(tensors[name][0], y[points[..., 1], points[..., 0]]), name


def test_area_is_the_box_average_when_shrinking_and_bilinear_when_not(tmp_path):
    planes = noise_planes(192, 96)
    sizes = {"half": (96, 48), "quarter": (48, 24), "uneven": (64, 12), "sixteenth": (12, 6)}
    outputs = {name: {"size": size} for name, size in sizes.items()}
    outputs |= {"larger": {"size": [300, 96]}, "bilinear": {"size": [300, 96], "interpolation": "bilinear"}}
    rig = one_camera({"size": [192, 96]}, outputs, view={"type": "resize"}, interpolation="area", layout="nv12")
    tensors = warp(tmp_path, rig, cam=nv12(*planes))
    for name in sizes:
        for found, plane in zip(nv12_planes(tensors[name][0]), planes, strict=True):
            expected = cv2.resize(plane, found.shape[::-1], interpolation=cv2.INTER_AREA)
            assert np.abs(found.astype(int) - expected).max() <= 1, name
    assert np.array_equal(tensors["larger"], tensors["bilinear"])


def test_area_removes_the_moire_of_a_zone_plate(tmp_path):
    _, u, v = flat_planes(512, 512, (0, 128, 128))
    radius = np.linalg.norm(pixel_grid(512, 512)[..., :2] - 255.5, axis=2)
    plate = np.round(127.5 + 127.5 * np.cos(np.pi * radius**2 / 720)).astype(np.uint8)
    turned = cv2.getRotationMatrix2D((0, 0), 25, 4.3)
    turned[:, 2] = 255.5 - turned[:, :2] @ (39.5, 39.5)
    outputs = {name: {"interpolation": name} for name in ("area", "bilinear")}
    rig = one_camera({"size": [512, 512]}, outputs, size=[80, 80], view=matrix_view(turned))
    tensors = warp(tmp_path, rig, cam=nv12(plate, u, v))
    too_fine = np.linalg.norm(pixel_grid(80, 80)[..., :2] - 39.5, axis=2) > 32
    assert tensors["bilinear"][0][too_fine].std() > 60
    assert tensors["area"][0][too_fine].std() < 15


def test_area_follows_the_local_scale_and_keeps_a_thin_line(tmp_path):
    y, u, v = flat_planes(400, 400, (0, 128, 128))
    y[:, 8::16] = 240  # Lines one pixel wide, whose mean is 15.
    matrix = np.array([[0.5, 0, 0], [0, 0.5, 0], [0, -0.0146, 1]])  # From half a pixel a step, to six.
    outputs = {name: {"interpolation": name} for name in ("area", "bilinear")}
    rig = one_camera({"size": [400, 400]}, outputs, size=[64, 64], view=matrix_view(matrix))
    tensors = warp(tmp_path, rig, cam=nv12(y, u, v))
    assert np.array_equal(tensors["area"][0, :16, :32], tensors["bilinear"][0, :16, :32])
    # The true mean over each output pixel of the last rows, from 32 by 32 points in it.
    fine = (np.arange(64 * 32) + 0.5) / 32 - 0.5
    source_x = 0.5 * fine / (1 - 0.0146 * fine[56 * 32 :, None])
    true_mean = y[0, np.clip(np.rint(source_x), 0, 399).astype(int)].reshape(8, 32, 64, 32).mean(axis=(1, 3))
    error = {name: np.abs(tensor[0, 56:] - true_mean).mean() for name, tensor in tensors.items()}
    assert error["area"] < 3 and error["bilinear"] > 15, error
