"""What all commands have in common."""

import re
import sqlite3

import pytest

from tests.conftest import camwarp
from tests.tools.recordings import copying_rig, load, newest, noise


def test_bus_may_stand_before_the_command(bus):
    for words in (["--bus", bus, "status"], [f"--bus={bus}", "status"]):
        done = camwarp(*words, status=1)
        assert str(bus) in done.stdout + done.stderr
    assert "camwarp --bus DIR status" in camwarp("--bus", bus, status=2).stderr


def test_every_command_takes_a_bus_and_one_that_needs_none_makes_none(tmp_path, bus):
    for command in re.findall(r"^  (\w+) ", camwarp("--help").stdout, re.M):
        message = camwarp("--bus", bus, command, "--no-such-flag", status=2).stderr
        assert "--bus" not in message and str(bus) not in message, command
    camwarp("check", "--config", copying_rig(tmp_path), "--bus", bus)
    assert not bus.exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("warp log --out out --frames 0", "--frames: 0 is not 1 or more"),
        ("warp log --out out --rate nan", "--rate: nan is not from 0.001 to 1000000"),
        ("warp log --verify --tensors", "excludes"),
        ("warp log --out out --start -1s", "neither a frame's index"),
        ("warp --input a=a.mp4 b=b.mp4 --out out --track 1", "must name the camera"),
        ("replay log --speed inf", "--speed: inf is not from"),
        ("replay log --timeout 0", "--timeout: 0 is not more than 0"),
        ("record --out log --max-mb 0", "--max-mb"),
        ("listen --output img --key a.key", "--key requires --tcp"),
    ],
)
def test_a_value_that_cannot_be_meant_is_refused_by_name(tmp_path, words, cause):
    assert cause in camwarp(*words.split(), status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_leading_zero_does_not_make_a_number_octal(tmp_path):
    noise(30).tofile(tmp_path / "a.nv12")
    args = ["--config", copying_rig(tmp_path), "--input", tmp_path / "a.nv12", "--out", tmp_path]
    camwarp("warp", *args, "--start", "010", "--frames", "012")
    assert newest(load(tmp_path, "copy")[1], "frame_id") == list(range(10, 22))


@pytest.mark.parametrize(
    "name", ["ros1.bag", "drive.mcap", "renamed.mp4", "ros2/part_0.db3", "ros2", "a.mcap.zstd", "split"]
)
def test_a_bag_is_recognised_wherever_it_is_named(tmp_path, name):
    (tmp_path / "ros1.bag").write_bytes(b"#ROSBAG V2.0\n")
    (tmp_path / "split").mkdir()
    (tmp_path / "split/drive_0.bag.active").write_bytes(b"#ROSBAG V2.0\n")
    for mcap in ("drive.mcap", "renamed.mp4"):
        (tmp_path / mcap).write_bytes(b"\x89MCAP0\r\n")
    (tmp_path / "a.mcap.zstd").write_bytes(b"\x28\xb5\x2f\xfd")
    (tmp_path / "ros2").mkdir()
    database = sqlite3.connect(tmp_path / "ros2/part_0.db3")
    database.execute("create table topics (id)")
    database.close()
    as_input = ["--config", copying_rig(tmp_path), "--input", f"road={name}"]
    for words in (["info", name], ["warp", name, "--out", "out"], ["warp", *as_input, "--out", "out"]):
        assert "python -m camwarp.bags" in camwarp(*words, status=2, cwd=tmp_path).stderr
