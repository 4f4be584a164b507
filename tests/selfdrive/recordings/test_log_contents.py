"""What travels in a log besides pictures of NV12 frames: other formats, stacks, side tensors and a model's config."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import camwarp, wait_until
from tests.tools.recordings import (
    HEIGHT,
    PAIRED_OUTPUTS,
    WIDTH,
    assert_same_tensors,
    info,
    load,
    newest,
    paired_inputs,
    start_daemon,
    start_recording,
    start_saving,
    through_daemon,
    write_rig,
)

# Bytes a pixel, the output that shows such a frame unchanged, and where that lies among the bytes of its pixels.
FORMATS = {
    "nv12": (1.5, "luma", 0),
    "nv21": (1.5, "luma", 0),
    "i420": (1.5, "luma", 0),
    "uyvy": (2, "luma", 1),
    "yuyv": (2, "luma", 0),
    "rgb": (3, "color", [0, 1, 2]),
    "bgr": (3, "color", [2, 1, 0]),
    "rgba": (4, "color", [0, 1, 2]),
    "bgra": (4, "color", [2, 1, 0]),
    "mono": (1, "luma", 0),
}
COPIES = """
cameras:
  road: {size: [64, 48], format: FORMAT, max_age_ms: 5000}
outputs:
  luma: {camera: road, size: [64, 48], view: {type: resize}, layout: y}
  color: {camera: road, size: [64, 48], view: {type: resize}, layout: rgb_hwc}
"""

WITH_SIDES = """
cameras:
  road: {size: [64, 48], lens: {model: pinhole, focal: 60}, pose: {position_m: [1.5, 0, 1.25]}, max_age_ms: 5000}
  wide: {size: [64, 48], lens: {model: pinhole, focal: 30}, max_age_ms: 5000}
outputs:
  img: {camera: road, size: [32, 16], view: {type: pinhole, focal: 40}, side: {vehicle_from_camera: img_pose}}
  big_img: {camera: wide, size: [32, 16], view: {type: pinhole, focal: 20}}
sets:
  both: {outputs: [img, big_img], stack: imgs, on_missing: blank, side: {intrinsics: imgs_k, present: mask}}
