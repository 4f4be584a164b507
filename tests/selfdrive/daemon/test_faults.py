"""Cameras, the daemon and consumers start, die, freeze and misbehave. Every tensor of an X_copy output is checked."""

import itertools
import resource
import signal
import subprocess
import time

import pytest

from tests.conftest import wait_until
from tests.selfdrive.daemon.harness import CAMERA, MAX_AGE_MS, copy_of, end, frozen, now_ns, rig_of, stop
from tests.selfdrive.daemon.schema_peers import Reader


@pytest.mark.parametrize("order", list(itertools.permutations(["camera", "daemon", "consumer"])), ids="-".join)
def test_start_in_any_order(world, order):
    start = {
        "camera": lambda: (world.camera("a"), wait_until((world.bus / "frame.a.sock").exists)),
        "daemon": lambda: world.daemon(rig_of("a")),
        "consumer": lambda: world.consumer("a_copy"),
    }
    started = {name: start[name]() for name in order}
    started["consumer"].next(lambda tensor: len(tensor["sources"]) == 2, count=3)
    stop(started["daemon"])
    assert sorted(path.name for path in world.bus.glob("*.sock")) == ["frame.a.sock"]


def test_a_producer_that_laps_the_ring_never_yields_a_torn_tensor(world):
    world.daemon(rig_of("a").replace("[64, 32]", "[640, 480]"), backend="reference")
    consumer = world.consumer("a_copy")
    camera = world.camera("a", "--width", 640, "--height", 480, "--slots", 2, "--rate", 0)

    def stumble():
        time.sleep(0.02)
        # A pause lets a frame through, however slow a sanitizer makes the warp. It may have none to give.
        with frozen(camera):
            before, deadline = len(consumer.tensors()), time.monotonic() + 2
            wait_until(lambda: len(consumer.tensors()) > before or time.monotonic() > deadline)
        return len(consumer.tensors()) >= 20

    wait_until(stumble, "whole tensors", 90)
    world.status(lambda status: status["a"]["drops"]["torn"] >= 20 and "overwritten" in status["a"]["problem"])
    consumer.tensors()


def test_a_camera_restarts_with_ids_from_0_another_stride_and_another_size(world):
    world.daemon(rig_of("a", "b", "absent"))
    consumer, healthy = world.consumer("a_copy"), world.consumer("b_copy")
    world.camera("b")
    first_ids = []
    for padding in (0, 0, 64, 6, 0):
        camera = world.camera("a", "--padding", padding, "--rate", 20)
        seen = {tensor["newest"]["stream"] for tensor in consumer.tensors()[:-1]} if first_ids else set()
        new = consumer.next(lambda tensor, seen=seen: tensor["newest"]["stream"] not in seen, count=2)
        first = next(t for t in consumer.tensors() if t["newest"]["stream"] == new[-1]["newest"]["stream"])
        first_ids.append(first["newest"]["id"])
        end(camera)
    # The best of them, since a loaded machine can be late for any one.
    assert min(first_ids[1:]) <= 1 and min(first_ids[2:]) <= 1, first_ids

    camera = world.camera("a", "--width", 32)
    status = world.status(lambda status: "32x32 but the rig says 64x32" in status["a"]["problem"])
    assert status["a"]["restarts"] == 5 and status["a"]["drops"]["wrong_size"] > 0
    assert 'nobody publishes "absent"' in status["absent"]["problem"]
    assert '"absent" is waiting' in status["absent_copy"]["problem"]
    end(camera)
    world.camera("a")
    consumer.next(count=3)
    assert len({tensor["newest"]["stream"] for tensor in healthy.tensors()}) == 1
    world.status(lambda status: not any(status[name]["problem"] for name in ("a", "a_copy", "b", "b_copy")))


def test_repeated_ids_and_time_that_steps_back(world):
    faults = ["same_id", "twice", "time_back", "incomplete"]
    world.daemon(rig_of(*faults))
    consumers = [world.consumer(f"{fault}_copy") for fault in faults]
    for fault in faults:
        world.camera(fault, "--fault", fault)
    for consumer in consumers[:3]:
        consumer.next(count=25)
    times = [tensor["newest"]["capture_ns"] for tensor in consumers[1].tensors()]
    assert len(set(times)) == len(times)
    status = world.status(lambda s: s["twice"]["drops"]["repeated"] > 0 and s["time_back"]["restarts"] > 0)
    assert status["same_id"]["restarts"] == 0 and "incomplete" in status["incomplete"]["problem"]
    assert consumers[3].tensors() == []


