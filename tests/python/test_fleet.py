"""camwarp.fleet on real local Ray instances."""

import contextlib
import ipaddress
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from camwarp import FramePublisher, InputError, Subscriber, fleet
from tests.conftest import ROOT, camwarp, wait_until
from tests.selfdrive.recordings.test_routes import ROUTE, VIDEOS, route, whole  # noqa: F401
from tests.tools.recordings import copying_rig, encode, load, noise, start_daemon, start_recording

pytestmark = pytest.mark.timeout(300)
SHARDS = [f"{ROUTE}--{segment}" for segment in range(3)]
OUTPUTS = ["img", "big_img", "road_copy", "wide_copy"]


@pytest.fixture(scope="module")
def cluster():
    """The address of an instance that this process is connected to."""
    with tempfile.TemporaryDirectory(prefix="ray") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("PYTHONPATH", str(ROOT / "build/python"))
        with fleet.local_ray(2) as address:
            yield address


def descendants(pid):
    found = []
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [each for child in children.read_text().split() for each in (int(child), *descendants(child))]
    return found


def open_files(pid):
    files = set()
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                files.add(os.readlink(link))
    return files


def own_addresses(pids):
    """Of every TCP and UDP socket that these processes hold."""
    held = set().union(*map(open_files, pids))
    addresses = set()
    for table in filter(Path.exists, (Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6"))):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{fields[9]}]" in held:
                words = np.frombuffer(bytes.fromhex(fields[1].partition(":")[0]), ">u4")
                address = ipaddress.ip_address(words.astype("=u4").tobytes())
                addresses.add(getattr(address, "ipv4_mapped", None) or address)
    return addresses


def visible(out):
    return sorted(path.name for path in out.iterdir() if path.name != ".lock")


def assert_shards_are_the_commands(out, wanted):
    for name in OUTPUTS:
        shards = [load(out / shard, name) for shard in SHARDS]
        tensors, metadata = load(wanted, name)
        assert b"".join(each.tobytes() for each, _ in shards) == tensors.tobytes()
        assert [line["sources"] for _, lines in shards for line in lines] == [line["sources"] for line in metadata]


def test_a_killed_worker_changes_nothing(whole, route, tmp_path, python):  # noqa: F811
    # A pipe in place of one video holds the last segment's worker in the middle of its work.
    video, out = route / SHARDS[2] / VIDEOS["wide"], tmp_path / "out"
    video.rename(tmp_path / "video")
    os.mkfifo(video)
    pipe = os.open(video, os.O_RDWR)
    command = ["-m", "camwarp.fleet", route, "--config", whole / "rig.yaml", "--out", out, "--workers", "2"]
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        environment = os.environ | {"RAY_TMPDIR": folder}
        run = subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True, env=environment)
        try:
            held = lambda: [pid for pid in descendants(run.pid) if str(video) in open_files(pid)]  # noqa: E731
            (worker,) = wait_until(held, "a worker to open the video", 200)
            addresses = own_addresses([run.pid, *descendants(run.pid)])
            assert addresses and all(address.is_loopback for address in addresses), addresses
            assert not (out / SHARDS[2]).exists() and list((out / ".unfinished").glob(f"{SHARDS[2]}*"))
            assert "another run" in python(*command, status=2).stderr
            (tmp_path / "video").replace(video)
            os.kill(worker, signal.SIGKILL)
            progress = run.communicate(timeout=200)[1]
        finally:
            run.kill()
            os.close(pipe)

    assert run.returncode == 0 and "3/3" in progress, progress
    assert visible(out) == SHARDS
    assert_shards_are_the_commands(out, whole / "out")
    camwarp("warp", route, "--config", whole / "rig.yaml", "--segment", 2, "--out", tmp_path / "alone")
    for file in (tmp_path / "alone").iterdir():
        assert (out / SHARDS[2] / file.name).read_bytes() == file.read_bytes()


def test_a_corrupt_segment_is_reported_and_a_rerun_makes_only_what_is_missing(cluster, whole, route, tmp_path):  # noqa: F811
    rig, out = whole / "rig.yaml", tmp_path / "out"
    for video in VIDEOS.values():
        (route / SHARDS[1] / video).write_bytes(b"not video")
    report = fleet.make_shards([route, tmp_path / "absent"], out, rig)
    assert report.made == SHARDS[:1]
    assert "no such file" in report.failed.pop(str(tmp_path / "absent"))
    assert list(report.failed) == SHARDS[1:2] and "fcamera.hevc" in report.failed[SHARDS[1]]
    assert list(report.damaged) == SHARDS[2:]  # It lacks its history.
    assert json.loads((out / SHARDS[2] / "shard.json").read_text())["problems"] == report.damaged[SHARDS[2]]
    assert visible(out) == [SHARDS[0], SHARDS[2]]

    shutil.copytree(whole / "route", route, dirs_exist_ok=True)
    first = (out / SHARDS[0] / "img.npy").stat()
    assert fleet.make_shards(route, out, rig) == fleet.Report(made=SHARDS[1:], skipped=SHARDS[:1])
    assert (out / SHARDS[0] / "img.npy").stat().st_mtime_ns == first.st_mtime_ns
    assert_shards_are_the_commands(out, whole / "out")

    with pytest.raises(InputError, match="was made with rig"):
        fleet.make_shards(route, out, copying_rig(tmp_path))
    with pytest.raises(InputError, match="was made with outputs"):
        fleet.make_shards(route, out, rig, outputs=["img"])


def test_videos_on_a_cluster_by_address(cluster, tmp_path, python):
    videos = [encode(noise(4, seed), tmp_path / f"clip{seed}.mkv", "-c:v", "ffv1") for seed in range(2)]
    (tmp_path / "list").write_text("\ufeff" + "".join(f"{video}\r\n\r\n# A comment.\r\n" for video in videos))
    arguments = [f"@{tmp_path}/list", "--config", copying_rig(tmp_path), "--out", tmp_path / "out"]
    assert "2 made" in python("-m", "camwarp.fleet", *arguments, "--address", cluster).stdout
    for seed in range(2):
        np.testing.assert_array_equal(load(tmp_path / f"out/clip{seed}", "copy")[0], noise(4, seed))


@pytest.mark.parametrize(("content", "words"), [("a.mp4".encode("utf-16"), "not UTF-8"), (b"\n", "no recording")])
def test_a_bad_list_is_refused(tmp_path, monkeypatch, capsys, content, words):
    (tmp_path / "list").write_bytes(content)
    monkeypatch.setattr(sys, "argv", ["fleet", f"@{tmp_path}/list", "--out", str(tmp_path / "out")])
    assert fleet.main() == 2 and words in capsys.readouterr().err


def test_nothing_of_the_users_is_replaced(tmp_path):
    rig = copying_rig(tmp_path)
    with pytest.raises(InputError, match="would both be the shard clip"):
        fleet.make_shards(["a/clip.mp4", "b/clip.mp4"], tmp_path, rig)
    with pytest.raises(InputError, match="cannot be the name"):
        fleet.make_shards({"../clip": "clip.mp4"}, tmp_path, rig)
    (tmp_path / "clip").mkdir()
    with pytest.raises(InputError, match="in the way"):
        fleet.make_shards(["clip.mp4"], tmp_path, rig)


def test_a_changed_recording_is_made_again_and_no_folder_gets_a_second_rig(cluster, tmp_path):
    rig, out, clips = copying_rig(tmp_path), tmp_path / "out", [tmp_path / f"{name}.nv12" for name in "abc"]
    for clip in clips:
        noise(3).tofile(clip)
        os.utime(clip, (1000, 1000))
    assert fleet.make_shards(clips[:2], out, rig).made == ["a", "b"]
    noise(3, seed=1).tofile(clips[1])
    assert fleet.make_shards(clips[:2], out, rig) == fleet.Report(made=["b"], skipped=["a"])
    np.testing.assert_array_equal(load(out / "b", "copy")[0], noise(3, seed=1))
    with pytest.raises(InputError, match="out/a was made with rig"):
        fleet.make_shards(clips[2:], out, copying_rig(tmp_path, color="{range: full}"))
    assert visible(out) == ["a", "b"]


def test_a_changed_segment_is_made_again_with_those_after_it(cluster, whole, route, tmp_path):  # noqa: F811
    assert fleet.make_shards(route, tmp_path / "out", whole / "rig.yaml").made == SHARDS
    os.utime(route / SHARDS[1] / VIDEOS["wide"], (1000, 1000))
    assert fleet.make_shards(route, tmp_path / "out", whole / "rig.yaml") == fleet.Report(SHARDS[1:], SHARDS[:1])


def test_logs_that_bring_different_rigs_are_refused(tmp_path, spawn, bus):
    for name, size in ("a", (64, 48)), ("b", (32, 24)):
        daemon = start_daemon(spawn, bus, copying_rig(tmp_path, size=size))
        recorder = start_recording(spawn, bus, tmp_path / name)
        with (
            Subscriber("copy", bus, timeout_s=30) as tensors,
            FramePublisher("road", size, bus, lossless=True) as camera,
        ):
            camera.publish(noise(1, size=size)[0])
            tensors.receive()
        wait_until(lambda: "recording" in recorder.output(), "the recorder")  # noqa: B023
        for process in recorder, daemon:
            process.terminate()
            process.wait(30)
    with pytest.raises(InputError, match="do not bring the same rig"):
        fleet.make_shards([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
