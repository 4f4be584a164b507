"""Calibration while running, across reloads and across runs."""

import math
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest

from tests.conftest import camwarp, wait_until
from tests.selfdrive.daemon.harness import CAMERA, copy_of, end, now_ns, posed_rig, rig_of, stop, threads_of

PITCH_DEG = 8
PITCH = math.radians(PITCH_DEG)


def start(world, rig=None, **options):
    return world.daemon(rig, "--state-dir", world.state, **options)


def tensor_of_new_run(consumer):
    runs = {tensor["run"] for tensor in consumer.tensors()}
    return lambda: wait_until(lambda: next((t for t in consumer.tensors() if t["run"] not in runs), None), "a new run")


def test_each_tensor_names_the_one_calibration_that_made_it_even_in_a_flood(world):
    daemon = world.daemon(posed_rig())
    world.camera("a", "--still", "--rate", 500)
    consumer = world.consumer("view")
    assert consumer.next()[0]["calibration"] == 0
    sent = 0

    def flood():
        nonlocal sent
        for _ in range(501):
            sent += 1
            world.calibrate("a", sent, PITCH * (sent % 3))
        return len({tensor["calibration"] for tensor in consumer.tensors()}) > 20 and sent > 10_000

    wait_until(flood, "many calibrations to take over", 90)
    for _ in range(3):
        sent += 1
        world.calibrate("a", sent, PITCH * (sent % 3))
        consumer.next(lambda tensor, sent=sent: tensor["calibration"] == sent)
    pictures = {(tensor["calibration"] % 3, tensor["hash"]) for tensor in consumer.tensors()}
    assert len(pictures) == len(dict(pictures)) == len({picture for _, picture in pictures}) == 3

    first = tensor_of_new_run(consumer)
    world.reload(daemon, posed_rig(PITCH_DEG))
    assert (first()["calibration"], first()["hash"]) == (0, dict(pictures)[1])


def test_it_survives_a_kill_and_a_reload_and_is_set_aside_when_the_camera_changes(world):
    daemon = start(world, posed_rig())
    world.camera("a", "--still")
    consumer = world.consumer("view")
    world.calibrate("a", 41, PITCH)
    calibrated = consumer.next(lambda tensor: tensor["calibration"] == 41)[0]
    wait_until((world.state / "a.calibration").exists, "the saved file")
    end(daemon)

    first = tensor_of_new_run(consumer)
    daemon = start(world)
    assert (first()["calibration"], first()["hash"]) == (41, calibrated["hash"])
    assert world.status()["a"]["calibrationState"] == "saved"

    world.calibrate("a", 42, PITCH / 2)
    consumer.next(lambda tensor: tensor["calibration"] == 42)
    first = tensor_of_new_run(consumer)
    world.reload(daemon, posed_rig(focal=50))
    assert first()["calibration"] == 42
    stop(daemon)
    assert "id 42\n" in (world.state / "a.calibration").read_text()

    first = tensor_of_new_run(consumer)
    start(world, posed_rig(pitch_deg=1))
    assert first()["calibration"] == 0
    assert "set aside" in world.status()["notes"]


def test_one_left_on_the_bus_holds_from_the_first_tensor_unless_it_was_set_aside(world):
    world.camera("a", "--still")
    consumer = world.consumer("view")
    (world.bus / "calibration.a.state").write_bytes(world.calibration_message("a", 41, PITCH))
    daemon = start(world, posed_rig())
    assert consumer.next() and consumer.tensors()[0]["calibration"] == 41
    first = tensor_of_new_run(consumer)
    world.reload(daemon, posed_rig(pitch_deg=1))
    assert first()["calibration"] == 0 and consumer.next(count=5)[-1]["calibration"] == 0
    stop(daemon)
    start(world)
    assert consumer.next(count=5)[-1]["calibration"] == 0


def test_a_refused_one_does_not_come_back_at_a_reload(world):
    daemon = world.daemon(posed_rig())
    world.camera("a", "--still")
    consumer = world.consumer("view")
    world.calibrate("a", 41, PITCH)
    consumer.next(lambda tensor: tensor["calibration"] == 41)
    world.calibrate("a", 42, 1e308)  # Finite, but not in degrees.
    world.status(lambda status: status["rejected"]["calibrations"] == 1)
    first = tensor_of_new_run(consumer)
    world.reload(daemon, posed_rig(focal=50))
    assert first()["calibration"] == 41


def test_a_reload_does_not_go_back_to_an_older_one_that_was_left_on_the_bus(world):
    daemon = world.daemon(posed_rig())
    world.camera("a", "--still")
    consumer = world.consumer("view")
    camwarp("calibrate", "--bus", world.bus, "--camera", "a", "--rpy-deg", "0,1,0")
    consumer.next(lambda tensor: tensor["calibration"] != 0)
    world.calibrate("a", 41, PITCH)  # This sender leaves no file.
    consumer.next(lambda tensor: tensor["calibration"] == 41)
    world.reload(daemon, posed_rig(focal=50))
    assert {tensor["calibration"] for tensor in consumer.next(count=30)} == {41}


