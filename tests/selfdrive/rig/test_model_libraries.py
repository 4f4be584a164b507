"""`preprocess` against transformers and timm themselves, and a real classifier fed through the daemon."""

import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.tools.recordings import through_daemon
from tests.transforms.workbench import rig_file, warp

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]


def ask(models_python, function, folder):
    subprocess.run([models_python, Path(__file__).with_name("model_libraries.py"), function, folder], check=True)


def test_every_config_gives_its_library_s_bytes(tmp_path, models_python):
    sizes = [(641, 359), (187, 333), (90, 67), (500, 121)]
    for width, height in sizes:
        frame = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
        Image.fromarray(frame).save(tmp_path / f"{width}.png")
    ask(models_python, "preprocess", tmp_path)
    names = [file.stem for file in tmp_path.glob("*.json")]
    assert len(names) > 60
    wrong = []
    for width, height in sizes:
        outputs = {name: {"camera": "cam", "preprocess": {"file": f"{name}.json"}} for name in names}
        cameras = {"cam": {"size": [width, height], "format": "rgb"}}
        rig = {"cameras": cameras, "outputs": outputs, "settings": {"memory_budget_mb": 8192}}
        made = warp(tmp_path, rig, ["cpu"], cam=tmp_path / f"{width}.png")
        expected = {name: np.load(tmp_path / f"{name}.{width}.npy") for name in names}
        wrong += [(name, width) for name in names if not np.array_equal(made[name][0], expected[name])]
    assert not wrong


def test_resnet_50_fed_by_the_daemon_gives_its_own_outputs(tmp_path, models_python, data, spawn, bus):
    (tmp_path / "jpegs").mkdir()
    video = cv2.VideoCapture(str(data / "road/highway.mp4"))
    for index in range(4):
        bgr = [video.read()[1] for _ in range(5)][-1]
        cv2.imwrite(str(tmp_path / f"jpegs/{index}.jpg"), bgr)
    ask(models_python, "fetch_config", tmp_path)
    rig = {
        "cameras": {"cam": {"size": bgr.shape[1::-1], "format": "rgb"}},
        "outputs": {"pixel_values": {"camera": "cam", "preprocess": {"file": "preprocessor_config.json"}}},
    }
    file = rig_file(tmp_path, rig)
    replay = ["--config", file, "--input", f"cam={tmp_path / 'jpegs'}", "--lossless"]
    through_daemon(spawn, bus, file, tmp_path / "out", replay, ["pixel_values"])
    ask(models_python, "classify", tmp_path)
    ours, theirs = np.load(tmp_path / "ours.npy"), np.load(tmp_path / "theirs.npy")
    assert ours.shape == (4, 1000) and np.array_equal(ours, theirs) and not np.array_equal(ours[0], ours[1])
