"""Where each type of view looks."""

import cv2
import numpy as np
import pytest

from tests.transforms.workbench import (
    OPTICAL_FROM_BODY,
    centroid,
    check,
    flat_planes,
    intrinsics,
    maps,
    matrix_view,
    noise_planes,
    nv12,
    nv12_planes,
    one_camera,
    pixel_grid,
    projected,
    rotation,
    warp,
)

RPY_DEG, POSITION_M = [3, 12, -20], np.array([1.5, -0.4, 1.3])
FISHEYE = {
    "size": [800, 800],
    "lens": {"model": "fisheye", "focal": 120, "coefficients": [0, 0, 0, 0]},
    "pose": {"rpy_deg": RPY_DEG, "position_m": POSITION_M},
}


def fisheye_pixels(vehicle_rays, rpy_deg=RPY_DEG):
    x, y, z = np.moveaxis(vehicle_rays @ rotation(*rpy_deg) @ OPTICAL_FROM_BODY.T, 2, 0)
    rho = np.hypot(x, y)
    return 399.5 + 120 * np.dstack([x, y]) * (np.arctan2(rho, z) / rho)[..., None]


def test_views_look_where_their_formulas_say(tmp_path):
    x, y, one = np.moveaxis(pixel_grid(60, 40), 2, 0)
    flat = np.dstack([one, (25 - x) / 30, (10.5 - y) / 35])
    round_ = np.dstack([np.cos((x - 25) / 30), -np.sin((x - 25) / 30), (10.5 - y) / 35])
    right, up = np.radians(360 * (x + 0.5) / 60 - 180), np.radians(90 - 180 * (y + 0.5) / 40)
    sphere = np.dstack([np.cos(up) * np.cos(right), -np.cos(up) * np.sin(right), np.sin(up)])
    turn, turned = rotation(5, -10, 30).T, {"rpy_deg": [5, -10, 30]}
    lens = {"focal": [30, 35], "center": [25, 10.5]}
    cases = {
        "pinhole": ({"type": "pinhole", **lens}, fisheye_pixels(flat)),
        "pinhole_turned": ({"type": "pinhole", **lens, **turned}, fisheye_pixels(flat @ turn)),
        "pinhole_own": ({"type": "pinhole", **lens, "frame": "camera"}, fisheye_pixels(flat, [0, 0, 0])),
        "cylinder": ({"type": "cylinder", **lens, **turned}, fisheye_pixels(round_ @ turn)),
        "cylinder_own": ({"type": "cylinder", **lens, "frame": "camera"}, fisheye_pixels(round_, [0, 0, 0])),
        "equirect": ({"type": "equirect", **turned}, fisheye_pixels(sphere @ turn)),
        "equirect_own": ({"type": "equirect", "frame": "camera"}, fisheye_pixels(sphere, [0, 0, 0])),
        "sphere": (
            {"type": "equirect", "radius_m": 5, "position_m": [0, 0, 1]},
            fisheye_pixels(5 * sphere + [0, 0, 1] - POSITION_M),
        ),
        "ground": (
            {"type": "ground", "metres_per_pixel": 0.2, "center": [25, 30]},
            fisheye_pixels(np.dstack([(30 - y) * 0.2, (25 - x) * 0.2, 0 * x]) - POSITION_M),
        ),
    }
    rig = one_camera(FISHEYE, {name: {"view": view} for name, (view, _) in cases.items()}, size=[60, 40], layout="nv12")
    found = maps(tmp_path, rig)
    # Luma that equals x / 4 shows that the tensor reads where the map says.
    ramp = np.tile(np.round(np.arange(800) / 4).astype(np.uint8), (800, 1))
    tensors = warp(tmp_path, rig, cam=nv12(ramp, *noise_planes(800, 800)[1:]))
    for name, (_, expected) in cases.items():
        assert np.abs(found[name].coordinates[0] - expected).max() < 0.001, name
        assert np.abs(tensors[name][0, :40] - expected[..., 0] / 4).max() <= 1, name