def slow_rig():
    """Quick to warp, and slow to plan."""
    camera = f"{CAMERA}, lens: {{model: fisheye, focal: 25, coefficients: [0.01, 0, 0, 0]}}"
    names = "abcdefgh"
    cameras = "".join(f"  {name}: {{{camera}, pose: {{rpy_deg: [0, 0, {45 * i}]}}}}\n" for i, name in enumerate(names))
    sphere = f"{{cameras: {list(names)}, size: [1024, 512], view: {{type: equirect}}, layout: y}}"
    return f"cameras:\n{cameras}outputs:\n  sphere: {sphere}\n  a_copy: {copy_of('a')}\n"


def test_a_slow_plan_holds_up_neither_frames_nor_a_reload(world):
    daemon = world.daemon(slow_rig())
    world.camera("a")
    sphere, copy = world.consumer("sphere"), world.consumer("a_copy")
    sphere.next()
    world.calibrate("a", 41, PITCH)
    copy.next(lambda tensor: tensor["calibration"] == 41)
    sphere.next(lambda tensor: tensor["calibration"] == 41)
    world.calibrate("a", 42, 0)
    sent_ns = now_ns()
    sphere.next(lambda tensor: tensor["calibration"] == 42)
    assert sum(t["calibration"] == 41 and t["newest"]["capture_ns"] > sent_ns for t in sphere.tensors()) >= 3

    (builder,) = (task for task in threads_of(daemon) if (task / "comm").read_text() == "plan builder\n")
    os.setpriority(os.PRIO_PROCESS, int(builder.name), 12)
    world.calibrate("a", 43, PITCH)
    wait_until(lambda: ") R " in (builder / "stat").read_text(), "the build to begin")
    first = tensor_of_new_run(copy)
    world.reload(daemon, rig_of("a"))
    first()
    assert builder.exists()  # It is still at work for the old rig.
    wait_until(lambda: not builder.exists(), "the old rig to be freed", 90)
    stop(daemon)


GOOD = "camwarp-calibration 1\nfingerprint 1\nid 5\nrpy_rad 0 0.125 0\nend\n"


@pytest.mark.parametrize(
    "text",
    ["", GOOD[:-9], GOOD.replace("0.125", "nan"), GOOD.replace("1", "2", 1)],
    ids=["empty", "cut", "nan", "later"],
)
def test_an_unreadable_saved_file_is_kept_and_reported(world, text):
    world.state.mkdir()
    (world.state / "a.calibration").write_text(text)
    start(world, posed_rig())
    status = world.status()
    assert status["a"]["calibrationState"] == "rig" and "a.calibration.unreadable" in status["notes"]
    assert (world.state / "a.calibration.unreadable").read_text() == text


def test_a_pose_is_not_carried_into_a_rig_that_it_would_blind(world):
    daemon = start(world, posed_rig(focal=10))
    world.calibrate("a", 41, math.radians(55))
    world.status(lambda status: status["a"]["calibrationState"] == "live")
    world.rig.write_text(posed_rig(focal=200))
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: "--reset" in daemon.output(), "the refusal")
    assert "reloaded " not in daemon.output()
    stop(daemon)
    saved = (world.state / "a.calibration").read_text()

    start(world)
    status = world.status()
    assert status["a"]["calibrationState"] == "rig" and "no picture" in status["notes"]
    assert (world.state / "a.calibration").read_text() == saved


def test_a_disk_that_takes_no_more_costs_no_tensor_and_no_saved_file(world):
    daemon = start(world, posed_rig())
    world.camera("a", "--still")
    consumer = world.consumer("view")
    world.calibrate("a", 41, PITCH)
    consumer.next(lambda tensor: tensor["calibration"] == 41)
    stop(daemon)
    saved = (world.state / "a.calibration").read_text()

    daemon = start(world)
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (30, 30))  # Every write is cut short, the log's too.
    world.calibrate("a", 42, PITCH / 2)
    world.status(lambda status: "not saved" in status["notes"])
    assert consumer.next()[0]["calibration"] == 42
    stop(daemon)
    assert {path.name: path.read_text() for path in world.state.iterdir()} == {"a.calibration": saved}


def test_a_file_saved_by_release_0_1_holds_until_a_reset(world):
    fixture = Path(__file__).parent / "fixtures/release-0.1"
    shutil.copytree(fixture, world.state)
    daemon = start(world, (fixture / "rig.yaml").read_text())
    camera = world.status()["a"]
    assert camera["calibrationState"] == "saved"
    assert list(camera["calibration"]["rpyRad"].values()) == pytest.approx([math.radians(d) for d in (0.5, 3, -2)])
    assert camera["calibration"]["positionM"] == {"x": 1.5, "y": 0, "z": 1.25}

    camwarp("calibrate", "--bus", world.bus, "--camera", "a", "--reset")
    world.status(lambda status: status["a"]["calibrationState"] == "rig")
    stop(daemon)
    assert not (world.state / "a.calibration").exists()


def test_one_on_the_bus_stays_tied_to_its_camera_through_a_crash(world):
    daemon = world.daemon(posed_rig())
    camwarp("calibrate", "--bus", world.bus, "--camera", "a", "--rpy-deg", "0,4,0")
    end(daemon)
    daemon = world.daemon(posed_rig(pitch_deg=1))
    status = world.status()
    assert status["a"]["calibrationState"] == "rig" and "set aside" in status["notes"]
    end(daemon)
    world.daemon(posed_rig())
    assert world.status()["a"]["calibration"]["rpyRad"]["y"] == pytest.approx(math.radians(4))
