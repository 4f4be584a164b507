"""Calibration files in rigs: real ones, and ones that OpenCV writes. calibration_file_test.cc has each format."""

import re
import struct

import cv2
import numpy as np
import pytest

from tests.transforms.workbench import check, intrinsics, maps, one_camera, pixel_grid

MATRIX, TERMS = intrinsics(500.25, 505.5, 322.75, 236.125), np.array([[-0.25, 0.0625, 0.001, -0.002, 0.01]])
VIEW = {"out": {"size": [32, 24], "view": {"type": "pinhole", "focal": 40, "frame": "camera"}}}


def rig_with(file, size=None, **lens):
    return one_camera({"lens": {"file": str(file), **lens}} | ({"size": size} if size else {}), VIEW)


def opencv_file(path, terms=TERMS):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon 2 Mar 10:00:00")
    storage.write("input", "smb://lab/Ann's 5\" board")
    storage.writeComment("flags: +fix_aspectRatio")  # As OpenCV's own calibration programs do.
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.writeComment('3" squares', True)
    storage.write("camera_matrix", MATRIX)
    storage.write("distortion_coefficients", terms)
    storage.release()
    return path.name


def opencv_pixels():
    rays = pixel_grid(32, 24) @ np.linalg.inv(intrinsics(40, 40, 15.5, 11.5)).T
    return cv2.projectPoints(rays.reshape(-1, 3), np.zeros(3), np.zeros(3), MATRIX, TERMS)[0].reshape(24, 32, 2)


@pytest.mark.parametrize("kind", ["yml", "xml", "json"])
def test_files_that_opencv_writes_project_as_in_opencv(tmp_path, kind):
    found = maps(tmp_path, rig_with(opencv_file(tmp_path / f"camera.{kind}")))["out"]
    assert np.abs(found.coordinates[0] - opencv_pixels()).max() < 0.001


def test_arrays_that_numpy_saves_project_as_in_opencv(tmp_path):
    file, extras = tmp_path / "camera.npz", {"ret": 0.3, "rvecs": np.zeros((900, 3, 1)), "note": np.array([{}, 1])}
    for save in (
        lambda: np.savez(file, mtx=MATRIX, dist=TERMS, **extras),
        lambda: np.savez(file, 0.3, MATRIX, TERMS),
        lambda: np.savez_compressed(file, K=np.asfortranarray(MATRIX, "f"), D=TERMS, image_size=(640, 480)),
        lambda: np.savez(
            file, camera_matrix=MATRIX.T, dist_coeffs=TERMS, distortion_model="plumb_bob", width=640, height=480
        ),
    ):
        save()
        assert np.abs(maps(tmp_path, rig_with(file, [640, 480]))["out"].coordinates[0] - opencv_pixels()).max() < 0.001
    whole = file.read_bytes()
    for damaged in whole[:-30], whole.replace(struct.pack("<d", 500.25), struct.pack("<d", 500.5)):
        file.write_bytes(damaged)
        assert "damaged" in check(tmp_path, rig_with(file), status=2).stderr
    np.savez(file, mtx=MATRIX, dist=TERMS.astype(object))
    assert "a pickle" in check(tmp_path, rig_with(file, [640, 480]), status=2).stderr


def test_colmap_s_binary_cameras_project_as_in_opencv(tmp_path):
    first = struct.pack("<QIiQQ3d", 2, 1, 0, 64, 48, 50, 32, 24)
    second = struct.pack("<IiQQ12d", 5, 6, 640, 480, 500.25, 505.5, 323.25, 236.625, *TERMS[0], 0, 0, 0)
    (tmp_path / "cameras.bin").write_bytes(first + second)
    found = maps(tmp_path, rig_with("cameras.bin", camera=5))["out"]
    assert np.abs(found.coordinates[0] - opencv_pixels()).max() < 0.001


