"""What the GStreamer sink and the ROS bridge cost at 1080p UYVY, beside a plain copy onto the bus, in one run.

    scons all bridges && PYTHONPATH=.:build/python python tools/bench/bridges.py

CPU is that of the bridge's process, or for the sink what it adds to a pipeline that ends in fakesink. Latency runs from
the moment that a frame is handed over to its publication on the bus. DDS stays in a network namespace of its own.
"""

import argparse
import contextlib
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import camwarp

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"
WIDTH, HEIGHT = 1920, 1080
RATE_HZ, WARM_UP = 30, 30
TOPIC = "/front/image_raw"
RIG = f"""
cameras: {{front: {{size: [{WIDTH}, {HEIGHT}], format: uyvy, ros: {{topic: {TOPIC}}}}}}}
outputs: {{img: {{camera: front, size: [512, 256], view: {{type: resize}}, layout: yuv6}}}}
"""


class Bench:
    def __init__(self, folder: Path, stack: contextlib.ExitStack, frames: int) -> None:
        self.folder, self.stack, self.frames = folder, stack, frames
        self.bus, self.rig = folder / "bus", folder / "rig.yaml"
        self.rig.write_text(RIG)
        self.spawn("camwarpd", "--config", self.rig, "--bus", self.bus, "--backend", "cpu")
        self.tensors = camwarp.Subscriber("img", self.bus, timeout_s=10)

    def spawn(self, program: str, *args: object, **options: Any) -> Any:
        log = Path(tempfile.mkstemp(dir=self.folder)[1])
        with log.open("wb") as stream:
            process: Any = subprocess.Popen([BIN / program, *map(str, args)], stdout=stream, stderr=stream, **options)
        process.output = log.read_text
        self.stack.callback(process.kill)
        return process

    def ticks(self) -> Iterator[int]:
        start = time.monotonic()
        for index in range(-WARM_UP, self.frames):
            time.sleep(max(0, start + (index + WARM_UP) / RATE_HZ - time.monotonic()))
            yield index

    def copy(self) -> None:
        frames = np.random.default_rng(1).integers(0, 256, (8, HEIGHT, WIDTH, 2), np.uint8)
        cpu_ns, latencies_ns = 0, []
        with camwarp.FramePublisher("front", (WIDTH, HEIGHT), self.bus, format="uyvy") as publisher:
            publisher.wait_for_daemon(10)
            for index in self.ticks():
                before_ns = time.process_time_ns()
                publisher.publish(frames[index % len(frames)])
                cpu_ns += (time.process_time_ns() - before_ns) * (index >= 0)
                source = self.tensors.receive().sources[0]
                latencies_ns += [source.publish_ns - source.capture_ns] * (index >= 0)
        report("one copy and the bus hop", cpu_ns / self.frames, latencies_ns, self.frames)

    def pipeline(self, sink: str) -> Any:
        caps = f"video/x-raw,format=UYVY,width={WIDTH},height={HEIGHT},framerate={RATE_HZ}/1"
        words = f"videotestsrc is-live=true pattern=blink ! {caps} ! {sink}".split()
        environment = os.environ | {"GST_PLUGIN_PATH": str(ROOT / "build/lib/gstreamer-1.0")}
        environment |= {"GST_DEBUG": "GST_SCHEDULING:6", "GST_DEBUG_NO_COLOR": "1"} if "timed" in sink else {}
        return self.spawn(str(shutil.which("gst-launch-1.0")), *words, env=environment)

    def pipeline_cpu_ns(self, sink: str) -> float:
        process = self.pipeline(sink)
        time.sleep(2)
        before_ns = cpu_ns_of(process)
        time.sleep(self.frames / RATE_HZ)
        spent_ns = cpu_ns_of(process) - before_ns
        process.kill()
        process.wait()
        return spent_ns / self.frames

    def sink(self, name: str, between: str) -> None:
        sink = f"{between} camwarpsink camera=front bus={self.bus}"
        added_ns = self.pipeline_cpu_ns(sink) - self.pipeline_cpu_ns(f"{between} fakesink")
        # GStreamer logs when it enters and leaves the sink, which has by then published the frame.
        process = self.pipeline(f"{sink} name=timed")
        time.sleep((self.frames + WARM_UP) / RATE_HZ)
        process.kill()
        process.wait()
        lines = re.findall(r"^0:(\d+):([\d.]+) .*<timed:sink> call(?:ing|ed) chainfunction", process.output(), re.M)
        times_ns = [(60 * int(minutes) + float(seconds)) * 1e9 for minutes, seconds in lines[2 * WARM_UP :]]
        latencies_ns = [left - entered for entered, left in zip(times_ns[::2], times_ns[1::2], strict=False)]
        report(name, added_ns, latencies_ns, len(latencies_ns))

    def ros(self) -> None:
        # Loaded by name, since the tests have no types.
        helpers: Any = __import__("tests.selfdrive.bridges", fromlist=["dds_network", "ros_messages"])
        messages, network = helpers.ros_messages, helpers.dds_network.Network(self.spawn, self.folder)
        self.stack.callback(network.close)
        bridge, peer = network.start("camwarp-ros", "--config", self.rig, "--bus", self.bus), network.peer()
        peer.advertise(TOPIC, messages.IMAGE, "best_effort")
        peer.wait_for_reader(TOPIC)
        self.tensors.timeout_s = 0.5
        file, latencies_ns, before_ns = self.folder / "image", [], 0
        file.write_bytes(messages.cdr(messages.image(np.zeros((HEIGHT, 2 * WIDTH), np.uint8), "uyvy", (WIDTH, HEIGHT))))
        for index in self.ticks():
            before_ns = cpu_ns_of(bridge) if index == 0 else before_ns
            with file.open("r+b") as stream:  # A new stamp, and a new picture.
                stream.write(b"\0\1\0\0" + (index + WARM_UP + 1).to_bytes(4, "little"))
                stream.seek(file.stat().st_size // 2)
                stream.write(os.urandom(16 * WIDTH))
            peer.tell("send", peer.names[TOPIC], file)
            with contextlib.suppress(TimeoutError):
                while (source := self.tensors.receive().sources[0]).capture_ns // 10**9 != index + WARM_UP + 1:
                    pass
                latencies_ns += [(index + WARM_UP, source.publish_ns)] * (index >= 0)
        cpu_ns = (cpu_ns_of(bridge) - before_ns) / self.frames
        time.sleep(0.5)
        sent_ns = [int(found) for found in re.findall(r"sent \S+ (\d+)", peer.process.output())]
        report("camwarp-ros, from Fast DDS", cpu_ns, [ns - sent_ns[index] for index, ns in latencies_ns], self.frames)


def cpu_ns_of(process: Any) -> int:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))


def report(name: str, cpu_ns: float, latencies_ns: Any, frames: int) -> None:
    cuts_ms = [cut / 1e6 for cut in statistics.quantiles(latencies_ns, n=100, method="inclusive")]
    print(f"| {name} | {cpu_ns / 1e6:.2f} | {cuts_ms[49]:.2f} | {cuts_ms[98]:.2f} | {len(latencies_ns)} of {frames} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=300)
    frames = parser.parse_args().frames
    print("| Way in | CPU a frame, ms | Latency p50, ms | p99, ms | Frames |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="cw") as folder, contextlib.ExitStack() as stack:
        bench = Bench(Path(folder), stack, frames)
        bench.copy()
        bench.sink("camwarpsink, upstream using its pool", "")
        bench.sink("camwarpsink, copying", "identity drop-allocation=true !")
        bench.ros()


if __name__ == "__main__":
    main()