def test_ground_behind_the_camera_is_border_value_whatever_the_border(tmp_path):
    camera = {"size": [64, 48], "lens": {"model": "pinhole", "focal": 20}, "pose": {"position_m": [0, 0, 1]}}
    outputs = {border: {"border": border} for border in ("replicate", "reflect", "wrap")}
    rig = one_camera(camera, outputs, size=[20, 40], view={"type": "ground", "metres_per_pixel": 0.5}, border_value=7)
    for tensor in warp(tmp_path, rig, cam=nv12(*flat_planes(64, 48, (200, 128, 128)))).values():
        assert (tensor[0, :20] == 200).all() and (tensor[0, 20:] == 7).all()
    valid = maps(tmp_path, rig)["wrap"].valid
    assert valid[:8].all() and not valid[20:].any()


@pytest.mark.parametrize("lens", [{"model": "pinhole", "focal": 20}, FISHEYE["lens"]])
@pytest.mark.parametrize("height_m", [0, -1])
def test_a_camera_that_is_not_above_the_ground_sees_none_of_it(tmp_path, lens, height_m):
    camera = {"size": [64, 48], "lens": lens, "pose": {"position_m": [0, 0, height_m]}}
    rig = one_camera(camera, {"out": {"size": [20, 40], "view": {"type": "ground", "metres_per_pixel": 0.5}}})
    assert '"cam" is not above the ground' in check(tmp_path, rig, status=2).stderr


def test_a_matrix_its_negative_and_its_inverse_are_one_picture(tmp_path):
    tilted = np.array([[1.1, 0.2, 3], [-0.1, 0.9, 5], [0.001, -0.0301, 1]])  # w < 0 below row 34.
    affine = np.array([[1.25, 0.5, -3], [-0.25, 0.75, 5], [0, 0, 1]])
    views = {
        "forward": matrix_view(tilted),
        "negative": matrix_view(-4 * tilted),
        "inverse": matrix_view(np.linalg.inv(tilted), "output_from_camera"),
        "nine": matrix_view(affine),
        "six": matrix_view(affine[:2]),
        "six_inverse": matrix_view(np.linalg.inv(affine)[:2], "output_from_camera"),
    }
    outputs = {name: {"view": view} for name, view in views.items()}
    rig = one_camera({"size": [64, 48]}, outputs, size=[40, 40], layout="nv12", border_value=9)
    tensors = warp(tmp_path, rig, cam=nv12(*noise_planes(64, 48)))
    for first, other in (("forward", "negative"), ("forward", "inverse"), ("nine", "six"), ("nine", "six_inverse")):
        assert np.array_equal(tensors[first], tensors[other]), other
    assert (tensors["forward"][0, 35:40] == 9).all()
    found = maps(tmp_path, rig)["negative"]
    assert np.abs(found.coordinates[0] - projected(tilted, 40, 40))[found.valid == 1].max() < 0.001
    assert found.valid[:10].any() and not found.valid[35:].any()


def test_w_near_zero_gives_the_edge_and_no_stripes(tmp_path):
    y, u, v = flat_planes(64, 48, (50, 128, 128))
    y[:, -1] = 200
    outputs = {f"w{i}": {"view": matrix_view([1, 0, 0, 0, 1, 0, 0, 0, w])} for i, w in enumerate((1e-5, 1e-9, 1e-100))}
    for tensor in warp(tmp_path, one_camera({"size": [64, 48]}, outputs, size=[40, 8]), cam=nv12(y, u, v)).values():
        assert (tensor[..., 0] == 50).all() and (tensor[..., 1:] == 200).all()


