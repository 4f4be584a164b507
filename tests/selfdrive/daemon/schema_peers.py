"""A camera and a consumer written against the schema, with nothing of our library."""

import fcntl
import os
import socket

import numpy as np
import zmq

from tests.conftest import wait_until
from tests.selfdrive.daemon.harness import SCHEMA, now_ns

FRAME_BYTES = 64 * 48


class Publisher:
    def __init__(self, world, name):
        self.lock = (world.bus / f"frame.{name}.lock").open("a")
        fcntl.lockf(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)
        self.notices = world.socket(zmq.XPUB)
        self.notices.bind(f"ipc://{world.bus}/frame.{name}.sock")
        self.rings = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self.rings.bind(f"{world.bus}/frame.{name}.ring")
        self.rings.listen()
        self.sequence = 0
        assert self.notices.poll(30_000)

    def notice(self, layout=None, capture_ns=None, end_ns=0, **fields):
        self.sequence += 1
        layout = layout or {"width": 64, "height": 32}
        frame = {"frameId": self.sequence, "captureNs": capture_ns or now_ns(), "endNs": end_ns, "layout": layout}
        return SCHEMA.Message.new_message(frame=frame, streamId=5, sequence=self.sequence, **fields).to_bytes()

    def send(self, pixels=None, **fields):
        pixels = [self.sequence % 256] * FRAME_BYTES if pixels is None else pixels
        self.notices.send(self.notice(data=bytes(pixels), **fields))

    def serve_ring(self, slot_bytes, sealed):
        """Announces a frame, and answers a request for the ring if there is one."""
        self.notices.send(self.notice())
        try:
            peer, _ = self.rings.accept()
        except BlockingIOError:
            return
        fds = [os.memfd_create("ring", os.MFD_ALLOW_SEALING) for _ in range(3)]
        for fd, size in zip(fds, (4096, slot_bytes, slot_bytes), strict=True):
            os.ftruncate(fd, size)
            if sealed:
                fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        ring = SCHEMA.Ring.new_message(version=1, id=5, slotCount=2, slotBytes=FRAME_BYTES)
        with peer:
            socket.send_fds(peer, [ring.to_bytes()], fds)
        for fd in fds:
            os.close(fd)


class Reader:
    """Takes the tensors of an output inline."""

    def __init__(self, world, output):
        self.socket = world.socket(zmq.SUB)
        self.socket.subscribe(b"")
        self.socket.connect(f"ipc://{world.bus}/tensor.{output}.inline")

    def waiting(self, wait_ms=0):
        """The tensors that have come. Each one's `array` has the bytes."""
        while self.socket.poll(wait_ms):
            with SCHEMA.Message.from_bytes(self.socket.recv()) as message:
                tensor = message.tensor.to_dict(verbose=True)
                tensor["array"] = np.frombuffer(bytes(message.data), tensor["dtype"]).reshape(tensor["shape"])
            yield tensor

    def next(self, publish, condition=lambda tensor: True):
        """Calls `publish` again and again, until a tensor meets the condition."""
        return wait_until(lambda: publish() or next(filter(condition, self.waiting(10)), None), "a tensor")
