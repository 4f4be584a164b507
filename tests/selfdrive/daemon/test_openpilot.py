"""Frames from VisionIPC and calibration from msgq, always under an OPENPILOT_PREFIX of the test's own."""

import os
import shutil
import signal
import struct
import sys
import time
import uuid
from pathlib import Path

import pytest

from tests.conftest import wait_until
from tests.selfdrive.daemon import openpilot_peers
from tests.selfdrive.daemon.harness import CAMERA, copy_of, end, now_ns, stop
from tests.selfdrive.daemon.openpilot_peers import OldServer, Queue, calibration_event


def rig_of(*cameras, rest="", clock="simulated"):
    """OldServer's capture times only count its frames."""
    lines = ["cameras:", *(f"  {name}: {{{CAMERA}, visionipc: {name}, clock: {clock}}}" for name in cameras)]
    lines += ["outputs:", *(f"  {name}_copy: {copy_of(name)}" for name in cameras)]
    return "\n".join(lines) + "\n" + rest


@pytest.fixture
def prefix(monkeypatch):
    name = f"camwarp-test-{uuid.uuid4().hex[:12]}"
    monkeypatch.setenv("OPENPILOT_PREFIX", name)
    folders = [Path(f"/dev/shm/{name}"), Path(f"/dev/shm/msgq_{name}")]
    for folder in folders:
        folder.mkdir()
    yield name
    for folder in folders:
        shutil.rmtree(folder)
    Path(f"/tmp/{name}_visionipc_camerad").unlink(missing_ok=True)


def test_commas_own_server_through_a_restart_with_calibration(world, prefix, tmp_path):
    def camerad(stride):
        return world.spawn(sys.executable, openpilot_peers.__file__, stride, tmp_path / "pitch")

    rig = rig_of("road", "wide", rest="sets: {driving: {outputs: [road_copy, wide_copy]}}", clock="own")
    daemon = world.daemon(rig, "--state-dir", world.state)
    road, wide = world.consumer("road_copy"), world.consumer("wide_copy")
    server = camerad(64)
    first = road.next(count=10)[0]
    assert first["calibration"] == 0

    (tmp_path / "pitch").write_text("0.03125")
    calibration = road.next(lambda tensor: tensor["calibration"] != 0)[0]["calibration"]
    wide.next(lambda tensor: tensor["calibration"] == calibration)
    assert road.tensors()[-1]["newest"]["age_ns"] > 0

    end(server)
    camerad(128)
    road.next(lambda tensor: tensor["newest"]["stream"] != first["newest"]["stream"], count=10)
    status = world.status(lambda status: status["wide"]["restarts"] == 1 and not status["wide_copy"]["problem"])
    # In both conventions a positive pitch looks down.
    assert status["wide"]["calibration"]["rpyRad"]["y"] == pytest.approx(0.03125, abs=1e-12)
    assert status["wide"]["calibrationState"] == "live"

    queues = list(Path(f"/dev/shm/msgq_{prefix}").iterdir())
    assert len(queues) == 3
    for queue in queues:  # No reader has joined, and no file has been resized.
        assert queue.stat().st_size == (1 << 20) + 624 and queue.read_bytes()[:8] == bytes(8)
    stop(daemon)
    assert (world.state / "road.calibration").exists()


def test_frames_stay_fresh_when_the_daemon_starts_after_camerad_or_is_held_up(world, prefix, tmp_path):
    world.spawn(sys.executable, openpilot_peers.__file__, 64, tmp_path / "pitch")
    queue = Path(f"/dev/shm/msgq_{prefix}/visionipc_camerad_0")
    wait_until(lambda: queue.exists() and any(queue.read_bytes()[8:16]), "camerad's first frame")
    daemon = world.daemon(rig_of("road", clock="own"))
    consumer = world.consumer("road_copy")
    consumer.next(count=10)
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(2.5)  # Well past max_age_ms.
    daemon.send_signal(signal.SIGCONT)
    resumed_ns = now_ns()
    status = world.status(lambda status: status["publishNs"] > resumed_ns + 2_000_000_000)
    assert status["road"]["drops"]["stale"] <= 4 and not status["road_copy"]["problem"]


def test_the_2025_layout_over_several_laps_of_its_queue(world, prefix):
    server = OldServer(prefix)
    calibrations = Queue(f"/dev/shm/{prefix}/liveCalibration")
    daemon = world.daemon(rig_of("road"), "--state-dir", world.state)
    consumer = world.consumer("road_copy")

    def send(burst):
        for _ in range(burst):
            server.send()
        calibrations.send(calibration_event(0.01, calibrated=False))
        return consumer.tensors()

    wait_until(lambda: len(send(1)) > 5, "tensors")
    wait_until(lambda: send(50) and server.queue.lap > 3, "laps")
    sent = server.sent
    wait_until(lambda: send(1)[-1]["newest"]["id"] > sent, "tensors after the laps")
    world.status(lambda status: status["road"]["calibrationState"] == "provisional")
    stop(daemon)
    assert not world.state.exists()


def test_a_buffer_that_may_be_being_refilled_is_not_published(world, prefix):
    """The server laps its buffers during each warp, but has not yet changed the id behind any."""
    server = OldServer(prefix, width=2048, height=2048)
    rig = rig_of("road").replace("[64, 32]", "[2048, 2048]").replace("1000", "60000")
    world.daemon(rig, backend="reference")

    def flood(status):
        for _ in range(500):
            server.announce()
            time.sleep(0.001)
        return status["road"]["drops"]["torn"] > 0

    world.status(flood)


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"record_bytes": 120}, "unknown VisionIPC layout: 480 bytes for 4 buffers"),
        ({"header": 392}, "fits no msgq layout"),
        ({"claimed_bytes": 1 << 20}, "is said to have 1048576"),
    ],
    ids=["record", "queue", "size"],
)
def test_what_is_not_understood_is_refused_by_name(world, prefix, server, cause):
    server = OldServer(prefix, **server)
    daemon = world.daemon(rig_of("road"))
    wait_until(lambda: server.send() or cause in daemon.output(), "the cause")
    status = world.status()
    assert cause in status["road"]["problem"] and status["road_copy"]["tensors"] == 0


def after_a_whole_second(world):
    """A status from when the daemon has looked at the queue many times more."""
    due_ns = now_ns() + 1_000_000_000
    return world.status(lambda status: status["publishNs"] > due_ns)


def test_a_queue_that_is_cut_or_replaced_does_no_harm(world, prefix):
    server = OldServer(prefix)
    world.daemon(rig_of("road"))
    consumer = world.consumer("road_copy")
    wait_until(lambda: server.send() or consumer.tensors(), "tensors")
    path = f"/dev/shm/{prefix}/visionipc_camerad_0"
    server.queue.memory[8:16] = struct.pack("<Q", 0xFFFFFFF0)
    frames = after_a_whole_second(world)["road"]["frames"]
    os.truncate(path, 0)
    assert after_a_whole_second(world)["road"]["frames"] == frames
    os.unlink(path)
    server.queue, sent = Queue(path), server.sent
    wait_until(lambda: server.send() or consumer.tensors()[-1]["newest"]["id"] > sent, "tensors again")
