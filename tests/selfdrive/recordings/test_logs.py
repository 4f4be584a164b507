"""`camwarp record`, and what the other commands make of its logs."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import BIN, camwarp, wait_until
from tests.selfdrive.daemon import openpilot_peers
from tests.selfdrive.daemon.test_openpilot import prefix  # noqa: F401
from tests.tools.recordings import (
    PAIRED_OUTPUTS,
    PAIRED_RIG,
    assert_same_tensors,
    copying_rig,
    info,
    load,
    newest,
    noise,
    paired_inputs,
    start_daemon,
    start_recording,
    start_saving,
    through_daemon,
    write_rig,
)

VERSION_1 = Path(__file__).parent / "fixtures/version1.cwlog"


def recorded(log):
    return sum(output["count"] for output in info(log)["outputs"])


def start_live_run(tmp_path, spawn, bus, *record_args):
    rig, log = write_rig(tmp_path), tmp_path / "log"
    recorder = start_recording(spawn, bus, log, *record_args)
    daemon = start_daemon(spawn, bus, rig)
    replay = spawn("camwarp", "replay", "--config", rig, "--bus", bus, *paired_inputs(tmp_path), "--loop", "--speed", 5)
    wait_until(lambda: (log / "000000.cwlog").stat().st_size > 5000, "the first tensors")
    return log, recorder, daemon, replay


def calibrations_by_frame(metadata):
    return dict(zip(newest(metadata, "frame_id"), newest(metadata, "calibration_id"), strict=True))


def newest_pictures(folder, name, channels):
    """By the frames that each is made of."""
    tensors, metadata = load(folder, name)
    frames = [
        tuple((s["camera"], s["frame_id"], s["capture_ns"]) for s in line["sources"] if s["history"] == 0)
        for line in metadata
    ]
    return {key: tensor[-channels:].tobytes() for key, tensor in zip(frames, tensors, strict=True)}


def wait_for_more(log, count=20):
    before = recorded(log)
    wait_until(lambda: recorded(log) >= before + count, "more tensors in the log")


def test_a_live_run_with_drops_and_calibrations_verifies_on_every_backend(tmp_path, spawn, bus):
    log, recorder, daemon, replay = start_live_run(tmp_path, spawn, bus, "--with-frames")
    for pitch in (1, 3):
        for camera in ("road", "wide"):
            camwarp("calibrate", "--bus", bus, "--camera", camera, "--rpy-deg", f"0,{pitch},2")
        wait_for_more(log)
    daemon.send_signal(signal.SIGSTOP)
    frames = info(log)["cameras"][0]["count"]
    wait_until(lambda: info(log)["cameras"][0]["count"] > frames + 100, "frames that the daemon misses")
    daemon.send_signal(signal.SIGCONT)
    wait_for_more(log)
    replay.terminate()
    replay.wait(30)
    recorder.terminate()
    assert recorder.wait(30) == 0

    summary = info(log)
    assert summary["problems"] == []
    assert all(output["gaps"] > 0 for output in summary["outputs"])
    assert [calibration["count"] for calibration in summary["calibrations"]] == [2, 2]
    camwarp("warp", log, "--tensors", "--out", tmp_path / "recorded")
    metadata = load(tmp_path / "recorded", "img")[1]
    assert len(set(newest(metadata, "calibration_id"))) == 3
    for backend in ("reference", "cpu", "opencl"):
        report = camwarp("warp", log, "--verify", "--backend", backend, "--out", tmp_path / backend).stdout
        assert report.count(" 0 differ") == 2
        # On a busy machine the recorder may miss frames, and then says so.
        if not summary["not_recorded"]:
            assert_same_tensors(tmp_path / backend, tmp_path / "recorded")

    # Played again, each calibration takes over at the frame at which it did.
    camwarp("warp", log, "--out", tmp_path / "again")
    used, live = calibrations_by_frame(load(tmp_path / "again", "img")[1]), calibrations_by_frame(metadata).items()
    assert all(used.get(frame, calibration) == calibration for frame, calibration in live)
    through_daemon(spawn, bus.with_name("other"), tmp_path / "rig.yaml", tmp_path / "replayed", [log, "--lossless"])
    assert_same_tensors(tmp_path / "replayed", tmp_path / "again")


def test_a_log_verifies_across_a_reload_a_restarted_camera_and_a_missing_one(tmp_path, spawn, bus):
    log, recorder, daemon, replay = start_live_run(tmp_path, spawn, bus, "--with-frames")
    stitched = "{cameras: [road, wide], size: [32, 16], view: {type: pinhole, focal: 12}, layout: y, history: [-1, 0]}"
    rig = write_rig(
        tmp_path, PAIRED_RIG.replace("focal: 40", "focal: 45").replace("sets:", f"  both: {stitched}\nsets:")
    )
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: len(info(log)["outputs"]) == 3, "the new rig")
    wait_for_more(log)
    replay.kill()
    replay.wait()
    camwarp("calibrate", "--bus", bus, "--camera", "wide", "--rpy-deg", "0,0,20")
    spawn("camwarp", "replay", "--config", rig, "--bus", bus, *paired_inputs(tmp_path)[:2], "--loop", "--speed", 5)
    wait_until(lambda: info(log)["cameras"][0]["restarts"] > 0, "frames from the restarted camera")
    wait_for_more(log)
    recorder.terminate()
    assert recorder.wait(30) == 0

    assert camwarp("warp", log, "--verify").stdout.count(" 0 differ") == 3
    last_segment = sorted(log.iterdir())[-1]
    camwarp("warp", last_segment, "--verify", "--out", tmp_path / "out")
    assert {tuple(line["missing_cameras"]) for line in load(tmp_path / "out", "both")[1]} >= {(), ("wide",)}
    camwarp("warp", log, "--out", tmp_path / "again")
    camwarp("warp", log, "--tensors", "--out", tmp_path / "seen")
    for name, channels in (("img", 6), ("both", 1)):
        seen, again = (newest_pictures(tmp_path / out, name, channels) for out in ("seen", "again"))
        both = seen.keys() & again.keys()
        assert len(both) >= 10 and all(seen[frames] == again[frames] for frames in both)


def test_a_replay_goes_on_past_a_restart_and_not_with_the_daemons_last_pose(tmp_path, spawn, bus):
    rig, log = write_rig(tmp_path), tmp_path / "log"
    recorder = start_recording(spawn, bus, log, "--with-frames")
    start_daemon(spawn, bus, rig)
    for _ in range(2):
        camwarp("replay", "--config", rig, "--bus", bus, *paired_inputs(tmp_path, 6, 6))
    wait_until(lambda: [camera["count"] for camera in info(log)["cameras"]] == [12, 12], "the frames")
    recorder.terminate()
    assert recorder.wait(30) == 0
    camwarp("warp", log, "--out", tmp_path / "offline")
    assert newest(load(tmp_path / "offline", "img")[1], "frame_id") == 2 * list(range(6))

    other = bus.with_name("other")
    start_daemon(spawn, other, rig)
    listeners = start_saving(spawn, other, tmp_path / "replayed", PAIRED_OUTPUTS)
    wait_until((other / "calibration.sock").exists)
    camwarp("calibrate", "--bus", other, "--camera", "road", "--rpy-deg", "0,5,0")
    camwarp("replay", log, "--bus", other, "--lossless")
    assert [listener.wait(30) for listener in listeners] == [0, 0]
    assert_same_tensors(tmp_path / "replayed", tmp_path / "offline")


@pytest.mark.parametrize("flags", [[], ["--tensors"]])
def test_a_start_never_splits_a_set(tmp_path, flags):
    camwarp("warp", VERSION_1, "--tensors", "--out", tmp_path)
    road, wide = (load(tmp_path, name)[1] for name in PAIRED_OUTPUTS)
    times = [[line["publish_ns"] if flags else newest([line], "publish_ns")[0] for line in x] for x in (road, wide)]
    first_ns = min(times[0][0], times[1][0])
    for pair in list(zip(*times, strict=True))[1:-1]:
        camwarp("warp", VERSION_1, *flags, "--start", f"{(sum(pair) / 2 - first_ns) / 1e9:.9f}s", "--out", tmp_path)
        assert newest(load(tmp_path, "img")[1], "frame_id") == newest(load(tmp_path, "big_img")[1], "frame_id")


@pytest.mark.parametrize("trouble", ["full disk", "closed pipe"])
def test_listen_keeps_its_whole_tensors(tmp_path, spawn, bus, trouble):
    rig, frames = copying_rig(tmp_path), noise(40)
    frames.tofile(tmp_path / "a.nv12")
    start_daemon(spawn, bus, rig)
    command = [BIN / "camwarp", "listen", "--bus", bus, "--output", "copy", "--out", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as listener:
        assert b"waiting for" in listener.stderr.readline()
        if trouble == "full disk":
            resource.prlimit(listener.pid, resource.RLIMIT_FSIZE, (int(20.5 * frames[0].size),) * 2)
        else:
            listener.stdout.close()
        camwarp("replay", "--config", rig, "--input", tmp_path / "a.nv12", "--bus", bus, "--lossless")
        assert listener.wait(30) == (1 if trouble == "full disk" else 0)
    tensors, metadata = load(tmp_path / "out", "copy")
    np.testing.assert_array_equal(tensors, frames[: 20 if trouble == "full disk" else 40])
    assert len(metadata) == len(tensors)


def test_recorded_tensors_reach_a_consumer_without_the_daemon_or_its_files(tmp_path, spawn, bus):
    lens = "image_width: 64\nimage_height: 48\ndistortion_model: plumb_bob\n"
    lens += "camera_matrix: {rows: 3, cols: 3, data: [60, 0, 31.5, 0, 60, 23.5, 0, 0, 1]}\n"
    lens += "distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0, 0, 0, 0]}\n"
    (tmp_path / "lens.yaml").write_text(lens)
    rig, log = (
        write_rig(tmp_path, PAIRED_RIG.replace("{model: pinhole, focal: 60}", "{file: lens.yaml}")),
        tmp_path / "log",
    )
    recorder = start_recording(spawn, bus, log)
    through_daemon(spawn, bus, rig, tmp_path / "live", ["--config", rig, *paired_inputs(tmp_path), "--lossless"])
    assert recorder.wait(30) == 0
    (tmp_path / "lens.yaml").unlink()
    assert camwarp("info", log, "--rig").stdout == rig.read_text()
    assert camwarp("info", log, "--rig-file", "lens.yaml").stdout == lens

    listeners = start_saving(spawn, bus, tmp_path / "replayed", PAIRED_OUTPUTS)
    camwarp("replay", log, "--bus", bus, "--lossless")
    assert [listener.wait(30) for listener in listeners] == [0, 0]
    assert_same_tensors(tmp_path / "replayed", tmp_path / "live")
    newest_only = spawn("camwarp", "listen", "--bus", bus, "--output", "img")
    wait_until(lambda: "waiting for" in newest_only.output(), "listen to start")
    camwarp("replay", log, "--bus", bus, "--frames", 1)
    assert newest_only.wait(30) == 0 and "img: 1 tensor," in newest_only.output()
    camwarp("warp", log, "--start", 5, "--frames", 3, "--out", tmp_path / "part")
    np.testing.assert_array_equal(load(tmp_path / "part", "img")[0], load(tmp_path / "live", "img")[0][5:8])
    assert "--with-frames" in camwarp("warp", log, "--verify", status=2).stderr
    assert "already holds a log" in camwarp("record", "--bus", bus, "--out", log, status=2).stderr


def test_frames_ends_a_loop_in_which_one_camera_never_comes(tmp_path, spawn, bus):
    rig, log = write_rig(tmp_path, PAIRED_RIG.partition("sets:")[0]), tmp_path / "log"
    recorder = start_recording(spawn, bus, log, "--with-frames")
    road_only = ["--config", rig, *paired_inputs(tmp_path, road=3)[:2], "--lossless"]
    through_daemon(spawn, bus, rig, tmp_path / "live", road_only, ["img"])
    assert recorder.wait(30) == 0
    args = [log, "--lossless", "--loop", "--frames", 7]
    through_daemon(spawn, bus.with_name("other"), rig, tmp_path / "looped", args, ["img"], timeout=30)
    assert newest(load(tmp_path / "looped", "img")[1], "frame_id") == list(range(7))


def test_a_frozen_recorder_delays_nobody_and_a_killed_one_leaves_a_log(tmp_path, spawn, bus):
    log, recorder, _, _ = start_live_run(tmp_path, spawn, bus, "--with-frames")
    recorder.send_signal(signal.SIGSTOP)
    camwarp("listen", "--bus", bus, "--output", "img", "--frames", 30, "--timeout", 30)
    recorder.send_signal(signal.SIGCONT)
    wait_until(lambda: {gap["of"] for gap in info(log)["not_recorded"]} == {"frames", "tensors"}, "the marks")
    recorder.kill()
    recorder.wait()
    done = camwarp("warp", log, "--verify")
    assert "its last whole chunk ends at byte" in done.stderr
    assert "verified" in done.stdout


@pytest.mark.parametrize("limit", ["cap", "full"])
def test_little_room_on_disk(tmp_path, spawn, bus, limit):
    rig, log = copying_rig(tmp_path), tmp_path / "log"
    noise(300).tofile(tmp_path / "a.nv12")
    if limit == "cap":
        recorder = start_recording(spawn, bus, log, "--with-frames", "--max-mb", 1)
    else:
        recorder = start_recording(spawn, bus, log, "--with-frames")
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))
    through_daemon(
        spawn,
        bus,
        rig,
        tmp_path / "live",
        ["--config", rig, "--input", f"road={tmp_path}/a.nv12", "--lossless"],
        ["copy"],
    )
    assert len(load(tmp_path / "live", "copy")[0]) == 300
    assert recorder.wait(30) == (0 if limit == "cap" else 1)
    summary = info(log)
    assert summary["problems"] == []
    if limit == "cap":
        assert 700_000 < sum(file.stat().st_size for file in log.iterdir()) <= 1_000_000
        assert summary["outputs"][0]["last_id"] == 299
        camwarp("warp", sorted(log.iterdir())[2], "--out", tmp_path / "segment")
        tensors, metadata = load(tmp_path / "segment", "copy")
        np.testing.assert_array_equal(tensors, noise(300)[newest(metadata, "frame_id")])
    else:
        lost = sum(gap["count"] for gap in summary["not_recorded"] if gap["of"] == "tensors")
        assert lost > 0 and summary["outputs"][0]["count"] + lost == 300
    camwarp("warp", log, "--verify")


def test_large_frames_come_back_unchanged(tmp_path, spawn, bus):
    """These are compressed in several pieces at once."""
    size = (1344, 760)
    rig, frames = copying_rig(tmp_path, size=size), noise(3, size=size) // 16
    frames.tofile(tmp_path / "a.nv12")
    recorder = start_recording(spawn, bus, tmp_path / "log", "--with-frames")
    through_daemon(spawn, bus, rig, tmp_path, ["--config", rig, "--input", tmp_path / "a.nv12", "--lossless"], [])
    assert recorder.wait(30) == 0
    for args in ([], ["--tensors"]):
        camwarp("warp", tmp_path / "log", "--out", tmp_path / "out", *args)
        np.testing.assert_array_equal(load(tmp_path / "out", "copy")[0], frames)


def test_a_version_1_log_still_opens_and_gives_the_same_bytes(tmp_path):
    """The fixture is never made again: it stands for the logs that users have."""
    summary = info(VERSION_1)
    assert [(camera["name"], camera["count"]) for camera in summary["cameras"]] == [("road", 6), ("wide", 6)]
    assert summary["calibrations"][0]["count"] == 1
    assert "verified 12 tensors" in camwarp("warp", VERSION_1, "--verify").stdout
    camwarp("warp", VERSION_1, "--out", tmp_path / "frames")
    camwarp("warp", VERSION_1, "--tensors", "--out", tmp_path / "tensors")
    assert_same_tensors(tmp_path / "frames", tmp_path / "tensors")

    later = bytearray(VERSION_1.read_bytes())
    later[8] = 200
    (tmp_path / "later.cwlog").write_bytes(later)
    assert "version 200" in camwarp("info", tmp_path / "later.cwlog", status=2).stderr


def test_frames_from_visionipc_are_recorded_and_verify(tmp_path, spawn, bus, prefix):  # noqa: F811
    rig = PAIRED_RIG.replace("[64, 48]", "[64, 32]").replace("60}", "60}, visionipc: road")
    rig, log = write_rig(tmp_path, rig.replace("30}", "30}, visionipc: wide")), tmp_path / "log"
    recorder = start_recording(spawn, bus, log, "--with-frames")
    start_daemon(spawn, bus, rig)
    spawn(sys.executable, openpilot_peers.__file__, 128, tmp_path / "pitch")
    wait_until(lambda: (log / "000000.cwlog").stat().st_size > 5000, "the first tensors")
    wait_for_more(log)
    (tmp_path / "pitch").write_text("0.03125")
    wait_until(lambda: len(info(log)["calibrations"]) == 2, "the calibration")
    wait_for_more(log, 60)
    recorder.terminate()
    assert recorder.wait(30) == 0
    assert camwarp("warp", log, "--verify", "--out", tmp_path / "verified").stdout.count(" 0 differ") == 2
    camwarp("warp", log, "--out", tmp_path / "again")
    live, again = (load(tmp_path / out, "big_img")[1] for out in ("verified", "again"))
    assert newest(live, "calibration_id")[-1] != 0
    assert calibrations_by_frame(live).items() <= calibrations_by_frame(again).items()
