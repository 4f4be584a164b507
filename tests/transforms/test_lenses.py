"""Lens models, read back through `camwarp map`."""

import math

import cv2
import numpy as np
import pytest

from tests.transforms.workbench import check, intrinsics, maps, one_camera, pixel_grid

RADTAN = [-0.28, 0.07, 0.001, -0.002, 0.01, 0.02, 0.004, 0.001, 0.002, -0.001, 0.003, 0.0005, 0.01, -0.02]


def camera(model, coefficients, **lens):
    """Large, so that rays land inside it."""
    lens = {"model": model, "focal": 100, "center": [1000, 500], "coefficients": coefficients, **lens}
    return {"size": [2000, 1000], "lens": lens}


def ray(right_deg=0, down_deg=0):
    """An output of one pixel, which looks that way."""
    view = {"type": "pinhole", "focal": 1, "rpy_deg": [0, down_deg, -right_deg], "frame": "camera"}
    return {"size": [1, 1], "view": view}


def pixels(folder, lens_camera, *rays):
    """None for a ray that the camera does not see."""

    def pixel(output):
        rig = one_camera(lens_camera, {"ray": output})
        if "shows nothing" in check(folder, rig, status=None).stderr:
            return None
        return tuple(maps(folder, rig)["ray"].coordinates[0, 0, 0])

    return [pixel(output) for output in rays]


def undistortion(folder, lens, focal):
    """The rays of a 64x48 pinhole view, and where the lens puts them."""
    view = {"size": [64, 48], "view": {"type": "pinhole", "focal": focal, "frame": "camera"}}
    found = maps(folder, one_camera({"size": [2000, 1500], "lens": lens}, {"out": view}))["out"]
    assert found.valid.all()
    rays = pixel_grid(64, 48) @ np.linalg.inv(intrinsics(focal, focal, 31.5, 23.5)).T
    return rays.reshape(-1, 1, 3), found.coordinates.reshape(-1, 1, 2)


@pytest.mark.parametrize("count", [4, 5, 8, 12, 14])
def test_radtan_agrees_with_opencv(tmp_path, count):
    lens = {"model": "radtan", "focal": [900, 880], "center": [1003, 741], "coefficients": RADTAN[:count]}
    rays, found = undistortion(tmp_path, lens, focal=40)
    terms = np.array(RADTAN[:count])
    expected, _ = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), intrinsics(900, 880, 1003, 741), terms)
    assert np.abs(found - expected).max() < 0.001


@pytest.mark.parametrize("skew", [0, 3.5])
def test_fisheye_agrees_with_opencv(tmp_path, skew):
    terms = [-0.04, 0.02, -0.006, 0.001]
    lens = {"model": "fisheye", "focal": [450, 460], "center": [1003, 741], "skew": skew, "coefficients": terms}
    rays, found = undistortion(tmp_path, lens, focal=5)
    matrix = intrinsics(450, 460, 1003, 741)
    expected, _ = cv2.fisheye.projectPoints(rays, np.zeros(3), np.zeros(3), matrix, np.array(terms), alpha=skew / 450)
    assert np.abs(found - expected).max() < 0.001


# The ray (4, 0, 3) has length 5, tan(theta) = 4/3 and theta = 0.9272952.
THETA_DEG = math.degrees(math.atan2(4, 3))


@pytest.mark.parametrize(
    ("model", "coefficients", "distance"),
    [
        ("pinhole", [], 1.3333333),
        ("double_sphere", [-0.6, 0.5], 2.0),  # z' = 3 - 0.6 * 5 = 0; 4 / (0.5 * 4 + 0.5 * 0)
        ("double_sphere", [0.2, 0.6], 0.8009431),  # z' = 4; 4 / (0.6 * sqrt(32) + 0.4 * 4)
        ("eucm", [0.6, 2.5], 0.7407407),  # 4 / (0.6 * sqrt(2.5 * 16 + 9) + 0.4 * 3)
        ("omni", [1.4], 0.4),  # 4 / (3 + 1.4 * 5)
        ("omni", [1.4, -0.25, 0.5, 0, 0], 0.38912),  # 0.4 (1 - 0.25 * 0.16 + 0.5 * 0.0256)
        ("adobe_rectilinear", [0.09, 0.0081, 0.000729], 1.5862613),  # 4/3 (1 + 0.16 + 0.0256 + 0.004096)
        ("adobe_fisheye", [-0.1, 0.02], 0.8612719),  # theta (1 - 0.1 * 0.8598764 + 0.02 * 0.7393875)
        ("ptgui_rectilinear", [0.01, -0.02, 0.03], 1.3156899),  # r = 4/3 * 100 / 500; 4/3 * 0.9867674
        ("ptgui_fisheye", [0.01, -0.02, 0.03], 0.9133298),  # r = 0.1854590; theta * 0.9849397
        ("ptgui_circular", [0.01, -0.02, 0.03], 0.9133298),
    ],
)
def test_worked_values(tmp_path, model, coefficients, distance):
    found = pixels(tmp_path, camera(model, coefficients), ray(), ray(right_deg=THETA_DEG), ray(down_deg=-THETA_DEG))
    expected = [(1000, 500), (1000 + 100 * distance, 500), (1000, 500 - 100 * distance)]
    assert np.abs(np.subtract(found, expected)).max() < 0.001


