"""Several cameras in one output."""

import json

import cv2
import numpy as np
import pytest

from tests.conftest import camwarp, wait_until
from tests.transforms.workbench import (
    RIGS,
    centroid,
    flat_planes,
    maps,
    noise_planes,
    nv12,
    pixel_grid,
    render,
    rig_file,
    warp,
)

SIDES = ("front", "back", "left", "right")
RIGHT_DEG = np.arange(360) + 0.5 - 180  # Of each column of a 360x180 equirect view.


def ring(yaws_deg, camera=None, **output):
    """Level cameras with a field of 90 degrees, in a panorama of one pixel a degree."""
    camera = camera or {"size": [64, 64], "lens": {"model": "pinhole", "focal": 32}}
    cameras = {f"c{i}": {**camera, "pose": {"rpy_deg": [0, 0, yaw]}} for i, yaw in enumerate(yaws_deg)}
    common = {"cameras": list(cameras), "size": [360, 180], "view": {"type": "equirect"}, "layout": "y"}
    return {"cameras": cameras, "outputs": {"out": {**common, "border_value": 7, **output}}}


def flat_frames(*lumas):
    return {f"c{i}": nv12(*flat_planes(64, 64, (luma, 128, 128))) for i, luma in enumerate(lumas)}


def test_the_five_maps(tmp_path):
    found = maps(tmp_path, ring([0, -60], padding_px=4))["out"]
    assert found.coordinates.shape == (2, 180, 360, 2) and found.score.shape == (2, 180, 360)
    assert (found.valid.dtype, found.padding.dtype, found.camera_index.dtype) == (np.uint32, np.uint32, np.uint8)
    off_axis = np.radians([RIGHT_DEG, RIGHT_DEG - 60])
    seen = np.abs(off_axis) < np.pi / 4
    padded = ~seen & (np.abs(off_axis) < np.arctan(36 / 32))
    assert np.array_equal(found.valid[90], seen[0] + 2 * seen[1])
    assert np.array_equal(found.padding[90], padded[0] + 2 * padded[1])
    assert np.array_equal(found.camera_index[90], np.where(seen.any(0), RIGHT_DEG > 30, 255))
    assert np.allclose(found.score[:, 90], np.where(seen, np.cos(off_axis) * np.cos(np.radians(0.5)), -1), atol=1e-6)
    x = 31.5 + 32 * np.tan(off_axis)
    mirrored = np.where(x > 0, 127 - x, -1 - x)
    assert np.allclose(found.coordinates[:, 90, :, 0], np.select([seen, padded], [x, mirrored], -1), atol=1e-4)
    for kind in ("coordinates", "valid", "score", "camera_index", "padding"):
        picture = cv2.imread(str(tmp_path / f"maps/out.{kind}.png"))
        assert picture.shape == (180, 360, 3) and picture.any() and not picture[0].any()


def test_a_tie_goes_to_the_first_camera(tmp_path):
    found = maps(tmp_path, ring([10, 10]))["out"]
    assert set(np.unique(found.valid)) == {0, 3} and set(np.unique(found.camera_index)) == {0, 255}
    assert set(np.unique(warp(tmp_path, ring([10, 10]), **flat_frames(100, 200))["out"])) == {7, 100}


def test_a_circular_fisheye_is_padded_by_dilation(tmp_path):
    lens = {"model": "ptgui_circular", "focal": 30, "coefficients": [0, 0, 0]}
    rig = ring([0, 180], {"size": [64, 64], "lens": lens, "crop_circle": {"radius": 30}}, padding_px=5)
    found = maps(tmp_path, rig)["out"]
    for bit in (1, 2):
        valid = ((found.valid & bit) != 0).astype(np.uint8)
        assert np.array_equal((found.padding & bit) != 0, cv2.dilate(valid, np.ones((11, 11), np.uint8)) - valid)


def test_32_cameras_each_fill_their_own_part(tmp_path):
    rig = ring(np.arange(32) * 11.25)
    found = maps(tmp_path, rig)["out"]
    assert np.array_equal(found.camera_index[90], np.round(-RIGHT_DEG / 11.25) % 32)
    assert (found.valid >> 31).any()
    tensor = warp(tmp_path, rig, **flat_frames(*range(100, 132)))["out"][0]
    assert np.array_equal(tensor, np.where(found.camera_index == 255, 7, found.camera_index + 100))


def test_feather_ramps_across_the_seam_and_leaves_the_rest(tmp_path):
    hard = warp(tmp_path, ring([0, -60]), **flat_frames(40, 240))["out"][0, 90]
    soft = warp(tmp_path, ring([0, -60], blend="feather", feather_deg=10), **flat_frames(40, 240))["out"][0, 90]
    seen = (RIGHT_DEG > -45) & (RIGHT_DEG < 105)
    assert np.array_equal(hard, np.where(seen, np.where(RIGHT_DEG < 30, 40, 240), 7))
    assert np.abs(soft - np.where(seen, np.interp(RIGHT_DEG, [25, 35], [40, 240]), 7)).max() <= 1


def test_padding_lets_cameras_that_only_touch_be_feathered(tmp_path):
    def largest_step(**keys):
        tensor = warp(tmp_path, ring([0, -90], blend="feather", **keys), ["cpu"], **flat_frames(40, 240))["out"]
        return np.diff(tensor[0, 90, 200:250].astype(int)).max()

    assert largest_step() == 200
    assert largest_step(padding_px=8) < 30


