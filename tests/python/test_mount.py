"""`python -m camwarp.mount`, on rendered drives and on a real one."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import BIN, ROOT, camwarp, wait_until

FISHEYE = {"model": "fisheye", "focal": 150, "coefficients": [0.02, -0.008, 0.001, 0], "max_angle_deg": 95}
BARREL = {"model": "radtan", "focal": 330, "coefficients": [-0.2, 0.04, 0.001, -0.001]}
SIZE = (480, 300)


def write_rig(path, lens, rpy_deg):
    camera = {"size": SIZE, "lens": lens, "pose": {"rpy_deg": rpy_deg, "position_m": [0, 0, 1.4]}, "max_age_ms": 5000}
    output = {"camera": "cam", "size": [32, 32], "view": {"type": "resize"}}
    path.write_text(json.dumps({"cameras": {"cam": camera}, "outputs": {"img": output}}))
    return path


def drive(folder, lens, rpy_deg, frames=110):
    rig = write_rig(folder / "true.json", lens, rpy_deg)
    camwarp("render", "--config", rig, "--frames", frames, "--out", folder / "drive.mono")
    return folder / "drive.mono"


def mount(*args, status=0):
    command = [sys.executable, "-m", "camwarp.mount", *map(str, args)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "build/python")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stderr
    return done


def error_deg(found, true):
    return np.abs((np.subtract(found, true) + 180) % 360 - 180).max()


@pytest.mark.parametrize(
    ("lens", "true", "guess", "kept"),
    [
        pytest.param(FISHEYE, [0, 14, -4], [0, 0, 0], "roll", id="fisheye"),
        pytest.param(BARREL, [0, 9, 176.5], [0, 0, 0], "roll", id="rear"),
        pytest.param(FISHEYE, [2, 24, 84], [0, 0, 0], "", id="side", marks=pytest.mark.full),
        pytest.param(BARREL, [180, -3, 6], [180, 0, 0], "roll", id="upside-down", marks=pytest.mark.full),
    ],
)
def test_the_mount_of_a_rendered_drive_is_found(tmp_path, lens, true, guess, kept):
    rig = write_rig(tmp_path / "rig.json", lens, guess)
    found = json.loads(mount("--config", rig, "--input", f"cam={drive(tmp_path, lens, true)}", "--json").stdout)["cam"]
    assert error_deg(found["rpy_deg"], true) < (0.2 if kept else 0.5)
    assert found["kept"] == kept and found["position_m"] == [0, 0, 1.4]


@pytest.mark.full
def test_a_real_drive_agrees_with_openpilots_calibration(data):
    found = json.loads(mount(data / "route/2023-07-27--13-01-19--0", "--json").stdout)["road"]
    assert error_deg(found["rpy_deg"][1:], np.degrees([0.0156926, -0.0209194])) < 0.35


def test_a_parked_car_is_refused_though_traffic_passes(tmp_path):
    scene = np.fromfile(drive(tmp_path, BARREL, [0, 10, 0], 1), np.uint8).reshape(SIZE[::-1])
    random = np.random.default_rng(0)
    frames = np.clip(scene + random.normal(0, 2, (130, *scene.shape)), 0, 255).astype(np.uint8)
    lorry = random.integers(0, 256, (16, 30), np.uint8).repeat(6, axis=0).repeat(6, axis=1)
    for index, frame in enumerate(frames):
        frame[70:166, 2 * index : 2 * index + 180] = lorry
    frames.tofile(tmp_path / "parked.mono")
    done = mount("--config", tmp_path / "true.json", "--input", tmp_path / "parked.mono", status=2)
    assert "the vehicle stands" in done.stderr and not done.stdout


def test_what_cannot_be_looked_at_is_refused(tmp_path):
    (tmp_path / "a.mono").write_bytes(bytes(SIZE[0] * SIZE[1]))
    rig = tmp_path / "rig.json"
    rig.write_text(re.sub(r'"lens": \{.*?\},', "", write_rig(rig, BARREL, [0, 0, 0]).read_text()))
    assert "no `lens`" in mount("--config", rig, "--input", tmp_path / "a.mono", status=2).stderr
    assert "no daemon" in mount("--live", "--bus", tmp_path / "bus", "--seconds", 0.1, status=2).stderr


@pytest.mark.full
def test_live_the_pose_is_published_and_its_line_fits_the_rig(tmp_path, bus, spawn):
    rig, true = write_rig(tmp_path / "rig.json", BARREL, [0, 0, 0]), [0, 6, -3]
    video = drive(tmp_path, BARREL, true, 160)
    spawn("camwarpd", "--config", rig, "--bus", bus, "--backend", "cpu")
    spawn("camwarp", "replay", "--config", rig, "--bus", bus, "--input", video, "--loop")
    line = mount("--live", "--bus", bus).stdout.splitlines()[1]

    def calibration():
        status = subprocess.run([BIN / "camwarp", "status", "--bus", bus, "--json"], capture_output=True).stdout
        return json.loads(status)["cameras"][0]["calibration"]

    wait_until(lambda: calibration()["id"], "the daemon to take the pose")
    assert error_deg(calibration()["rpy_deg"], true) < 0.2
    rig.write_text(re.sub(r'"pose": \{.*?\}', line, rig.read_text()))
    camwarp("check", "--config", rig)