@pytest.mark.parametrize(("siting", "origin"), [("center", (0.5, 0.5)), ("left", (0, 0.5)), ("top_left", (0, 0))])
def test_a_dot_scales_about_pixel_edges_in_luma_and_chroma(tmp_path, siting, origin):
    y, u, v = flat_planes(64, 64, (0, 0, 0))
    y[21, 37] = u[11, 17] = 1
    y, u = (np.round(5000 * cv2.GaussianBlur(dot.astype(float), (0, 0), 2)).astype(np.uint8) for dot in (y, u))
    outputs = {
        "double": {"size": [128, 128], "view": {"type": "resize"}},
        "half": {"size": [32, 32], "view": {"type": "resize"}},
        "mirror": {"size": [64, 64], "view": matrix_view([-1, 0, 63, 0, 1, 0])},
    }
    rig = one_camera({"size": [64, 64], "chroma_siting": siting}, outputs, layout="nv12")
    tensors = warp(tmp_path, rig, cam=nv12(y, u, v))
    moves = {
        "double": lambda point: (point + 0.5) * 2 - 0.5,
        "half": lambda point: (point + 0.5) / 2 - 0.5,
        "mirror": lambda point: (63 - point[0], point[1]),
    }
    for name, move in moves.items():
        luma, chroma, _ = nv12_planes(tensors[name][0])
        assert centroid(luma) == pytest.approx(move(centroid(y)), abs=0.05), name
        assert 2 * centroid(chroma) + origin == pytest.approx(move(2 * centroid(u) + origin), abs=0.05), name


def test_resize_fits_equal_opencv_resize_then_pad_or_crop(tmp_path):
    y, u, v = noise_planes(1280, 720)
    y = cv2.GaussianBlur(y, (0, 0), 1.5)

    def padded(top, bottom):
        return np.pad(cv2.resize(y, (640, 360)), ((top, bottom), (0, 0)), constant_values=114)

    cases = {
        "stretch": ({}, cv2.resize(y, (300, 500))),
        "letterbox": ({"fit": "letterbox"}, padded(140, 140)),
        "odd": ({"fit": "letterbox"}, padded(140, 141)),
        "top": ({"fit": "letterbox", "anchor": "top_left"}, padded(0, 280)),
        "pillars": ({"fit": "letterbox"}, np.pad(cv2.resize(y, (320, 180)), ((0, 0), (40, 40)), constant_values=114)),
        "crop": ({"fit": "crop"}, cv2.resize(y, (640, 360))[:, 140:500]),
        "crop_left": ({"fit": "crop", "anchor": "top_left"}, cv2.resize(y, (640, 360))[:, :360]),
    }
    outputs = {
        name: {"size": expected.shape[::-1], "view": {"type": "resize", **keys}}
        for name, (keys, expected) in cases.items()
    }
    rig = one_camera({"size": [1280, 720]}, outputs, border_value=114)
    tensors = warp(tmp_path, rig, cam=nv12(y, u, v))
    for name, (_, expected) in cases.items():
        assert np.abs(tensors[name][0].astype(int) - expected).max() <= 1, name
    assert (tensors["odd"][0, :140] == 114).all() and (tensors["odd"][0, 500:] == 114).all()
    # The way back to camera pixels.
    assert "camera_from_output [2, 0, 0.5, 0, 2, -279.5, 0, 0, 1]" in check(tmp_path, rig).stdout


def test_a_pinhole_view_of_a_pinhole_camera_is_the_expected_homography(tmp_path):
    camera = {"size": [640, 480], "lens": {"model": "pinhole", "focal": [500, 510], "skew": 2}}
    camera["pose"] = {"rpy_deg": [2, 5, -3]}
    rig = one_camera(camera, {"out": {"size": [64, 32], "view": {"type": "pinhole", "focal": 100}}})
    turn = OPTICAL_FROM_BODY @ rotation(2, 5, -3).T @ OPTICAL_FROM_BODY.T
    matrix = intrinsics(500, 510, 319.5, 239.5, 2) @ turn @ np.linalg.inv(intrinsics(100, 100, 31.5, 15.5))
    assert np.abs(maps(tmp_path, rig)["out"].coordinates[0] - projected(matrix, 64, 32)).max() < 0.001
