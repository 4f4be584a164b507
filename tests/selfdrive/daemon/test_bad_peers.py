"""Publishers written against the schema, with the mistakes that such code makes."""

import random
import struct

from tests.conftest import wait_until
from tests.selfdrive.daemon.harness import rig_of
from tests.selfdrive.daemon.schema_peers import FRAME_BYTES, Publisher


def test_rings_that_lie_or_are_unsealed_or_never_come(world):
    daemon = world.daemon(rig_of("short", "unsealed", "mute", "good"))
    short, unsealed, mute = (Publisher(world, name) for name in ("short", "unsealed", "mute"))
    world.camera("good")
    consumer = world.consumer("good_copy")

    def publish():
        short.serve_ring(100, sealed=True)
        unsealed.serve_ring(FRAME_BYTES, sealed=False)
        mute.notices.send(mute.notice())
        return "has 100 bytes but needs 3072" in daemon.output() and "not sealed" in daemon.output()

    wait_until(publish, "both causes in the log")
    consumer.next(count=5)
    status = world.status()
    assert "100 bytes" in status["short"]["problem"] and "not sealed" in status["unsealed"]["problem"]
    assert status["unsealed"]["drops"]["bad_ring"] > 0
    assert [status[f"{name}_copy"]["tensors"] for name in ("short", "unsealed", "mute")] == [0, 0, 0]


def test_garbage_oversize_and_misaligned_messages(world):
    daemon = world.daemon(rig_of("bad", "good"))
    bad = Publisher(world, "bad")
    world.camera("good")
    consumer = world.consumer("good_copy")
    pixels = bytes(FRAME_BYTES)
    messages = [b"", b"\0" + bad.notice(data=pixels), bad.notice(data=pixels)[:-9], bad.notice(data=pixels[:-1])]
    messages += [struct.pack("<II", 0, 0x7FFFFFFF), bad.notice({"width": 1 << 31, "height": 32}, data=pixels)]
    planes = [{"offset": 0, "stride": 64}, {"offset": (1 << 64) - 64, "stride": 64}]
    messages += [bad.notice({"width": 64, "height": 32, "planes": planes}, data=pixels)]
    messages += [random.Random(size).randbytes(size) for size in (1, 7, 8, 64, 1001, 5_000_000)]
    for message in messages:
        bad.notices.send(message)
        if len(message) < 4096:
            world.calibrations.send(message)
    world.calibrate("good", 1, float("nan"))
    world.calibrate("nobody", 2, 0.1)
    world.status(lambda s: s["bad"]["drops"]["malformed"] == len(messages) and "nobody" in s["notes"])
    world.calibrations.send(bytes(1 << 20))

    bad.notices.send(bad.notice(data=pixels))
    status = world.status(lambda status: status["bad_copy"]["tensors"] == 1)
    assert status["rejected"]["calibrations"] >= 10
    assert consumer.next()[0]["calibration"] == 0
    assert len(daemon.output().splitlines()) < 12
