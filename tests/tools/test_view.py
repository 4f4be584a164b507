"""`camwarp render` and `camwarp view`."""

import re
import subprocess

import cv2
import numpy as np
import pytest

from tests.conftest import BIN, ROOT, camwarp
from tests.transforms.workbench import RIGS, flat_planes, matrix_view, nv12, one_camera, render, rig_file, warp

OUTLINE_BGR = (90, 255, 0)


def test_the_rendered_road_moves_under_a_still_sky(tmp_path):
    frames = np.fromfile(render(tmp_path, RIGS / "dashcam.yaml", "road", 2), np.uint8).reshape(2, 810, 960)
    assert np.array_equal(frames[0, :268], frames[1, :268])
    assert np.mean(frames[0, 400:540] != frames[1, 400:540]) > 0.3

    camwarp("render", "--config", RIGS / "dashcam.yaml", "--out", tmp_path / "road.png")
    decoded = cv2.cvtColor(frames[0], cv2.COLOR_YUV2BGR_NV12).astype(int)
    assert np.abs(decoded - cv2.imread(str(tmp_path / "road.png"))).mean() < 1.5


def test_a_rendered_dual_fisheye_stitches_to_a_level_horizon(tmp_path):
    rig = RIGS / "panorama.yaml"
    tensor = warp(tmp_path, rig, ["cpu"], dual=render(tmp_path, rig, "dual"))["panorama"][0]
    bgr = cv2.cvtColor(tensor, cv2.COLOR_YUV2BGR_NV12).astype(int)
    assert (bgr[240, :, 0] > bgr[240, :, 2]).all() and bgr[:240].min() > 50  # Sky, with no gap at the seams.
    sideways = np.r_[216:296, 728:808]
    assert (bgr[275, sideways, 1] > bgr[275, sideways, 0] + 20).all()  # Grass.


@pytest.fixture
def crop_rig(tmp_path):
    output = {"size": [40, 20], "view": matrix_view([2, 0, 30, 0, 2, 10]), "dtype": "float32", "history": [-1, 0]}
    rig = one_camera({"size": [160, 80]}, {"out": output}, layout="yuv6", normalize={"divisor": 255, "mean": 0.5})
    (tmp_path / "red.nv12").write_bytes(nv12(*flat_planes(160, 80, (81, 90, 240))))
    return rig_file(tmp_path, rig)


def assert_is_crop_sheet(path):
    sheet = cv2.imread(str(path))
    rows, columns = np.nonzero((sheet == OUTLINE_BGR).all(2))
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (30, 109, 10, 49)
    assert sheet.shape == (80, 208, 3)
    for part in (sheet[15:45, 35:105], sheet[30:50, 168:]):  # Inside the outline, and the tensor.
        assert np.abs(part.astype(int) - (0, 0, 255)).max() <= 1


def test_view_draws_the_footprint_beside_the_decoded_tensor(tmp_path, crop_rig):
    camwarp("view", "--config", crop_rig, "--input", f"cam={tmp_path}/red.nv12", "--out", tmp_path / "sheet.png")
    assert_is_crop_sheet(tmp_path / "sheet.png")


def test_view_of_a_running_daemon(tmp_path, crop_rig, bus, spawn):
    spawn("camwarpd", "--config", crop_rig, "--bus", bus, "--backend", "cpu")
    spawn("camwarp", "replay", "--config", crop_rig, "--bus", bus, "--input", f"cam={tmp_path}/red.nv12", "--loop")
    camwarp("view", "--bus", bus, "--out", tmp_path / "sheet.png")
    assert_is_crop_sheet(tmp_path / "sheet.png")


def test_view_without_a_daemon_says_so(tmp_path, bus):
    done = camwarp("view", "--bus", bus, "--timeout", 0.2, "--out", tmp_path / "sheet.png", status=1)
    assert "no daemon" in done.stderr and not (tmp_path / "sheet.png").exists()


@pytest.mark.full
def test_the_recipes_run_as_written(tmp_path):
    page = (ROOT / "docs/recipes.md").read_text()
    (tmp_path / "selfdrive").symlink_to(ROOT / "selfdrive")
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env={"PATH": f"{BIN}:/usr/bin:/bin"}, check=True)
    pictures = re.findall(r"\(images/(\w+)\.jpg\)", page)
    assert len(pictures) == 5
    for name in pictures:
        shown, made = cv2.imread(str(ROOT / f"docs/images/{name}.jpg")), cv2.imread(str(tmp_path / f"{name}.png"))
        made = cv2.resize(made, shown.shape[1::-1], interpolation=cv2.INTER_AREA)
        assert cv2.absdiff(shown, made).mean() < 4, f"docs/images/{name}.jpg is out of date"