def test_frozen_processes_resume_on_fresh_frames(world):
    daemon = world.daemon(rig_of("a", "b"))
    camera, _ = world.camera("a"), world.camera("b", "--rate", 1000)
    consumer, sleeper = world.consumer("a_copy"), world.consumer("b_copy")
    consumer.next()
    sleeper.next()

    with frozen(sleeper.process), frozen(camera):
        status = world.status(lambda status: status["a"]["state"] == "stalled" and not status["b_copy"]["problem"])
        assert '"a" is stalled' in status["a_copy"]["problem"]
        seen = len(sleeper.tensors())
        thawed_ns = now_ns()
    sleeper.next(count=3)
    # The first may have been in its hands already.
    assert all(t["newest"]["capture_ns"] > thawed_ns - MAX_AGE_MS * 1e6 for t in sleeper.tensors()[seen + 1 :])

    consumer.next()
    with frozen(daemon):
        time.sleep(0.1)
        # Its last frames wait in the daemon's queue, and grow old. Were it killed, they might never be read.
        camera.send_signal(signal.SIGSTOP)
        stopped_ns = now_ns()
        time.sleep(1.2 * MAX_AGE_MS / 1000)
        seen = len(consumer.tensors())
    world.status(lambda status: status["a"]["drops"]["stale"] > 0)
    assert all(t["newest"]["capture_ns"] < stopped_ns - 0.1e9 for t in consumer.tensors()[seen:])
    sleeper.next(count=3)


def test_a_killed_daemon_restarts_over_its_stale_sockets(world):
    daemon = world.daemon(rig_of("a"))
    world.camera("a")
    consumer = world.consumer("a_copy")
    run = consumer.next()[0]["run"]
    end(daemon)
    assert (world.bus / "status.sock").exists()
    world.daemon()
    consumer.next(lambda tensor: tensor["run"] != run, count=3)


def test_a_second_daemon_or_publisher_is_refused_and_disturbs_nothing(world):
    world.daemon(rig_of("a"))
    world.camera("a")
    consumer = world.consumer("a_copy")
    consumer.next()
    for second in (world.daemon(wait=False), world.camera("a")):
        assert second.wait(30) == 2 and "already" in second.output()
    consumer.next(count=3)
    assert len({(tensor["run"], tensor["newest"]["stream"]) for tensor in consumer.tensors()}) == 1


def test_a_set_needs_all_its_cameras_and_a_stitched_output_does_not(world):
    lens = "lens: {model: pinhole, focal: 32}"
    world.daemon(
        f"cameras:\n  a: {{{CAMERA}, {lens}}}\n  b: {{{CAMERA}, {lens}, pose: {{rpy_deg: [0, 0, 60]}}}}\n"
        f"outputs:\n  a_copy: {copy_of('a')}\n  b_copy: {copy_of('b')}\n"
        "  wide: {cameras: [a, b], size: [64, 8], view: {type: cylinder, focal: 20}}\n"
        "sets: {pair: {outputs: [a_copy, b_copy], tolerance_ms: 2}}\n"
    )
    left, right, wide = map(world.consumer, ("a_copy", "b_copy", "wide"))
    world.camera("a")
    second = world.camera("b")
    left.next(count=20)
    times = [{t["set"]: t["newest"]["capture_ns"] for t in consumer.tensors()} for consumer in (left, right)]
    shared = times[0].keys() & times[1].keys()
    assert shared and all(times[0][number] == times[1][number] for number in shared)

    end(second)
    wide.next(lambda tensor: tensor["missing"] == ["b"], count=5)
    status = world.status(lambda status: '"b" is gone' in status["a_copy"]["problem"] and status["wide"]["problem"])
    assert status["a"]["drops"]["unpaired"] > 0
    world.camera("b")
    wide.next(lambda tensor: not tensor["missing"], count=5)
    left.next(count=5)


