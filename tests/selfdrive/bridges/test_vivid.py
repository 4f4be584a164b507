"""`camwarp capture` on the kernel's own test camera, vivid, under qemu. Emulated time says nothing of speed."""

import base64
import io
import itertools
import json
import re
import shlex
import subprocess

import numpy as np
import pytest

from tests.conftest import BIN, wait_until
from tests.virtual_machine import CAMERA_MODULES, machine_command, needs_x86_64

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200), needs_x86_64]

SINGLE, MULTI, SPARE = "/dev/video0", "/dev/video1", "/dev/video2"
VIVID = "vivid n_devs=3 node_types=1,1,1 multiplanar=1,2,1"
TOOLS = ["v4l2-ctl", "stty", "cat", "grep", "base64", "rm", "ln", "sleep", "gst-launch-1.0"]
# vivid's "100% Colorbar".
BARS = 255 * np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]])
PLAIN = "test_pattern=1,osd_text_mode=2,percentage_of_dropped_buffers=0,colorspace=2,y_cbcr_encoding=0,quantization=0"
PATIENCE_S = 180


class Machine:
    def __init__(self, command):
        self.qemu = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, errors="replace"
        )
        self.numbers = itertools.count()
        self.read_until("ready")

    def read_until(self, mark):
        lines = []
        while mark not in (line := self.qemu.stdout.readline()):
            assert line, "".join(lines)
            lines.append(line)
        return "".join(lines)

    def run(self, command):
        self.qemu.stdin.write(f"{command}\necho; echo end-of-command\n")
        self.qemu.stdin.flush()
        return self.read_until("end-of-command")

    def set(self, device, controls):
        assert not self.run(f"v4l2-ctl -d {device} -c {controls}").strip()

    def write_rig(self, device=SINGLE, pixel_format="yuyv", size="[320, 180]", rate_hz=5, keys=""):
        camera = (
            f"size: {size}, format: {pixel_format}, max_age_ms: 60000, v4l2: {{device: {device}, rate_hz: {rate_hz}}}"
        )
        output = "camera: cam, size: [8, 2], view: {type: resize}, interpolation: bilinear, layout: rgb_hwc"
        rig = f"{{cameras: {{cam: {{{camera}, {keys}}}}}, outputs: {{img: {{{output}}}}}}}"
        self.run(f"echo {shlex.quote(rig)} >/rig.yaml")

    def start(self, command):
        self.run(f"rm -f /capture.log; {command} >/capture.log 2>&1 & capture=$!")

    def capture(self, flags="", variables="", **camera):
        self.write_rig(**camera)
        self.start(f"{variables} camwarp capture --config /rig.yaml {flags}")
        self.wait_for_log("camera")

    def end_capture(self):
        return self.run('[ -z "$capture" ] || { kill $capture; wait $capture; echo "status $?"; }; capture=')

    def wait_for_log(self, words):
        def look():
            return words in (log := self.run("sleep 0.2; cat /capture.log")) and log

        return wait_until(look, words, PATIENCE_S)

    def saved(self, command):
        said = self.run(f"rm -rf /out; {command} --out /out")
        lines = self.run("cat /out/img.jsonl").split("\n")
        frames = [json.loads(line)["sources"][0] for line in lines if line.startswith("{")]
        assert frames, said + self.run("cat /capture.log /daemon.log")
        tensors = np.load(io.BytesIO(base64.b64decode(self.run("base64 /out/img.npy"))))
        assert np.abs(tensors.astype(int) - BARS).max() <= 4, tensors[-1, 0]
        return frames

    def frames(self, count=3):
        """Checks that the next tensors show the bars, and returns their frames."""
        return self.saved(f"camwarp listen --output img --frames {count} --timeout 60")

    def wait_for_status(self, condition):
        def look():
            return condition(json.loads(self.run("camwarp status --json").strip().splitlines()[-1])["cameras"][0])

        wait_until(look, "a status", PATIENCE_S)


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    plugins = subprocess.check_output(["pkg-config", "--variable=pluginsdir", "gstreamer-1.0"], text=True).strip()
    libraries = [f"{plugins}/libgst{name}.so" for name in ("coreelements", "video4linux2")]
    libraries += [BIN.parent / "lib/gstreamer-1.0/libgstcamwarp.so", BIN.parent / "lib/test_v4l2_driver.so"]
    programs = [BIN / "camwarp", BIN / "camwarpd", *TOOLS, *libraries]
    script = "export CAMWARP_BUS=/bus PS1= PS2=; stty -echo; echo ready; cat | sh"
    machine = Machine(
        machine_command(tmp_path_factory.mktemp("vivid"), [*CAMERA_MODULES[:-1], VIVID], programs, script)
    )
    machine.write_rig()
    machine.run("camwarpd --config /rig.yaml --backend cpu >/daemon.log 2>&1 & daemon=$!")
    wait_until(lambda: "ready on" in machine.run("sleep 0.2; cat /daemon.log"), "the daemon", PATIENCE_S)
    yield machine
    machine.qemu.kill()
    machine.qemu.wait()


@pytest.fixture
def machine(booted):
    for device in SINGLE, MULTI:
        booted.set(device, PLAIN)
    yield booted
    print(booted.end_capture(), booted.run("cat /capture.log"))


