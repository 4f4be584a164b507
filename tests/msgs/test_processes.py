"""The bus between real processes, and against a publisher written from docs/bus.md with none of our code."""

import collections
import contextlib
import fcntl
import itertools
import json
import os
import random
import signal
import socket
import struct
import time
from pathlib import Path

import pytest
import zmq

from tests.conftest import wait_until
from tests.msgs.schema import wire


def counts(reader):
    assert reader.poll() is None, reader.output()
    lines = reader.output().split("\n")[:-1]
    return json.loads(lines[-1]) if lines else collections.defaultdict(int, error="")


def wait_for_more(reader, key="good", more=1, meanwhile=lambda: None):
    goal = counts(reader)[key] + more
    wait_until(lambda: meanwhile() or counts(reader)[key] >= goal, f"{more} more {key}")


def open_files(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


class ForeignCamera:
    """Publishes 4x4 frames of zeros as "cam", well or badly."""

    def __init__(self, bus):
        bus.mkdir(exist_ok=True)
        self.context = zmq.Context()
        self.notices = self.context.socket(zmq.PUB)
        self.notices.bind(f"ipc://{bus}/frame.cam.sock")
        self.rings = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.rings.bind(f"{bus}/frame.cam.ring")
        self.rings.listen()
        self.rings.setblocking(False)
        self.sequence = itertools.count(1)
        self.ids = itertools.count(1)
        self.fds = []
        self.new_ring()

    def new_ring(self, sizes=(4096, 4096, 4096), seals=fcntl.F_SEAL_SHRINK, answer=None, **claims):
        self.close_ring()
        self.id = next(self.ids)
        self.fds = [os.memfd_create("slot", os.MFD_ALLOW_SEALING) for _ in sizes]
        for fd, size in zip(self.fds, sizes, strict=True):
            os.ftruncate(fd, size)
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
        description = {"version": 1, "id": self.id, "slotCount": 2, "slotBytes": 4096, **claims}
        self.answer = answer or wire.Ring.new_message(**description).to_bytes()

    def close_ring(self):
        for fd in self.fds:
            os.close(fd)

    def notice(self, layout=None, **fields):
        sequence = next(self.sequence)
        os.pwrite(self.fds[0], struct.pack("<Q", sequence), 0)
        frame = {"layout": layout or {"width": 4, "height": 4}}
        return wire.Message.new_message(frame=frame, **{"streamId": self.id, "sequence": sequence, **fields}).to_bytes()

    def publish(self, **fields):
        self.notices.send(self.notice(**fields))
        with contextlib.suppress(BlockingIOError, BrokenPipeError), self.rings.accept()[0] as peer:
            socket.send_fds(peer, [self.answer], self.fds)

    def close(self):
        self.context.destroy(linger=0)
        self.rings.close()
        self.close_ring()


@pytest.fixture
def foreign(bus):
    with contextlib.closing(ForeignCamera(bus)) as camera:
        yield camera


def test_a_producer_that_laps_the_ring_never_yields_a_torn_read(bus, spawn):
    reader = spawn("bus_peer", "read", bus)
    producer = spawn("bus_peer", "publish", bus, 50, 2)
    chance = random.Random(1)

    def stop_one_for_a_moment():
        for _ in range(20):
            victim = chance.choice([reader, reader, producer])
            victim.send_signal(signal.SIGSTOP)
            time.sleep(chance.uniform(0, 0.002))
            victim.send_signal(signal.SIGCONT)
            time.sleep(chance.uniform(0, 0.002))

    # "caught" counts reads that really were torn, so the check is known to have had work to do.
    wait_for_more(reader, "caught", 5, stop_one_for_a_moment)
    wait_for_more(reader, "good", 500, stop_one_for_a_moment)
    assert counts(reader)["wrong"] == 0


def test_a_frozen_reader_resumes_on_the_newest_frame_and_holds_up_no_other(bus, spawn):
    frozen, other = spawn("bus_peer", "read", bus), spawn("bus_peer", "read", bus)
    spawn("bus_peer", "publish", bus, 1000, 64)
    wait_for_more(frozen)
    frozen.send_signal(signal.SIGSTOP)
    start = time.monotonic()
    wait_for_more(other, more=1000, meanwhile=lambda: time.sleep(max(0, start + 2 - time.monotonic())))
    frozen.send_signal(signal.SIGCONT)
    wait_for_more(frozen, more=200)
    assert counts(frozen)["dropped"] > 900
    assert counts(frozen)["most_age_ms"] < 1500


def test_killed_publishers_leave_stale_sockets_that_harm_nobody(bus, spawn):
    reader = spawn("bus_peer", "read", bus)
    most_files = []
    for restarts in range(6):
        producer = spawn("bus_peer", "publish", bus, 2000, 4)
        wait_until(lambda n=restarts: counts(reader)["good"] and counts(reader)["restarts"] == n, "the restart")
        most_files.append(open_files(reader))
        producer.kill()
        producer.wait()
        assert (bus / "frame.cam.sock").is_socket()
    assert max(most_files) <= most_files[0] + 1
    assert Path(f"/proc/{reader.pid}/maps").read_text().count("memfd:camwarp") <= 5


def test_a_second_publisher_fails_and_the_first_carries_on(bus, spawn):
    spawn("bus_peer", "publish", bus, 2000, 4)
    wait_for_more(spawn("bus_peer", "read", bus))
    second = spawn("bus_peer", "publish", bus, 2000, 4)
    assert second.wait(30) == 2
    assert 'already has a publisher for camera "cam"' in second.output()
    wait_for_more(spawn("bus_peer", "read", bus))


@pytest.mark.parametrize("kills", [10, pytest.param(1000, marks=[pytest.mark.full, pytest.mark.timeout(900)])])
def test_killed_readers_cost_the_publisher_nothing(bus, spawn, kills):
    producer = spawn("bus_peer", "publish", bus, 2000, 4)
    survivor = spawn("bus_peer", "read", bus)
    wait_for_more(survivor)
    before = open_files(producer)
    for _ in range(kills):
        reader = spawn("bus_peer", "read", bus)
        wait_until(lambda r=reader: "memfd:camwarp" in Path(f"/proc/{r.pid}/maps").read_text(), "the ring")
        reader.kill()
        reader.wait()
    wait_until(lambda: open_files(producer) <= before, "the publisher to close its connections")
    wait_for_more(survivor)


def test_rings_that_lie_or_are_unsealed_are_refused(bus, spawn, foreign):
    reader = spawn("bus_peer", "read", bus)
    wait_for_more(reader, meanwhile=foreign.publish)
    files = open_files(reader)
    for ring, cause in [
        ({"seals": 0}, "not sealed"),
        ({"sizes": (4096, 4096, 10)}, "has 10 bytes but needs 4096"),
        ({"sizes": (8, 4096, 4096)}, "control block has 8 bytes"),
        ({"slotCount": 3}, "came with 3 descriptors"),
        ({"slotCount": 2**32 - 1}, "2 to 64 slots"),
        ({"sizes": (4096,) * 100}, "cut short"),
        ({"slotBytes": 2**63}, "slots must have"),
        ({"version": 2}, "version 2"),
        ({"id": 12345}, "another ring"),
        ({"answer": b"garbage"}, "not Cap'n Proto"),
    ]:
        foreign.new_ring(**ring)
        wait_until(lambda c=cause: foreign.publish() or c in counts(reader)["error"], cause)
    assert counts(reader)["restarts"] == 0
    foreign.new_ring()
    wait_for_more(reader, "restarts", meanwhile=foreign.publish)
    wait_until(lambda: open_files(reader) <= files, "refused descriptors to be closed")


def test_bad_messages_are_counted_and_passed_over(bus, spawn, foreign):
    reader = spawn("bus_peer", "read", bus)
    wait_for_more(reader, meanwhile=foreign.publish)
    for fields, cause in [
        ({"slot": 2}, "in slot 2"),
        ({"layout": {"width": 1000, "height": 1000}}, "describes 1500000 bytes"),
        ({"layout": {"width": 2**31, "height": 2}}, "limit of 16384"),
        ({"layout": {"width": 4, "height": 4, "planes": [{"stride": 2}, {"stride": 4}]}}, "stride of 2"),
        ({"layout": {"width": 4, "height": 4, "planes": [{"stride": 2**63}, {"stride": 4}]}}, "past the limit"),
        ({"data": b"short"}, "5 bytes of data"),
        ({"sequence": 1}, "came after"),
    ]:
        wait_until(lambda f=fields, c=cause: foreign.publish(**f) or c in counts(reader)["error"], cause)

    before = counts(reader)["malformed"]
    chance = random.Random(2)
    garbage = [b"", b"\0" + foreign.notice(), foreign.notice()[:-8], bytes(64), b"\xff" * 64]
    for message in garbage + [chance.randbytes(8 * chance.randrange(1, 50)) for _ in range(50)]:
        foreign.notices.send(message)
    wait_until(lambda: counts(reader)["malformed"] >= before + 55, "every bad message to be counted")
    wait_for_more(reader, meanwhile=lambda: foreign.publish(data=bytes(24)))
    assert counts(reader)["wrong"] == 0


def test_a_reader_comes_back_after_an_oversize_message(bus, spawn, foreign):
    reader = spawn("bus_peer", "read", bus)
    wait_for_more(reader, meanwhile=foreign.publish)
    foreign.notices.send(bytes(130 << 20), copy=False)
    foreign.new_ring()
    wait_for_more(reader, "restarts", meanwhile=foreign.publish)
    peak_kib = int(Path(f"/proc/{reader.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    assert peak_kib < 100_000


def test_a_publisher_that_never_sends_its_ring_blocks_nothing(bus, spawn, foreign):
    reader = spawn("bus_peer", "read", bus)
    wait_for_more(reader, "dropped", 5, lambda: foreign.notices.send(foreign.notice()))
    wait_for_more(reader, meanwhile=foreign.publish)