def test_omni_has_tangential_terms(tmp_path):
    # At (0.4, 0): x + p2 * 3 * 0.16, and p1 * 0.16.
    found = pixels(tmp_path, camera("omni", [1.4, 0, 0, 0.01, 0.02]), ray(right_deg=THETA_DEG))
    assert found[0] == pytest.approx((1040.96, 500.16), abs=0.001)


def test_a_190_degree_fisheye_sees_93_degrees_and_not_96(tmp_path):
    found = pixels(tmp_path, camera("fisheye", [0, 0, 0, 0], max_angle_deg=95), ray(93), ray(-93), ray(96), ray(180))
    assert found[0] == pytest.approx((1162.316, 500), abs=0.001)
    assert found[1] == pytest.approx((837.684, 500), abs=0.001)
    assert found[2:] == [None, None]


@pytest.mark.parametrize(
    ("model", "coefficients", "limit_deg"),
    [
        ("radtan", [-0.4, 0, 0, 0], 42.392),  # r = sqrt(1 / 1.2)
        ("radtan", [0, 0, 0, 0, 0, -1, 0, 0], 45),  # A pole at r = 1.
        ("fisheye", [-1 / 12, 0, 0, 0], 114.592),  # theta = 2
        ("omni", [2], 120),  # cos(theta) = -1 / xi
        ("eucm", [0.75, 1], 109.471),  # cos(theta) = -(1 - alpha) / alpha
        ("double_sphere", [0, 0.75], 109.471),
        ("adobe_rectilinear", [-1 / 3, 0, 0], 45),
        ("adobe_fisheye", [-1 / 3, 0], 57.296),
        ("ptgui_fisheye", [0, 0, -2], 180),  # Its slope, 3 - 4 r, is 0 only at r = 0.75, theta = 3.75.
    ],
)
def test_nothing_past_a_fold_or_pole_comes_back_into_the_picture(tmp_path, model, coefficients, limit_deg):
    lens_camera = camera(model, coefficients, focal=100 if model == "ptgui_fisheye" else 1)
    view = {"size": [3600, 1], "view": {"type": "equirect"}}
    seen = maps(tmp_path, one_camera(lens_camera, {"out": view}))["out"].valid[0] == 1
    angle_deg = np.abs((np.arange(3600) + 0.5) / 10 - 180)
    assert np.array_equal(seen, angle_deg < limit_deg)


def test_a_fold_inside_the_image_is_a_warning_that_max_angle_deg_settles(tmp_path):
    wide = {"out": {"size": [64, 48], "view": {"type": "pinhole", "focal": 11.6}}}  # 140 degrees.
    assert "turns back at 42.4 degrees" in check(tmp_path, one_camera(camera("radtan", [-0.4, 0, 0, 0]), wide)).stderr
    assert check(tmp_path, one_camera(camera("radtan", [-0.4, 0, 0, 0], max_angle_deg=40), wide)).stderr == ""


def test_a_pinhole_has_an_angle_limit_too(tmp_path):
    found = pixels(tmp_path, camera("pinhole", [], max_angle_deg=30), ray(29), ray(31), ray(151))
    assert found[0] == pytest.approx((1055.431, 500), abs=0.001)
    assert found[1:] == [None, None]


def test_a_camera_sees_nothing_outside_its_crops(tmp_path):
    cropped = {"size": [40, 30], "crop": [4, 2, 30, 20], "crop_circle": {"center": [20, 14], "radius": 13.2}}
    found = maps(tmp_path, one_camera(cropped, {"out": {"size": [40, 30], "view": {"type": "resize"}}}))["out"]
    x, y, _ = np.moveaxis(pixel_grid(40, 30), 2, 0)
    assert np.array_equal(found.valid, (x >= 4) & (x < 34) & (y >= 2) & (y < 22) & (np.hypot(x - 20, y - 14) <= 13.2))