def test_lossless_waits_for_a_consumer_and_loses_nothing(world):
    daemon = world.daemon(rig_of("a", "b", rest="sets: {pair: {outputs: [a_copy, b_copy]}}"))
    consumer = world.consumer("b_copy", "--every")
    with frozen(consumer.process):
        with frozen(daemon):
            cameras = [world.camera(name, "--lossless", "--frames", 500) for name in "ab"]
            wait_until(lambda: all((world.bus / f"frame.{name}.sock").exists() for name in "ab"))
        world.status(lambda status: status["b"]["frames"] > 0)
        assert all(camera.poll() is None for camera in cameras)
    assert [process.wait(60) for process in (*cameras, consumer.process)] == [0, 0, 0]
    assert [tensor["newest"]["id"] for tensor in consumer.tensors()] == list(range(500))


def test_an_overlong_bus_path_is_refused(world):
    world.bus /= "x" * 100
    daemon = world.daemon(rig_of("a"), wait=False)
    assert daemon.wait(30) == 2 and "--bus" in daemon.output()


def outputs_of(count, size):
    outputs = "".join(f"  o{i}: {{camera: a, size: {size}, view: {{type: resize}}}}\n" for i in range(count))
    return f"cameras: {{a: {{{CAMERA}}}}}\noutputs:\n{outputs}"


@pytest.mark.parametrize(
    ("rig", "limit"),
    [
        (outputs_of(1, [33000, 2]), "16384"),
        (outputs_of(65, [8, 8]), "64"),
        (rig_of(*(f"c{i}" for i in range(33))), "32"),
        (outputs_of(1, [16384, 16384]), "memory_budget_mb"),
        (outputs_of(64, [2048, 2048]), "memory_budget_mb"),
        (rig_of("a").replace("[-1, 0]", "[-1000000000, 0]"), "25"),
    ],
    ids=["side", "outputs", "cameras", "one_huge", "many_large", "history"],
)
def test_limits_are_refused_quickly_under_a_memory_cap(world, rig, limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (128 << 20, 128 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    daemon = world.daemon(rig, wait=False, preexec_fn=cap)
    assert daemon.wait(30) == 2 and limit in daemon.output().rpartition("rig.yaml")[2]


def test_one_long_hang_does_not_excuse_the_next(world):
    world.daemon(rig_of("a"))
    args = ["--config", world.rig, "--bus", world.bus, "--input", "a=-"]
    camera = world.spawn("camwarp", "replay", *args, stdin=subprocess.PIPE, bufsize=0)

    def publish():
        camera.stdin.write(bytes(64 * 48))
        time.sleep(0.05)

    world.status(lambda status: status["a"]["frames"] > 3, meanwhile=publish)
    frames = world.status(lambda status: status["a"]["ageNs"] > 3e9)["a"]["frames"]
    publish()  # The first frame after a stall may be an old one, and is skipped.
    publish()
    status = world.status(lambda status: status["a"]["frames"] > frames and status["a"]["problem"])
    assert status["a"]["ageNs"] < 6e9


def test_a_forked_child_holds_none_of_its_dead_parents_claims(world):
    world.daemon(rig_of("a"))
    consumer = world.consumer("a_copy")
    parent = world.spawn("pattern_camera", "--bus", world.bus, "--name", "a", "--fault", "fork", stdin=subprocess.PIPE)
    with parent.stdin:
        stream = consumer.next(lambda tensor: tensor["newest"]["id"] > 10)[0]["newest"]["stream"]
        assert world.camera("a").wait(30) == 2  # The child has not given up the parent's claim either.
        end(parent)
        world.camera("a")
        consumer.next(lambda tensor: tensor["newest"]["stream"] != stream)
        parent.stdin.write(b"x")
        parent.stdin.flush()  # This would fail, were the child not alive.


def test_out_of_descriptors_it_turns_newcomers_away_and_serves_the_rest(world):
    daemon = world.daemon(rig_of("a"), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96)))
    consumer, camera = world.consumer("a_copy"), world.camera("a")
    stream = consumer.next()[0]["newest"]["stream"]
    crowd = [Reader(world, "a_copy") for _ in range(80)]
    assert world.status(lambda status: "short of file descriptors" in status["notes"])["rejected"]["connections"] > 0
    end(camera)
    world.camera("a")
    consumer.next(lambda tensor: tensor["newest"]["stream"] != stream, count=3)
    for reader in crowd:
        reader.socket.close()
    world.consumer("a_copy").next()
    stop(daemon)
