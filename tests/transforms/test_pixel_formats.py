"""Packed and RGB frames are sampled as they lie: each channel against OpenCV's remap of that channel alone."""

import cv2
import numpy as np
import pytest

from tests.transforms.workbench import matrix_view, noise_frame, nv12_planes, one_camera, projected, remap, warp

WIDTH, HEIGHT, OUTPUT = 90, 50, (72, 40)
# Sixteenths keep every position clear of a rounding tie. The view reaches past all four edges.
MATRIX = np.array([[23, 2, -100], [-1, 25, -60], [0, 0, 16]]) / 16
BORDERS = {"replicate": cv2.BORDER_REPLICATE, "reflect101": cv2.BORDER_REFLECT_101, "wrap": cv2.BORDER_WRAP}


def warp_padded(folder, pixel_format, frame, outputs, **camera):
    """With 13 bytes of padding after each row."""
    rows = np.pad(frame.reshape(HEIGHT, -1), ((0, 0), (0, 13)), constant_values=77)
    rows.tofile(file := folder / f"frame.{pixel_format}")
    camera = {"size": [WIDTH, HEIGHT], "format": pixel_format, "stride": rows.shape[1], **camera}
    tensors = warp(folder, one_camera(camera, outputs, size=OUTPUT, view=matrix_view(MATRIX)), cam=file)
    return {name: tensor[0] for name, tensor in tensors.items()}


@pytest.mark.parametrize("pixel_format", ["rgb", "bgr", "rgba", "bgra"])
def test_rgb_frames(tmp_path, pixel_format):
    frame = noise_frame(pixel_format, WIDTH, HEIGHT, np.random.default_rng(1))
    rgb = np.dstack([frame[..., pixel_format.index(letter)] for letter in "rgb"])
    outputs = {border: {"border": border, "layout": "rgb_hwc"} for border in BORDERS}
    outputs["constant"] = {"border": "constant", "layout": "bgr_hwc", "border_value": [9, 200, 31]}
    tensors = warp_padded(tmp_path, pixel_format, frame, outputs | {"luma": {}})
    points = projected(MATRIX, *OUTPUT)
    for border, flag in BORDERS.items():
        assert np.array_equal(tensors[border], remap(rgb, points, flag)), border
    assert np.array_equal(tensors["constant"][..., ::-1], remap(rgb, points, cv2.BORDER_CONSTANT, (31, 200, 9)))
    luma = 16 + remap(rgb, points) @ [0.299, 0.587, 0.114] * 219 / 255
    assert np.abs(tensors["luma"] - luma).max() < 0.52


@pytest.mark.parametrize("pixel_format", ["uyvy", "yuyv"])
@pytest.mark.parametrize(("siting", "origin"), [("center", (0.5, 0.5)), ("left", (0, 0.5))])
def test_422_frames(tmp_path, pixel_format, siting, origin):
    frame = noise_frame(pixel_format, WIDTH, HEIGHT, np.random.default_rng(2))
    row = frame.reshape(HEIGHT, -1)
    y, u, v = (row[:, pixel_format.index(letter) :: step].copy() for letter, step in zip("yuv", (2, 4, 4), strict=True))
    tensors = warp_padded(tmp_path, pixel_format, frame, {"out": {"layout": "nv12"}}, chroma_siting=siting)
    luma_from_output_chroma = np.array([[2, 0, origin[0]], [0, 2, origin[1]], [0, 0, 1]])
    chroma_from_luma = np.array([[0.5, 0, -origin[0] / 2], [0, 1, 0], [0, 0, 1]])
    chroma_points = projected(chroma_from_luma @ MATRIX @ luma_from_output_chroma, OUTPUT[0] // 2, OUTPUT[1] // 2)
    wanted = [remap(y, projected(MATRIX, *OUTPUT)), remap(u, chroma_points), remap(v, chroma_points)]
    for got, plane in zip(nv12_planes(tensors["out"]), wanted, strict=True):
        assert np.array_equal(got, plane)


def test_mono_frames_are_the_plain_sample_and_have_no_colour(tmp_path):
    frame = noise_frame("mono", WIDTH, HEIGHT, np.random.default_rng(3))
    tensors = warp_padded(tmp_path, "mono", frame, {layout: {"layout": layout} for layout in ("y", "nv12", "rgb_chw")})
    wanted = remap(frame, projected(MATRIX, *OUTPUT))
    assert np.array_equal(tensors["y"], wanted) and np.array_equal(tensors["rgb_chw"], [wanted] * 3)
    assert np.array_equal(tensors["nv12"], np.vstack([wanted, np.full((OUTPUT[1] // 2, OUTPUT[0]), 128)]))
