"""Stand-ins for openpilot's processes. Run as a program, this is a camerad on comma's own VisionIPC server."""

import math
import mmap
import os
import socket
import struct
import sys
import threading
import time
from pathlib import Path

import numpy as np

WIDTH, HEIGHT = 64, 32
PERIOD_NS = 20_000_000
STREAMS = {"road": 0, "wide": 2}


def pattern(camera, frame_id, capture_ns, stride):
    """TestPattern in camerad's manner: padded rows, and a gap between the planes. Also returns where UV starts."""
    key = (ord(camera[0]) + frame_id * 37 + capture_ns % 251) % 256
    rows = (key + 3 * np.arange(stride) + 7 * np.arange(HEIGHT * 3 // 2)[:, None]).astype(np.uint8)
    return rows[:HEIGHT].tobytes() + bytes(4 * stride) + rows[HEIGHT:].tobytes() + b"odd", stride * (HEIGHT + 4)


def calibration_event(pitch, calibrated=True):
    """One liveCalibration event, laid out by hand from openpilot's offsets."""

    def struct_pointer(offset, words, pointers):
        return struct.pack("<IHH", offset << 2, words, pointers)

    body = struct_pointer(0, 2, 1) + struct.pack("<QHxxxxxx", 1, 18) + struct_pointer(0, 1, 5)
    body += struct.pack("<xxHxxxx", calibrated) + bytes(32) + struct.pack("<II", 1, 3 << 3 | 4)
    body += struct.pack("<fffxxxx", 0, pitch, 0)
    return struct.pack("<II", 0, len(body) // 8) + body


class Queue:
    """A msgq writer of 2025: no file prefix, 15 readers. The ring is small, so that it wraps."""

    def __init__(self, path, header=384, size=32768):
        self.header, self.size, self.lap, self.offset = header, size, 0, 0
        with open(path, "w+b") as file:
            file.truncate(header + size)
            self.memory = mmap.mmap(file.fileno(), 0)

    def send(self, payload):
        record = math.ceil((8 + len(payload)) / 8) * 8
        if self.size - self.offset - record - 8 <= 0:
            struct.pack_into("<q", self.memory, self.header + self.offset, -1)
            self.lap, self.offset = self.lap + 1, 0
        struct.pack_into(f"<q{len(payload)}s", self.memory, self.header + self.offset, len(payload), payload)
        self.offset += record
        memoryview(self.memory).cast("Q")[1] = self.lap << 32 | self.offset


class OldServer:
    """A VisionIPC server of 2025, for the road stream."""

    def __init__(self, prefix, record_bytes=136, header=384, claimed_bytes=0, width=WIDTH, height=HEIGHT, buffers=4):
        self.queue = Queue(f"/dev/shm/{prefix}/visionipc_camerad_0", header)
        frame, uv_offset = pattern("road", 0, 0, width)
        self.frame_bytes = len(frame) if width == WIDTH else width * height * 3 // 2
        uv_offset = uv_offset if width == WIDTH else width * height
        self.fds = [os.memfd_create("vision") for _ in range(buffers)]
        self.records = b""
        for index, fd in enumerate(self.fds):
            os.ftruncate(fd, self.frame_bytes + 8)
            sizes = (self.frame_bytes, claimed_bytes or self.frame_bytes + 8, width, height, width, uv_offset)
            self.records += struct.pack("<QQ24xQQQQ16xQQI", *sizes, 77, index, 0).ljust(record_bytes, b"\0")
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(f"/tmp/{prefix}_visionipc_camerad")
        self.listener.listen()
        self.sent = 0
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            with self.listener.accept()[0] as peer:
                assert peer.recv(4) == bytes(4)
                socket.send_fds(peer, [self.records], self.fds)

    def announce(self):
        self.queue.send(struct.pack("<QQIxxxxQQ8x", 77, self.sent % len(self.fds), self.sent, self.sent + 1, 0))
        self.sent += 1

    def send(self):
        frame = pattern("road", self.sent, self.sent + 1, WIDTH)[0]
        os.pwrite(self.fds[self.sent % len(self.fds)], frame + struct.pack("<Q", self.sent), 0)
        self.announce()


def run_real_camerad(stride, calibration_file):
    """Also sends whatever pitch the file holds, as calibrationd would."""
    import msgq
    from msgq.visionipc import VisionIpcServer

    server = VisionIpcServer("camerad")
    frame, uv_offset = pattern("road", 0, 0, stride)
    for stream in STREAMS.values():
        server.create_buffers_with_sizes(stream, 18, WIDTH, HEIGHT, len(frame), stride, uv_offset)
    server.start_listener()
    calibrations = msgq.pub_sock("liveCalibration")
    for frame_id in range(1 << 30):
        capture_ns = time.monotonic_ns()
        for camera, stream in STREAMS.items():
            server.send(stream, pattern(camera, frame_id, capture_ns, stride)[0], frame_id, capture_ns, 0)
        if calibration_file.exists() and (text := calibration_file.read_text()):
            calibrations.send(calibration_event(float(text)))
        time.sleep(PERIOD_NS / 1e9)


if __name__ == "__main__":
    run_real_camerad(int(sys.argv[1]), Path(sys.argv[2]))
