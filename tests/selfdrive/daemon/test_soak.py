"""Random kills under a stream of small frames: every tensor is correct, and the daemon does not grow."""

import os
import random
import re
import time
from pathlib import Path

import pytest

from tests.selfdrive.daemon.harness import end, frozen, rig_of, stop

NAMES = ["a", "b", "c"]
RIG = rig_of(*NAMES, rest="sets: {pair: {outputs: [a_copy, b_copy], tolerance_ms: 0.1}}")


def footprint(daemon):
    """Descriptors, mappings and private kibibytes."""
    proc = Path(f"/proc/{daemon.pid}")
    private = re.search(r"RssAnon:\s*(\d+)", (proc / "status").read_text())
    return len(os.listdir(proc / "fd")), len((proc / "maps").read_text().splitlines()), int(private[1])


class Soak:
    def __init__(self, world):
        self.world = world
        self.random = random.Random(1)
        self.daemon = world.daemon(RIG, "--state-dir", world.state)
        self.cameras = {name: self.start_camera(name) for name in NAMES}
        self.consumers = {name: self.start_consumer(name) for name in NAMES}
        self.checked = self.kills = 0

    def start_camera(self, name):
        padding, slots = self.random.choice([0, 0, 2, 64]), self.random.choice([2, 4, 8])
        return self.world.camera(name, "--rate", 2500, "--padding", padding, "--slots", slots)

    def start_consumer(self, name):
        return self.world.consumer(f"{name}_copy", "--sample", 25)

    def retire(self, consumer):
        assert consumer.process.poll() is None
        end(consumer.process)
        self.checked += max((tensor["count"] for tensor in consumer.tensors()), default=0)

    def kill_one(self, may_be_daemon=False):
        name, draw = self.random.choice(NAMES), self.random.random()
        self.kills += 1
        assert self.daemon.poll() is None
        if may_be_daemon and draw < 0.3:
            end(self.daemon)
            self.daemon = self.world.daemon(None, "--state-dir", self.world.state)
        elif draw < 0.7:
            assert self.cameras[name].poll() is None
            end(self.cameras[name])
            self.cameras[name] = self.start_camera(name)
        else:
            self.retire(self.consumers[name])
            self.consumers[name] = self.start_consumer(name)
        self.world.calibrate(name, self.kills, self.random.random() / 10)
        with frozen(self.random.choice([self.daemon, self.cameras[name], self.consumers[name].process])):
            time.sleep(self.random.random() / 200)
        time.sleep(self.random.random() / 10)

    def settle(self):
        for consumer in self.consumers.values():
            consumer.next(count=3)
        return footprint(self.daemon)

    def frames(self):
        return sum(camera["frames"] for camera in self.world.status()["cameras"])


@pytest.mark.parametrize(
    ("frames", "kills"),
    [(10_000, 30), pytest.param(1_000_000, 1000, marks=[pytest.mark.full, pytest.mark.timeout(3600)])],
    ids=["short", "whole"],
)
def test_soak(world, frames, kills):
    soak = Soak(world)
    while soak.kills < kills // 10 or not any(world.state.glob("*.calibration")):
        soak.kill_one()
    before = soak.settle()
    while soak.kills < kills or soak.frames() < frames:
        soak.kill_one()
    after, taken = soak.settle(), soak.frames()
    print(f"descriptors, mappings and KiB went from {before} to {after} over {taken} frames and {soak.kills} kills")
    # Rings of 2 to 8 slots come and go, and so does a connection or two.
    assert after[0] <= before[0] + 3 and after[1] <= before[1] + 40
    if "TSAN_OPTIONS" not in os.environ:  # Its own records grow.
        assert after[2] <= before[2] + 1024

    for _ in range(max(kills // 10, 8)):
        soak.kill_one(may_be_daemon=True)
    soak.settle()
    for consumer in soak.consumers.values():
        soak.retire(consumer)
    stop(soak.daemon)
    print(f"{soak.checked} tensors were checked, over {soak.kills} kills")
    assert soak.checked > frames // 10
