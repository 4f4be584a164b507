"""Tiles, stacks, stitches and sets through the daemon, judged by NumPy on the frames that were sent."""

import itertools
import random
import time

import numpy as np
import pytest

from tests.selfdrive.daemon.harness import CAMERA, MAX_AGE_MS, copy_of, now_ns, rig_of
from tests.selfdrive.daemon.schema_peers import FRAME_BYTES, Publisher, Reader


def test_tiles_of_one_frame_are_stacked_whatever_its_pixel_format(world):
    tile = f"source: both, max_age_ms: {MAX_AGE_MS}"
    output = "size: [32, 32], view: {type: resize}, layout: yuv6"
    world.daemon(
        f"cameras: {{left: {{{tile}, region: [0, 0, 32, 32]}}, right: {{{tile}, region: [32, 0, 32, 32]}}}}\n"
        f"outputs: {{l: {{camera: left, {output}}}, r: {{camera: right, {output}}}}}\n"
        "sets: {pair: {outputs: [r, l], stack: stack}}\n"
    )
    camera, reader = Publisher(world, "both"), Reader(world, "stack")
    noise = np.random.default_rng(1)
    for name in ("nv12", "nv21", "i420"):
        y, (u, v) = noise.integers(256, size=(32, 64), dtype=np.uint8), noise.integers(256, size=(2, 16, 32))
        chroma = {"nv12": np.dstack([u, v]), "nv21": np.dstack([v, u]), "i420": np.stack([u, v])}[name]
        pixels, sent = y.tobytes() + chroma.astype(np.uint8).tobytes(), camera.sequence
        tensor = reader.next(
            lambda pixels=pixels, name=name: camera.send(pixels, layout={"width": 64, "height": 32, "format": name}),
            lambda tensor, sent=sent: tensor["sources"][0]["frameId"] > sent,
        )
        planes = np.stack([y[::2, ::2], y[1::2, ::2], y[::2, 1::2], y[1::2, 1::2], u, v])
        assert np.array_equal(tensor["array"], [planes[..., 16:], planes[..., :16]]), name
        assert {source["camera"] for source in tensor["sources"]} == {"left", "right"}
    status = world.status(lambda status: status["stack"]["tensors"] >= 3)
    assert status["left"]["frames"] == status["right"]["frames"] >= 3


def test_a_stopped_cameras_part_is_border_and_the_mask_says_so(world):
    camera = f"{CAMERA}, lens: {{model: pinhole, focal: 32}}"
    world.daemon(
        f"cameras:\n  spare: {{{CAMERA}}}\n  b: {{{camera}, pose: {{rpy_deg: [0, 0, -45]}}}}\n"
        f"  a: {{{camera}, pose: {{rpy_deg: [0, 0, 45]}}}}\n"
        "outputs:\n  wide: {cameras: [a, b], size: [56, 24], view: {type: cylinder, focal: 20}, layout: y, "
        f"border_value: 7}}\n  other: {copy_of('spare')}\n"
    )
    a, b, reader = Publisher(world, "a"), Publisher(world, "b"), Reader(world, "wide")
    consumer = world.consumer("wide", "--geometry")

    def see(cameras, missing, calibration):
        def publish():
            capture_ns = now_ns()
            for each in cameras:
                each.send([100 if each is a else 200] * FRAME_BYTES, capture_ns=capture_ns)

        def reported():
            return {
                t["set"]: t["geometry"]
                for t in consumer.tensors()[seen:]
                if t["missing"] == missing and t["calibration"] == calibration
            }

        seen = len(consumer.tensors())
        tensor = reader.next(
            publish,
            lambda t: t["missingCameras"] == missing and t["calibrations"][0]["id"] == calibration and reported(),
        )
        geometry = reported().popitem()[1]
        mask = np.array(list(geometry["mask"])).reshape(24, 56) == "1"
        assert np.array_equal(mask, tensor["array"] != 7)
        return tensor["array"], geometry

    whole, geometry = see([a, b], [], 0)
    assert set(whole[12, :28]) == {100} and set(whole[12, 28:]) == {200} and 7 in whole[0]
    # Column 4 looks this far left of a's axis, and row 4 is 7.5 / 20 above the horizon.
    angle = (27.5 - 4) / 20 - np.pi / 4
    assert geometry["camera"] == "a"
    assert geometry["pixel"] == pytest.approx([31.5 - 32 * np.tan(angle), 15.5 - 32 * 7.5 / 20 / np.cos(angle)])

    assert np.array_equal(see([a], ["b"], 0)[0], np.where(whole == 200, 7, whole))
    assert np.array_equal(see([a, b], [], 0)[0], whole)
    world.calibrate("a", 9, 0, yaw_rad=1.1)
    turned, geometry = see([a, b], [], 9)
    assert not np.array_equal(turned, whole)
    assert geometry["pixel"][0] == pytest.approx(31.5 - 32 * np.tan((27.5 - 4) / 20 - 1.1))


def test_a_drifting_camera_shows_as_skew_and_then_as_the_cause(world):
    rig = rig_of("a", "b", rest="sets: {pair: {outputs: [a_copy, b_copy], tolerance_ms: 10}}")
    rig = rig.replace(CAMERA, f"{CAMERA}, clock: simulated")
    world.daemon(rig.replace("outputs:\n", f"outputs:\n  alone: {copy_of('a')}\n"))
    a, b, reader = Publisher(world, "a"), Publisher(world, "b"), Reader(world, "b_copy")
    b.sequence = 1000  # Their frame ids never agree.
    ticks, slip_ns = itertools.count(1), 0

    def publish(limit_ns):
        nonlocal slip_ns
        slip_ns = min(slip_ns + 100_000, limit_ns)
        capture_ns = next(ticks) * 50_000_000
        a.send(capture_ns=capture_ns)
        b.send(capture_ns=capture_ns + slip_ns)

    reader.next(lambda: publish(4_000_000), lambda tensor: tensor["skewNs"] == 4_000_000)
    world.status(lambda status: status["b"]["skewNs"] == 4_000_000, meanwhile=lambda: publish(4_000_000))
    status = world.status(
        lambda s: s["b"]["skewNs"] == 12_000_000 and "no tensors: its cameras' capture" in s["b_copy"]["problem"],
        meanwhile=lambda: publish(12_000_000),
    )
    assert status["a"]["drops"]["unpaired"] > 0 and not status["alone"]["problem"]


def test_a_jittery_camera_is_healthy_and_fills_no_log(world):
    daemon = world.daemon(rig_of("a"))
    camera, jitter = Publisher(world, "a"), random.Random(1)

    def publish():
        camera.send()
        time.sleep(jitter.uniform(1 / 30, 1 / 15))

    def is_healthy(status):
        return status["a_copy"]["tensors"] >= 25 and not status["a"]["problem"] and not status["a_copy"]["problem"]

    assert world.status(is_healthy, meanwhile=publish)["a"]["restarts"] == 0
    assert len(daemon.output().splitlines()) <= 6
