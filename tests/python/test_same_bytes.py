"""Python, the command and the daemon, on the same input."""

import os
import shutil
import signal

import numpy as np
import pytest

import camwarp
from tests.conftest import camwarp as command
from tests.tools.recordings import (
    PAIRED_OUTPUTS,
    PAIRED_RIG,
    copying_rig,
    encode,
    load,
    newest,
    noise,
    paired_inputs,
    through_daemon,
    write_rig,
)

WITH_FLOATS = PAIRED_RIG.replace(
    "sets:",
    """  rgb:
    camera: wide
    size: [30, 30]
    view: {type: resize, fit: letterbox}
    interpolation: area
    layout: rgb_chw
    dtype: float16
    normalize: {divisor: 255, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
sets:""",
)


def test_arrays_files_the_command_and_the_daemon_agree(tmp_path, spawn, bus):
    rig, names = write_rig(tmp_path, WITH_FLOATS), [*PAIRED_OUTPUTS, "rgb"]
    inputs = ["--config", rig, *paired_inputs(tmp_path)]
    command("warp", *inputs, "--out", tmp_path / "command")
    through_daemon(spawn, bus, rig, tmp_path / "daemon", [*inputs, "--lossless"], names)
    pipeline = camwarp.Pipeline(rig)
    processed = [pipeline.process({"road": r, "wide": w}) for r, w in zip(noise(20, 1), noise(20, 2), strict=True)]
    read = list(camwarp.read({name: tmp_path / f"{name}.nv12" for name in ("road", "wide")}, rig))

    for name in names:
        wanted = np.stack([made[name] for made in processed])
        others = [np.stack([tensor.data for tensor in read if tensor.output == name])]
        for other in others + [load(tmp_path / way, name)[0] for way in ("command", "daemon")]:
            assert (other.shape, other.dtype, other.tobytes()) == (wanted.shape, wanted.dtype, wanted.tobytes())


def test_a_video_with_a_start_and_a_count(tmp_path):
    frames = noise(12)
    video = encode(frames, tmp_path / "a=b é.mkv", "-c:v", "ffv1")
    for start in ({"start": 4}, {"start_s": 0.2}):
        tensors = list(camwarp.read(video, copying_rig(tmp_path), frames=3, **start))
        np.testing.assert_array_equal([tensor.data for tensor in tensors], frames[4:7])
        assert [(tensor.frame_id, tensor.capture_ns) for tensor in tensors] == [(i, i * 50_000_000) for i in (4, 5, 6)]


def test_a_video_named_much_like_a_routes_is_a_video(tmp_path):
    video = encode(noise(3), tmp_path / "front_camera.hevc", "-c:v", "libx265", "-x265-params", "log-level=none")
    assert len(list(camwarp.read(video, copying_rig(tmp_path)))) == 3


def test_a_real_route_with_its_calibration(tmp_path, data):
    command("warp", data / "route", "--start", 600, "--frames", 40, "--out", tmp_path)
    with camwarp.read(data / "route", start=600, frames=40) as reader:
        sets = list(reader.sets())
    assert ["no big_img" in problem for problem in reader.problems] == [True]
    assert camwarp.segments(data / "route") == [0]
    wanted, metadata = load(tmp_path, "img")
    tensors = [each["img"] for each in sets]
    np.testing.assert_array_equal([tensor.data for tensor in tensors], wanted)
    assert [tensor.frame_id for tensor in tensors] == newest(metadata, "frame_id")
    assert [tensor.calibrations["road"].id for tensor in tensors] == newest(metadata, "calibration_id")
    assert list(tensors[-1].calibrations["road"].pose.rpy_rad) == metadata[-1]["calibrations"][0]["rpy_rad"]
    assert [source.history for source in tensors[0].sources] == [-4, 0]


def test_damage_is_listed(tmp_path, data):
    route = shutil.copytree(data / "route", tmp_path / "route", copy_function=shutil.copyfile)
    (video,) = route.rglob("*qcamera.ts")
    video.write_bytes(video.read_bytes()[:60_000])
    reader = camwarp.read(route, "openpilot-tici-0.9.7", outputs=["img"])
    assert {tensor.data.dtype.name for tensor in reader} == {"float32"}
    assert any("of the 1200 frames" in problem for problem in reader.problems)


def test_frames_without_a_partner_are_counted_as_the_command_counts_them(tmp_path):
    rig = write_rig(tmp_path)
    inputs = paired_inputs(tmp_path, road=20, wide=17)
    assert "3 of 20 frames were unpaired" in command("warp", "--config", rig, *inputs, "--out", tmp_path).stderr
    files = {name: tmp_path / f"{name}.nv12" for name in ("road", "wide")}
    with camwarp.read(files, rig) as reader, pytest.warns(UserWarning, match='"road": 3 frames were unpaired'):
        assert len(list(reader.sets())) == 17
    assert reader.dropped == {"road": {"unpaired": 3}}


def test_ctrl_c_ends_a_long_save_and_leaves_no_file(tmp_path):
    (tmp_path / "road.nv12").touch()
    os.truncate(tmp_path / "road.nv12", 72 * 64 * 200_000)
    (out := tmp_path / "out").mkdir()
    reader = camwarp.read(tmp_path / "road.nv12", copying_rig(tmp_path))
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        reader.save(out)
    signal.signal(signal.SIGVTALRM, previous)
    assert list(out.iterdir()) == []


def test_bad_recordings_are_refused(tmp_path):
    rig = write_rig(tmp_path, WITH_FLOATS)
    paired_inputs(tmp_path)
    files = {name: tmp_path / f"{name}.nv12" for name in ("road", "wide")}
    for call, words in [
        (lambda: camwarp.read(tmp_path / "absent"), "no such file"),
        (lambda: camwarp.read(files["road"], rig), "road, wide: say which"),
        (lambda: camwarp.read(files["road"]), "needs a rig"),
        (lambda: camwarp.read(files), "needs a rig"),
        (lambda: camwarp.read({}, rig), "no video"),
        (lambda: camwarp.read(files, rig, outputs=["image"]), "it has img, big_img, rgb"),
        (lambda: camwarp.read(files, rig).sets(), "not of one set"),
        (lambda: camwarp.read(files, rig, frames=0), "frames is 0"),
    ]:
        with pytest.raises(camwarp.InputError, match=words):
            call()
