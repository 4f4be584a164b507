"""camwarpsink, in real gst-launch-1.0 pipelines."""

import re
import signal
import time

import numpy as np
import pytest

from tests.conftest import wait_until
from tests.selfdrive.bridges.harness import (
    GST_FORMATS,
    HEIGHT,
    WIDTH,
    from_file,
    next_where,
    noise,
    raw_file_source,
    rig_text,
    subscriber,
)
from tests.selfdrive.daemon.harness import end

CAPS = f"video/x-raw,width={WIDTH},height={HEIGHT},framerate=50/1"
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def sink(bus, properties=""):
    return f"camwarpsink camera=front bus={bus} {properties}"


def finished(pipeline):
    """How many frames the sink published, and how many of them it copied."""
    assert pipeline.wait(60) == 0
    assert not re.search("CRITICAL|WARNING", pipeline.output())
    return tuple(map(int, re.search(r"published (\d+) frames, and copied (\d+)", pipeline.output()).groups()))


def shows(colour):
    return lambda tensor: np.abs(tensor.data.astype(int) - COLOURS[colour]).max() <= 3


def test_every_format_gives_the_tensors_of_its_file(world, gst, bus, tmp_path):
    world.daemon(rig_text())
    tensors = subscriber(bus, every=True)
    for gst_format, pixel_format in GST_FORMATS.items():
        expected = from_file(tmp_path, noise(pixel_format), pixel_format)
        source = raw_file_source(tmp_path / f"frames.{pixel_format}", gst_format)
        pipeline = gst(f"{source} ! {sink(bus, 'lossless=true')}")
        received = list(tensors)
        assert np.array_equal([tensor.data for tensor in received], expected), gst_format
        assert [tensor.frame_id for tensor in received] == [0, 1, 2]
        assert list(np.diff([tensor.capture_ns for tensor in received])) == [50_000_000] * 2
        assert finished(pipeline) == (3, 3)


def test_colour_comes_from_the_caps_and_follows_their_changes(world, gst, bus):
    world.daemon(rig_text())
    tensors = subscriber(bus, every=True)
    parts = [("red", "NV12", "bt709"), ("green", "UYVY", "1:4:0:0"), ("blue", "I420", "bt601"), ("red", "BGR", "sRGB")]
    sources = " ".join(
        f"videotestsrc num-buffers=5 pattern={colour} ! video/x-raw,format=RGB ! videoconvert dither=none "
        f"! {CAPS},format={name},colorimetry={colorimetry} ! all."
        for colour, name, colorimetry in parts
    )
    pipeline = gst(f"concat name=all ! {sink(bus, 'lossless=true')} {sources}")
    received = list(tensors)
    assert finished(pipeline)[0] == len(received) == 20
    assert [shows(parts[index // 5][0])(tensor) for index, tensor in enumerate(received)] == [True] * 20


@pytest.mark.parametrize("between", ["", "! queue max-size-buffers=3", "! videoconvert ! video/x-raw,format=NV12"])
def test_upstream_writes_straight_into_the_ring(world, gst, bus, between):
    world.daemon(rig_text())
    tensors = subscriber(bus)
    before_ns = time.monotonic_ns()
    source = f"videotestsrc is-live=true num-buffers=40 pattern=green ! {CAPS},format=UYVY {between}"
    pipeline = gst(f"{source} ! {sink(bus)}")
    first, second = tensors.receive(), tensors.receive()
    assert shows("green")(first) and shows("green")(second)
    # The buffers' own times, on the pipeline's clock: not those of their arrival.
    assert before_ns < first.capture_ns < time.monotonic_ns()
    assert second.capture_ns - first.capture_ns == (second.frame_id - first.frame_id) * 20_000_000
    assert finished(pipeline) == (40, 0)


def test_a_published_frame_is_not_drawn_over(world, gst, bus):
    """Each frame is one flat colour, which changes every time."""
    world.daemon(rig_text())
    tensors = subscriber(bus)
    gst(f"videotestsrc pattern=blink ! {CAPS},format=GRAY8 ! {sink(bus, 'slots=3 sync=false')}")
    for _ in range(50):
        tensor = tensors.receive()
        assert np.ptp(tensor.data) == 0 and (tensor.data[0, 0, 0] > 128) == (tensor.frame_id % 2 == 1)


def test_either_side_may_be_killed(world, gst, bus):
    def camera(colour):
        return gst(f"videotestsrc is-live=true pattern={colour} ! {CAPS},format=YUY2 ! {sink(bus)}")

    pipeline, daemon, tensors = camera("red"), world.daemon(rig_text()), subscriber(bus)
    first = next_where(tensors, shows("red"))
    end(daemon)
    world.daemon()
    next_where(tensors, lambda tensor: tensor.run_id != first.run_id and shows("red")(tensor))
    end(pipeline)
    camera("blue")
    next_where(tensors, shows("blue"))


def test_ctrl_c_ends_a_lossless_pipeline_that_has_no_daemon(gst, bus):
    pipeline = gst(f"videotestsrc ! {CAPS} ! {sink(bus, 'lossless=true')}")
    wait_until(lambda: "Still waiting for camera" in pipeline.output())
    pipeline.send_signal(signal.SIGINT)
    assert pipeline.wait(60) == 0 and "published 0 frames" in pipeline.output()


def test_what_would_be_misread_is_refused(gst, bus):
    for caps, element, cause in [
        ("format=NV12", f"camwarpsink bus={bus}", "Name the rig's camera"),
        ("format=NV12,colorimetry=bt2020", sink(bus), "neither BT.601 nor BT.709"),
        ("format=GRAY16_LE", sink(bus), "could not link"),
        ("format=NV12", f"camwarpsink bus={bus} camera=../up", "../up"),
    ]:
        pipeline = gst(f"videotestsrc num-buffers=1 ! {CAPS},{caps} ! {element}")
        assert pipeline.wait(60) != 0 and cause in pipeline.output()
