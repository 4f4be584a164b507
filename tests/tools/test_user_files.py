"""What `warp`, `listen` and `record` may do to the files that are already there, and who may read theirs."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest

from tests.conftest import BIN, camwarp, wait_until
from tests.tools.recordings import (
    copying_rig,
    info,
    load,
    noise,
    start_daemon,
    start_recording,
    start_saving,
    through_daemon,
    write_rig,
)

TWO_CAMERAS = "cameras:\n  front: {size: [64, 48]}\n  rear: {size: [64, 48]}\noutputs:\n" + "".join(
    f"  of_{name}: {{camera: {name}, size: [64, 48], view: {{type: resize}}, layout: nv12}}\n"
    for name in ("front", "rear")
)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def clip(path, seed, count=3):
    noise(count, seed).tofile(path)
    return path


@pytest.fixture
def warp(tmp_path):
    rig = write_rig(tmp_path, TWO_CAMERAS)

    def run(*args, status=0, **files):
        inputs = [f"{camera}={file}" for camera, file in files.items()]
        return camwarp("warp", "--config", rig, "--out", tmp_path / "out", *args, "--input", *inputs, status=status)

    return run


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_warp_replaces_an_earlier_warp_but_leaves_none_of_it_beside_its_own(tmp_path, warp):
    monday, tuesday = clip(tmp_path / "monday.nv12", 1), clip(tmp_path / "tuesday.nv12", 2)
    warp(front=monday, rear=monday)
    before = contents(tmp_path / "out")
    assert "of_rear.npy is of another recording" in warp(front=tuesday, status=2).stderr
    assert "another recording" in warp("--output", "of_front", front=tuesday, rear=tuesday, status=2).stderr
    assert "another recording" in warp("--output", "of_front", "--start", 1, front=monday, rear=monday, status=2).stderr
    assert contents(tmp_path / "out") == before
    warp(front=tuesday, rear=tuesday)
    np.testing.assert_array_equal(load(tmp_path / "out", "of_rear")[0], noise(3, 2))


def test_a_recording_is_known_by_its_bytes_and_not_by_its_name(tmp_path, warp):
    drive = clip(tmp_path / "drive.nv12", 1)
    warp("--output", "of_front", front=drive, rear=drive)
    copy = shutil.copy(drive, tmp_path / "copy.nv12")
    warp("--output", "of_rear", front=copy, rear=copy)
    assert len(contents(tmp_path / "out")) == 4
    clip(drive, 2)
    assert "another recording" in warp("--output", "of_rear", front=drive, rear=drive, status=2).stderr


@pytest.mark.parametrize("name", ["of_front.npy", "of_front.jsonl"])
def test_warp_keeps_a_file_that_is_not_its_own(tmp_path, warp, name):
    drive = clip(tmp_path / "drive.nv12", 1)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/labels.npy").write_text("not in the way")
    (tmp_path / "out" / name).write_text("mine")
    assert "in the way" in warp(front=drive, status=2).stderr
    assert contents(tmp_path / "out")[name] == b"mine"
    (tmp_path / "out" / name).unlink()
    warp(front=drive)
    assert contents(tmp_path / "out")["labels.npy"] == b"not in the way"


def test_warp_does_not_replace_its_input_under_another_name(tmp_path, warp):
    (tmp_path / "out").mkdir()
    (tmp_path / "drive.nv12").symlink_to(clip(tmp_path / "out/of_front.npy", 1))
    assert "would replace the input" in warp(front=tmp_path / "drive.nv12", status=2).stderr
    assert contents(tmp_path / "out") == {"of_front.npy": noise(3, 1).tobytes()}


def test_a_capture_is_private_and_nothing_replaces_it(tmp_path, spawn, bus, open_umask):
    rig, out, log = copying_rig(tmp_path), tmp_path / "capture", tmp_path / "log"
    frames = ["--config", rig, "--input", clip(tmp_path / "a.nv12", 1)]
    recorder = start_recording(spawn, bus, log, "--with-frames")
    through_daemon(spawn, bus, rig, out, [*frames, "--lossless"], ["copy"])
    assert recorder.wait(30) == 0
    before = contents(out)
    assert "replaces nothing" in camwarp("listen", "--bus", bus, "--output", "copy", "--out", out, status=2).stderr
    assert "is a capture" in camwarp("warp", *frames, "--out", out, status=2).stderr
    assert contents(out) == before

    # A log's tensors were published too, but can be written again.
    for _ in range(2):
        camwarp("warp", log, "--tensors", "--out", tmp_path / "seen")
    camwarp("warp", *frames, "--out", tmp_path / "public")
    for folder, mode in (("capture", 0o660), ("log", 0o660), ("seen", 0o660), ("public", 0o666)):
        assert {file.stat().st_mode & 0o777 for file in (tmp_path / folder).iterdir()} == {mode}, folder


def test_a_killed_listen_leaves_what_it_had(tmp_path, spawn, bus):
    rig, out = copying_rig(tmp_path), tmp_path / "out"
    [listener] = start_saving(spawn, bus, out, ["copy"])
    start_daemon(spawn, bus, rig)
    args = ["--config", rig, "--bus", bus, "--input", "-", "--lossless"]
    replay = spawn("camwarp", "replay", *args, stdin=subprocess.PIPE, bufsize=0)
    replay.stdin.write(noise(5).tobytes())
    wait_until(lambda: (out / "copy.jsonl").exists() and len(np.load(out / "copy.npy")) == 5, "five tensors")
    listener.kill()
    listener.wait()
    tensors, metadata = load(out, "copy")
    np.testing.assert_array_equal(tensors, noise(5))
    assert len(metadata) == 5


def test_a_killed_warp_leaves_nothing(tmp_path, spawn):
    out = tmp_path / "out"
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no nameless files")
    args = ["--config", copying_rig(tmp_path), "--input", "-", "--out", out]
    warp = spawn("camwarp", "warp", *args, stdin=subprocess.PIPE, bufsize=0)
    warp.stdin.write(noise(100).tobytes())  # More than the pipe and the reader hold, so some have been written.
    assert out.exists()
    warp.kill()
    warp.wait()
    assert contents(out) == {}


def test_on_a_full_disk_a_capped_log_keeps_its_newest_frames(tmp_path, spawn, bus):
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", tmp_path]).returncode != 0:
        pytest.skip("a small disk needs a mount namespace")
    rig, disk, log = copying_rig(tmp_path), tmp_path / "disk", tmp_path / "log"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=1m none "$1" && "$2" record --bus "$3" --out "$1" --with-frames --max-mb 100'
    args = ["-rm", "sh", "-c", script + ' && cp -r "$1" "$4"', "sh", disk, BIN / "camwarp", bus, log]
    recorder = spawn(shutil.which("unshare"), *args)
    wait_until(lambda: "waiting for" in recorder.output(), "record to start")
    frames = ["--config", rig, "--input", clip(tmp_path / "a.nv12", 1, 300), "--lossless"]
    through_daemon(spawn, bus, rig, tmp_path, frames, [])
    assert recorder.wait(30) == 0
    summary = info(log)
    assert (summary["problems"], summary["not_recorded"]) == ([], [])
    road = summary["cameras"][0]
    assert (road["last_id"], road["gaps"]) == (299, 0) and 70 < road["count"] < 120
    assert " 0 differ" in camwarp("warp", log, "--verify").stdout


def test_a_name_that_is_not_utf8_still_gives_json(tmp_path):
    log = tmp_path / os.fsdecode(b'a\xff"\n.cwlog')
    shutil.copy("tests/selfdrive/recordings/fixtures/version1.cwlog", log)
    assert json.loads(camwarp("info", log, "--json").stdout)["name"].endswith('a\ufffd"\n.cwlog')