@pytest.mark.parametrize(
    ("device", "pixel_format", "keys"),
    [
        *((SINGLE, name, "") for name in ("nv12", "nv21", "i420", "uyvy", "yuyv", "rgb", "bgr", "rgba", "bgra")),
        (SINGLE, "uyvy", "stride: 704"),
        (SINGLE, "i420", "stride: 384"),
        (MULTI, "nv12", "stride: 384"),
        (MULTI, "yuyv", ""),  # vivid puts a header before these.
    ],
)
def test_the_daemon_reads_the_drivers_own_buffers(machine, device, pixel_format, keys):
    machine.capture(device=device, pixel_format=pixel_format, keys=keys)
    machine.frames()
    log = machine.wait_for_log("in the driver's buffers")
    assert ("rows padded" in log) == bool(keys)
    # No copy: the daemon maps the driver's buffers, and capture has no shared memory that could hold a frame.
    assert int(machine.run("grep -c /dmabuf /proc/$daemon/maps")) >= 4
    writable = machine.run("grep memfd /proc/$capture/maps")
    spans = [int(last, 16) - int(first, 16) for first, last in re.findall(r"(\w+)-(\w+) rw", writable)]
    assert sum(spans) < 320 * 180
    assert "status 0" in machine.end_capture()


@pytest.mark.parametrize("fourcc", ["NM12", "NM21", "YM12"])
def test_planes_in_buffers_of_their_own_are_joined(machine, fourcc):
    machine.capture(variables=f"LD_PRELOAD=/bin/test_v4l2_driver.so TEST_CAMERA_ONLY={fourcc}", device=MULTI)
    assert fourcc in machine.wait_for_log("copied once")
    machine.frames()


@pytest.mark.parametrize(("device", "io_mode", "name"), [(SINGLE, "auto", "UYVY"), (MULTI, "dmabuf", "NV12")])
def test_the_sink_takes_v4l2src(machine, device, io_mode, name):
    source = f"v4l2src device={device} io-mode={io_mode} ! video/x-raw,format={name},width=320,height=180,framerate=5/1"
    machine.start(f"GST_PLUGIN_PATH=/bin GST_REGISTRY_FORK=no gst-launch-1.0 {source} ! camwarpsink camera=cam")
    machine.wait_for_log("New clock")
    machine.frames()


@pytest.mark.parametrize(
    ("controls", "said"), [("2,quantization=2", "bt709 limited"), ("1,quantization=1", "bt601 full")]
)
def test_the_drivers_colours_are_honoured(machine, controls, said):
    machine.set(SINGLE, "y_cbcr_encoding=" + controls)
    machine.capture()
    machine.wait_for_log(said)
    machine.frames()


def test_what_the_camera_lacks_is_refused(machine):
    for wish, cause in ({"size": "[322, 180]"}, "comes in 320x180, 640x360"), ({"rate_hz": 500}, "runs at"):
        machine.write_rig(**wish)
        said = machine.run("camwarp capture --config /rig.yaml; echo status $?")
        assert cause in said and "status 2" in said
    machine.capture()
    assert "in use by another program" in machine.run("camwarp capture --config /rig.yaml --bus /other")


def test_drops_errors_and_stalls_are_told(machine):
    machine.set(SINGLE, "percentage_of_dropped_buffers=50")
    machine.capture()
    frames = machine.frames(16)
    steps = np.diff([frame["frame_id"] for frame in frames])
    assert steps.min() >= 1 and steps.max() > 1
    # The driver stamps the start of each of its periods, whenever the frame is read.
    assert abs(np.median(np.diff([frame["capture_ns"] for frame in frames]) / steps) / 200e6 - 1) < 0.1

    machine.set(SINGLE, "percentage_of_dropped_buffers=0")

    def is_counted(camera):
        machine.set(SINGLE, "inject_v4l2_buf_flag_error=1")
        return camera["drops"].get("incomplete", 0) > 0

    machine.wait_for_status(is_counted)
    machine.set(SINGLE, "percentage_of_dropped_buffers=100")
    machine.wait_for_log("has stalled")
    machine.set(SINGLE, "percentage_of_dropped_buffers=0")
    machine.wait_for_log("is back")
    machine.frames()
    machine.set(SINGLE, "percentage_of_dropped_buffers=100")
    assert "status 0" in machine.end_capture()


def test_a_driver_that_fails_is_opened_again(machine):
    machine.capture()
    machine.frames()
    machine.set(SINGLE, "inject_fatal_streaming_error=1")
    machine.wait_for_log("is back")
    machine.frames()


def test_a_pause_leaves_no_backlog(machine):
    machine.capture()
    machine.frames()
    machine.run("kill -STOP $capture; sleep 5")
    resume = "(until [ -e /out ]; do sleep 0.2; done; sleep 2; kill -CONT $capture) &"
    for frame in machine.saved(f"{resume} camwarp listen --output img --frames 3 --timeout 60"):
        assert frame["publish_ns"] - frame["capture_ns"] < 3e9


def test_the_sequence_goes_on_past_32_bits(machine):
    machine.set(SINGLE, "wrap_sequence_number=1")
    machine.capture(rate_hz=15)
    wait_until(lambda: machine.frames()[-1]["frame_id"] > 2**32, "the wrap", PATIENCE_S)
    machine.end_capture()
    machine.set(SINGLE, "wrap_sequence_number=0")


def test_a_camera_that_is_absent_or_unplugged_is_waited_for(machine):
    machine.set(SPARE, PLAIN)
    machine.capture("--wait", device="/dev/front")
    machine.wait_for_log("cannot open")
    machine.run(f"ln -s {SPARE} /dev/front")
    machine.frames()
    machine.set(SPARE, "disconnect=1")
    machine.wait_for_log("unplugged")
    machine.run(f"ln -sf {MULTI} /dev/front")
    machine.frames()


@pytest.mark.parametrize("device", [SINGLE, MULTI])
def test_input_reads_a_device_too(machine, device):
    machine.write_rig(keys="stride: 704")
    assert len(machine.saved(f"camwarp warp --config /rig.yaml --input cam={device} --rate 5 --frames 3")) == 3
