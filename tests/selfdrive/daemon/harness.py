"""Real processes round one bus. Status and calibration go through pyzmq and the schema, not through our library."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import capnp
import zmq

from tests.conftest import ROOT, wait_until

SCHEMA = capnp.load(str(ROOT / "msgs/bus.capnp"), imports=[str(Path(capnp.__file__).parent.parent)])
# Not the default of 200, which a loaded test machine can pass on its own.
MAX_AGE_MS = 1000
CAMERA = f"size: [64, 32], max_age_ms: {MAX_AGE_MS}"


def copy_of(camera):
    """An output that pattern_consumer can check."""
    return f"{{camera: {camera}, size: [64, 32], view: {{type: resize}}, layout: nv12, history: [-1, 0]}}"


def rig_of(*cameras, rest=""):
    """Each camera X with its output X_copy."""
    lines = ["cameras:", *(f"  {name}: {{{CAMERA}}}" for name in cameras)]
    lines += ["outputs:", *(f"  {name}_copy: {copy_of(name)}" for name in cameras)]
    return "\n".join(lines) + "\n" + rest


def posed_rig(pitch_deg=0, focal=40):
    return (
        f"cameras:\n  a: {{{CAMERA}, lens: {{model: pinhole, focal: 40}}, pose: {{rpy_deg: [0, {pitch_deg}, 0]}}}}\n"
        f"outputs:\n  view: {{camera: a, size: [32, 16], view: {{type: pinhole, focal: {focal}}}}}\n"
    )


def now_ns():
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def threads_of(process):
    return list(Path(f"/proc/{process.pid}/task").iterdir())


def end(process):
    process.kill()
    process.wait()


def stop(daemon):
    daemon.terminate()
    assert daemon.wait(30) == 0


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    yield
    process.send_signal(signal.SIGCONT)


class Consumer:
    def __init__(self, process, check):
        self.process = process
        self.check = check

    def tensors(self):
        lines = self.process.output().rpartition("\n")[0].splitlines()
        tensors = [json.loads(line) for line in lines if line.startswith("{")]
        for tensor in tensors:
            tensor["newest"] = tensor["sources"][-1]
            assert tensor["correct"] or not self.check, tensor
        return tensors

    def next(self, condition=lambda tensor: True, count=1):
        """Waits for `count` more tensors that meet the condition."""
        seen = len(self.tensors())

        def arrived():
            assert self.process.poll() is None
            found = [tensor for tensor in self.tensors()[seen:] if condition(tensor)]
            return found if len(found) >= count else None

        return wait_until(arrived, "tensors")


class World:
    def __init__(self, bus, spawn, folder):
        self.bus, self.spawn = bus, spawn
        self.rig = folder / "rig.yaml"
        self.state = folder / "state"
        self.zmq = zmq.Context()
        self.calibrations = self.socket(zmq.PUSH)
        self.calibrations.connect(f"ipc://{bus}/calibration.sock")

    def close(self):
        self.zmq.destroy(linger=0)

    def socket(self, kind):
        socket = self.zmq.socket(kind)
        socket.setsockopt(zmq.RECONNECT_IVL, 10)
        socket.setsockopt(zmq.LINGER, 0)
        return socket

    def daemon(self, rig=None, *flags, backend="cpu", wait=True, **options):
        if rig is not None:
            self.rig.write_text(rig)
        process = self.spawn(
            "camwarpd", "--config", self.rig, "--bus", self.bus, "--backend", backend, *flags, **options
        )
        if wait:
            wait_until(lambda: "ready on" in process.output() or process.poll() is not None, "the daemon", 90)
            assert process.poll() is None, process.output()
        return process

    def reload(self, daemon, rig):
        reloads = daemon.output().count("reloaded ")
        self.rig.write_text(rig)
        daemon.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.output().count("reloaded ") > reloads, "the reload")

    def camera(self, name, *flags):
        return self.spawn("pattern_camera", "--bus", self.bus, "--name", name, *flags)

    def consumer(self, output, *flags):
        process = self.spawn("pattern_consumer", "--bus", self.bus, "--output", output, *flags)
        wait_until(process.output, "the consumer")
        return Consumer(process, check=output.endswith("_copy"))

    @staticmethod
    def calibration_message(camera, calibration_id, pitch_rad, yaw_rad=0):
        calibration = {"camera": camera, "id": calibration_id, "rpyRad": {"y": pitch_rad, "z": yaw_rad}}
        return SCHEMA.Message.new_message(calibration=calibration).to_bytes()

    def calibrate(self, camera, calibration_id, pitch_rad, yaw_rad=0):
        self.calibrations.send(self.calibration_message(camera, calibration_id, pitch_rad, yaw_rad))

    def status(self, condition=lambda status: True, meanwhile=lambda: None):
        """The first status that meets the condition, the latest one included. Lists are made dicts by name."""
        status = None
        with self.socket(zmq.SUB) as socket:
            socket.subscribe(b"")
            socket.connect(f"ipc://{self.bus}/status.sock")
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline:
                meanwhile()
                if not socket.poll(5):
                    continue
                with SCHEMA.Message.from_bytes(socket.recv()) as message:
                    if message.which() != "status":
                        continue
                    status = message.status.to_dict(verbose=True)
                for camera in status["cameras"]:
                    camera["drops"] = {drop["reason"]: drop["count"] for drop in camera["drops"]}
                    status[camera["name"]] = camera
                status.update({output["name"]: output for output in status["outputs"]})
                status["rejected"] = {count["reason"]: count["count"] for count in status["rejected"]}
                status["notes"] = "\n".join(status["problems"] + status["warnings"])
                if condition(status):
                    return status
        raise AssertionError(f"no status met the condition; the last was {status}")