"""
WITH_SIDES_TENSORS = ["img", "big_img", "imgs", "img_pose", "imgs_k", "mask"]


def test_a_camera_that_comes_back_in_each_format_is_logged_and_replayed_in_it(tmp_path, spawn, bus):
    rig, log = write_rig(tmp_path, COPIES.replace("FORMAT", "nv12")), tmp_path / "log"
    recorder = start_recording(spawn, bus, log, "--with-frames")
    start_daemon(spawn, bus, rig)
    shown = []
    for seed, (name, (pixel_bytes, output, place)) in enumerate(FORMATS.items()):
        frames = np.random.default_rng(seed).integers(0, 256, (2, int(WIDTH * HEIGHT * pixel_bytes)), np.uint8)
        frames.tofile(tmp_path / f"clip.{name}")
        pixels = frames[:, : WIDTH * HEIGHT * int(pixel_bytes)].reshape(2, HEIGHT, WIDTH, -1)
        shown += [(output, picture) for picture in pixels[..., place]]
        (tmp_path / "camera.yaml").write_text(COPIES.replace("FORMAT", name))
        camwarp("replay", "--config", tmp_path / "camera.yaml", "--input", tmp_path / f"clip.{name}", "--bus", bus)
    wait_until(lambda: info(log)["cameras"][0]["count"] == len(shown), "the frames")
    recorder.terminate()
    assert recorder.wait(30) == 0

    assert re.findall(r"64x48 (\w+)", info(log)["cameras"][0]["form"]) == list(FORMATS)
    assert camwarp("warp", log, "--verify").stdout.count(" 0 differ, 0 lack") == 2
    camwarp("warp", log, "--out", tmp_path / "again")
    for index, (output, picture) in enumerate(shown):
        np.testing.assert_array_equal(load(tmp_path / "again", output)[0][index], picture)
    through_daemon(spawn, bus.with_name("other"), rig, tmp_path / "replayed", [log, "--lossless"], ["luma", "color"])
    assert_same_tensors(tmp_path / "replayed", tmp_path / "again", ["luma", "color"])


def test_stacks_and_side_tensors_are_saved_logged_replayed_and_verified(tmp_path, spawn, bus):
    rig, log, names = write_rig(tmp_path, WITH_SIDES), tmp_path / "log", WITH_SIDES_TENSORS
    frames = ["--config", rig, *paired_inputs(tmp_path, road=6, wide=4)]
    camwarp("warp", *frames, "--out", tmp_path / "offline")
    made = {name: load(tmp_path / "offline", name)[0] for name in names}
    np.testing.assert_array_equal(made["imgs"], np.stack([made["img"], made["big_img"]], axis=1))
    assert made["mask"].tolist() == [[1, 1]] * 4 + [[1, 0]] * 2
    assert made["imgs_k"][:, :, 0, 0].tolist() == [[40, 20]] * 6
    assert made["img_pose"][:, :3, 3].tolist() == [[1.5, 0, 1.25]] * 6

    recorder = start_recording(spawn, bus, log, "--with-frames")
    through_daemon(spawn, bus, rig, tmp_path / "live", [*frames, "--lossless"], names)
    assert recorder.wait(30) == 0
    assert {(output["count"], output["restarts"]) for output in info(log)["outputs"]} == {(6, 0)}
    assert "verified 36 tensors" in camwarp("warp", log, "--verify", "--out", tmp_path / "verified").stdout
    camwarp("warp", log, "--out", tmp_path / "again")
    listeners = start_saving(spawn, bus, tmp_path / "replayed", names)
    camwarp("replay", log, "--tensors", "--bus", bus, "--lossless")
    assert [listener.wait(30) for listener in listeners] == [0] * len(names)
    for folder in ("live", "verified", "again", "replayed"):
        for name in names:
            np.testing.assert_array_equal(load(tmp_path / folder, name)[0], made[name], f"{folder}/{name}")

    camwarp("warp", log, "--output", "imgs", "mask", "--out", tmp_path / "some")
    assert sorted(file.stem for file in (tmp_path / "some").glob("*.npy")) == ["imgs", "mask"]


def test_a_models_config_travels_in_the_log(tmp_path, spawn, bus):
    config = {"image_processor_type": "ViTImageProcessor", "size": {"height": 20, "width": 24}, "resample": 3}
    text = json.dumps(config | {"image_mean": [0.25] * 3, "image_std": [0.5] * 3})
    (tmp_path / "preprocessor_config.json").write_text(text)
    output = "  pixel_values: {camera: road, preprocess: {file: preprocessor_config.json}}\n"
    rig, log = write_rig(tmp_path, COPIES.replace("FORMAT", "nv12").partition("  luma")[0] + output), tmp_path / "log"
    recorder = start_recording(spawn, bus, log, "--with-frames")
    frames = ["--config", rig, *paired_inputs(tmp_path, road=3)[:2], "--lossless"]
    through_daemon(spawn, bus, rig, tmp_path / "live", frames, ["pixel_values"])
    assert recorder.wait(30) == 0
    (tmp_path / "preprocessor_config.json").unlink()

    assert camwarp("info", log, "--rig-file", "preprocessor_config.json").stdout == text
    assert "verified 3 tensors" in camwarp("warp", log, "--verify").stdout
    camwarp("warp", log, "--out", tmp_path / "again")
    assert load(tmp_path / "again", "pixel_values")[0].shape == (3, 3, 20, 24)
    assert_same_tensors(tmp_path / "again", tmp_path / "live", ["pixel_values"])


def test_the_files_of_a_set_stay_in_step_where_the_log_lacks_one_of_its_tensors(tmp_path):
    whole = (Path(__file__).parent / "fixtures/version1.cwlog").read_bytes()
    log, out = tmp_path / "spoilt.cwlog", tmp_path / "out"
    zstd_frames = [found.start() for found in re.finditer(re.escape(b"\x28\xb5\x2f\xfd"), whole)]
    for start in zstd_frames[len(zstd_frames) // 2 :]:
        log.write_bytes(whole[:start] + b"\0" + whole[start + 1 :])
        if "the tensor at byte" in (said := camwarp("warp", log, "--tensors", "--out", out).stderr):
            break
    else:
        pytest.fail("no tensor was spoilt")
    assert "left out 1 tensor whose set is not whole" in said
    road, wide = (newest(load(out, name)[1], "frame_id") for name in PAIRED_OUTPUTS)
    assert road == wide and len(road) == 5

    for name in PAIRED_OUTPUTS:
        camwarp("warp", log, "--tensors", "--output", name, "--out", out)
    assert sorted(len(load(out, name)[0]) for name in PAIRED_OUTPUTS) == [5, 6]