def test_another_size_is_refused_until_the_rig_declares_the_scale_or_crop(tmp_path):
    file = opencv_file(tmp_path / "camera.yml")
    error = check(tmp_path, rig_with(file, [320, 240]), status=2).stderr
    assert "320x240" in error and "camera.yml was calibrated at 640x480" in error and "scale: auto" in error
    assert "comes, cut and scaled, to 160x120" in check(tmp_path, rig_with(file, [320, 240], scale=0.25), 2).stderr

    pixels = opencv_pixels()
    for size, keys, expected in (
        ([320, 120], {"scale": "auto"}, (pixels + 0.5) * (0.5, 0.25) - 0.5),
        (None, {"scale": 0.5}, (pixels + 0.5) / 2 - 0.5),
        ([600, 440], {"crop": [10, 30, 600, 440]}, pixels - (10, 30)),
        ([300, 220], {"crop": [10, 30, 600, 440], "scale": "auto"}, (pixels - (10, 30) + 0.5) / 2 - 0.5),
    ):
        assert np.abs(maps(tmp_path, rig_with(file, size, **keys))["out"].coordinates[0] - expected).max() < 0.001


def test_four_terms_need_a_model(tmp_path):
    file = opencv_file(tmp_path / "camera.yml", TERMS[:, :4])
    error = check(tmp_path, rig_with(file), status=2).stderr
    assert "`model: radtan`" in error and "`model: fisheye`" in error
    for model in ("radtan", "fisheye"):
        assert f"lens      {model}," in check(tmp_path, rig_with(file, model=model)).stdout


def test_a_missing_file_is_named(tmp_path):
    assert f"cannot open {tmp_path}/lost.yaml" in check(tmp_path, rig_with("lost.yaml"), status=2).stderr


REAL = {
    "ros_plumb_bob_2880x1860_autoware.yaml": ({}, "2880x1860", "radtan, focal [2633.6814, 2639.7488]", "-0.344864"),
    "ros_equidistant_rovio.yaml": ({}, "752x480", "fisheye, focal [470.34924, 468.53545]", "0.011982869\n"),
    "ros_json_rational_1920x1200_isaac.json": ({}, "1920x1200", "radtan, focal [958.91113, ", "2.4224164\n"),
    "kalibr_radtan5_tagslam.yaml": ({}, "1920x1200", "radtan, focal [1404.917, 1403.505]", "-0.000336\n"),
    "kalibr_camchain_equidistant_voxblox.yaml": ({"camera": "cam1"}, "752x480", "fisheye", "-0.010717189\n"),
    "opencv_stereo_intrinsics.yml": ({"camera": "M1", "size": [640, 480]}, "335.68643", "up to 36.1 degrees"),
    "hugin_dual_fisheye_gear360.pto": ({"camera": 1}, "7776x3888", "ptgui_circular", "[5857.8554, 1943.5]"),
}


def test_every_real_file_loads(tmp_path, data):
    assert {file.name for file in (data / "calibration").iterdir()} == set(REAL)
    for name, (keys, *phrases) in REAL.items():
        report = check(tmp_path, rig_with(data / "calibration" / name, **keys)).stdout
        assert all(phrase in report for phrase in phrases), report
        if keys:
            assert "`camera:`" in check(tmp_path, rig_with(data / "calibration" / name), status=2).stderr


def test_the_real_left_fisheye_turns_back_inside_its_image(tmp_path, data):
    assert (
        "turns back at 86.9 degrees" in check(tmp_path, rig_with(data / "surround/left.yaml", model="fisheye")).stderr
    )


def test_a_hugin_project_s_control_points_meet(tmp_path, data):
    project = data / "calibration/hugin_dual_fisheye_gear360.pto"
    cameras = {f"c{i}": {"lens": {"file": str(project), "camera": i}, "source": "dual"} for i in (0, 1)}
    output = {"cameras": list(cameras), "size": [1440, 720], "view": {"type": "equirect"}, "padding_px": 20}
    coordinates = maps(tmp_path, {"cameras": cameras, "outputs": {"out": output}})["out"].coordinates
    pairs = re.findall(r"^c n0 N1 x(\S+) y(\S+) X(\S+) Y(\S+)", project.read_text(), re.M)
    misses_px = []
    for first, second in np.array(pairs, np.float32).reshape(-1, 2, 2)[:30]:
        nearest = np.argmin(np.abs(coordinates[0] - first).sum(2))
        misses_px.append(np.linalg.norm(coordinates[1].reshape(-1, 2)[nearest] - second))
    assert len(misses_px) >= 8 and np.median(misses_px) < 20  # One degree.