def test_blends_of_noise_are_the_same_on_every_backend(tmp_path):
    rig = ring([0, -60, 100], size=[90, 46], blend="feather", padding_px=3, interpolation="area", layout="yuv6")
    rig["outputs"]["rgb"] = {**rig["outputs"]["out"], "layout": "bgr_chw", "dtype": "float16"}
    tensors = warp(tmp_path, rig, **{f"c{i}": nv12(*noise_planes(64, 64, i)) for i in range(3)})
    assert len(np.unique(tensors["out"])) > 50 and len(np.unique(tensors["rgb"])) > 50


def test_a_camera_that_stops_leaves_border_value_and_is_named(tmp_path):
    frames = flat_frames(40, 240)
    tensors = warp(tmp_path, ring([0, -60]), c0=frames["c0"] * 4, c1=frames["c1"] * 2)["out"]
    assert len(tensors) == 4
    assert np.array_equal(tensors[3], np.where(tensors[0] == 240, 7, tensors[0])) and (tensors[1] == 240).any()
    lines = (tmp_path / "cpu/out.jsonl").read_text().splitlines()
    assert [json.loads(line)["missing_cameras"] for line in lines] == [[], [], ["c1"], ["c1"]]


def test_tiles_of_one_frame_equal_separate_cameras(tmp_path):
    planes = [noise_planes(64, 64, seed) for seed in range(3)]
    rig = ring([0, 70, -70], layout="nv12")
    rig["outputs"]["edge"] = {"camera": "c1", "size": [100, 100], "view": {"type": "pinhole", "focal": 20}}
    separate = warp(tmp_path, rig, ["cpu"], **{f"c{i}": nv12(*planes[i]) for i in range(3)})
    for camera, corner in zip(rig["cameras"].values(), ([0, 0], [64, 0], [0, 64]), strict=True):
        camera |= {"source": "quad", "region": [*corner, 64, 64]}
    quad = [np.block([[a, b], [c, 0 * c]]) for a, b, c in zip(*planes, strict=True)]
    tiled = warp(tmp_path, rig, quad=nv12(*quad))
    assert np.array_equal(tiled["out"], separate["out"]) and np.array_equal(tiled["edge"], separate["edge"])


def test_rendered_ground_marks_land_within_half_a_pixel(tmp_path):
    rig = RIGS / "surround.yaml"
    picture = warp(tmp_path, rig, **{side: render(tmp_path, rig, side) for side in SIDES})["ground"][0].astype(int)
    owners = maps(tmp_path, rig)["ground"].camera_index
    redness = np.clip(picture[..., 0] - picture[..., 1] - 20, 0, None)
    for x_m in (-4, 0, 4):
        for y_m in (-2.6, 2.6):
            expected = np.array([259.5 - y_m / 0.025, 259.5 - x_m / 0.025])
            near = np.linalg.norm(pixel_grid(520, 520)[..., :2] - expected, axis=2) < 20
            assert np.linalg.norm(centroid(redness * near) - expected) < 0.5, (x_m, y_m)
    assert set(np.unique(owners[redness > 60])) == {0, 1, 2, 3}


def test_the_real_surround_rig_shows_the_mat_straight(tmp_path, data):
    folder = data / "surround"
    tensor = warp(tmp_path, folder / "rig.yaml", **{side: folder / f"{side}.png" for side in SIDES})["ground"][0]
    white = cv2.morphologyEx((tensor[:800] > 190).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    mat = cv2.morphologyEx(white, cv2.MORPH_CLOSE, np.ones((25, 25), np.uint8))
    outline = max(cv2.findContours(mat, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)
    # The mat is 6 m by 10 m, and its outline fills an upright rectangle of that size.
    left, top, width, height = cv2.boundingRect(outline)
    assert (left, top, width, height) == pytest.approx((150, 150, 300, 500), abs=8)
    hull_area = cv2.contourArea(cv2.convexHull(outline))
    assert hull_area > 0.96 * width * height  # No side bulges,
    assert cv2.contourArea(outline) > 0.96 * hull_area  # and none caves in.


@pytest.mark.parametrize("view", [{"type": "resize"}, {"type": "equirect", "frame": "camera"}])
def test_a_view_tied_to_one_camera_is_refused_for_several(tmp_path, view):
    done = camwarp("check", "--config", rig_file(tmp_path, ring([0, 60], view=view)), status=2)
    assert "belongs to one camera" in done.stderr


def test_the_daemon_stitches_the_same_bytes(tmp_path, bus, spawn):
    rig = ring([0, 70], blend="feather", interpolation="area", layout="rgb_chw", dtype="float16", size=[90, 45])
    for camera, left in zip(rig["cameras"].values(), (0, 64), strict=True):
        camera |= {"source": "pair", "region": [left, 0, 64, 64]}
    frames = b"".join(nv12(*noise_planes(128, 64, seed)) for seed in range(3))
    expected = warp(tmp_path, rig, ["reference"], pair=frames)["out"]
    config = ("--config", tmp_path / "rig.yaml", "--bus", bus)
    spawn("camwarpd", *config, "--backend", "cpu")
    listener = spawn("camwarp", "listen", "--bus", bus, "--output", "out", "--frames", 3, "--out", tmp_path / "live")
    wait_until(lambda: "waiting" in listener.output(), "the listener")
    camwarp("replay", *config, "--input", f"pair={tmp_path}/pair.nv12", "--lossless")
    assert listener.wait(30) == 0
    assert np.array_equal(np.load(tmp_path / "live/out.npy"), expected)
