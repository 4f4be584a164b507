import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import camwarp
from tests.conftest import wait_until
from tests.tools.recordings import PAIRED_OUTPUTS, copying_rig, noise, start_daemon, write_rig

POSE = camwarp.Pose((0.01, 0.05, -0.1))


def drive(bus, count, posed_from):
    """Publishes paired frames losslessly, with padded rows."""
    with (
        camwarp.FramePublisher("road", (64, 48), bus, lossless=True) as road,
        camwarp.FramePublisher("wide", (64, 48), bus, lossless=True) as wide,
    ):
        for index in range(count):
            if index == posed_from:
                road.attach_calibration("road", POSE)
            for camera, frame in zip((road, wide), np.pad(noise(2, index), ((0, 0), (0, 0), (0, 9))), strict=True):
                camera.publish(frame[:, :64], capture_ns=index * 50_000_000)
        road.finish()
        wide.finish()


def test_published_frames_come_back_as_the_pipelines_sets(tmp_path, spawn, bus):
    rig = write_rig(tmp_path)
    subscriber = camwarp.SetSubscriber(PAIRED_OUTPUTS, bus, every=True, timeout_s=30)
    start_daemon(spawn, bus, rig)
    with ThreadPoolExecutor() as pool:
        driving = pool.submit(drive, bus, 30, posed_from=12)
        sets = list(subscriber)
        driving.result()

    assert len(sets) == 30 and not any(subscriber.dropped.values())
    pipeline = camwarp.Pipeline(rig)
    for index, tensors in enumerate(sets):
        poses = {"road": POSE} if index >= 12 else {}
        wanted = pipeline.process(dict(zip(("road", "wide"), noise(2, index), strict=True)), poses)
        for name in PAIRED_OUTPUTS:
            np.testing.assert_array_equal(tensors[name].data, wanted[name])
            assert tensors[name].frame_id == index
    assert sets[-1]["img"].calibrations["road"].pose == POSE


@pytest.mark.parametrize("with_frames", [False, True])
def test_a_log_gives_what_the_daemon_published(tmp_path, spawn, bus, with_frames):
    subscriber = camwarp.SetSubscriber(PAIRED_OUTPUTS, bus, every=True, timeout_s=30)
    start_daemon(spawn, bus, write_rig(tmp_path))
    recorder = spawn("camwarp", "record", "--bus", bus, "--out", tmp_path / "log", *["--with-frames"] * with_frames)
    wait_until(lambda: "recording" in recorder.output(), "the recorder")
    with ThreadPoolExecutor() as pool:
        pool.submit(drive, bus, 10, posed_from=4)
        published = [tensors["img"].data for tensors in subscriber]
    recorder.terminate()
    assert recorder.wait(30) == 0
    assert len(published) == 10
    np.testing.assert_array_equal([tensors["img"].data for tensors in camwarp.read(tmp_path / "log").sets()], published)


def test_a_calibration_reaches_a_daemon_that_starts_later(tmp_path, spawn, bus):
    with camwarp.CalibrationPublisher(bus) as calibrator:
        sent = calibrator.publish("wide", POSE)
    subscriber = camwarp.Subscriber("big_img", bus, every=True, timeout_s=30)
    start_daemon(spawn, bus, write_rig(tmp_path))
    with ThreadPoolExecutor() as pool:
        pool.submit(drive, bus, 3, posed_from=None)
        assert [tensor.calibrations["wide"] for tensor in subscriber][-1] == (sent, POSE)


def test_no_tensor_is_torn_while_a_short_ring_is_overrun(tmp_path, spawn, bus):
    rig, stop = copying_rig(tmp_path, size=(1280, 720)), threading.Event()
    rig.write_text(rig.read_text() + "settings: {ring_slots: 2}\n")
    start_daemon(spawn, bus, rig)

    def flood():
        with camwarp.FramePublisher("road", (1280, 720), bus) as camera:
            for index in range(10**9):
                if stop.is_set():
                    return
                camera.publish(np.full((1080, 1280), index % 256, np.uint8))

    with ThreadPoolExecutor() as pool, camwarp.Subscriber("copy", bus, every=True, timeout_s=30) as subscriber:
        pool.submit(flood)
        try:
            for count, tensor in enumerate(subscriber):
                time.sleep(0.002 * (count % 4))
                assert (tensor.data == tensor.frame_id % 256).all()
                if count >= 100 and subscriber.dropped["overwritten"] > 0:
                    break
        finally:
            stop.set()


def test_waits_time_out_and_say_why(tmp_path, spawn, bus):
    subscriber = camwarp.Subscriber("copy", bus, timeout_s=0.05)
    with pytest.raises(TimeoutError, match="no daemon"):
        next(iter(subscriber))
    camera = camwarp.FramePublisher("road", (64, 48), bus, lossless=True, timeout_s=0.05)
    with pytest.raises(TimeoutError, match='"road"'):
        camera.publish(noise(1)[0])
    start_daemon(spawn, bus, copying_rig(tmp_path))
    camera.wait_for_daemon(30)
    with pytest.raises(TimeoutError, match="camwarp status"):
        subscriber.receive()


def test_ctrl_c_ends_an_endless_wait(bus):
    subscriber = camwarp.Subscriber("img", bus)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        subscriber.receive()
    signal.signal(signal.SIGINT, previous)


def test_misuse_is_named(bus):
    with camwarp.FramePublisher("road", (64, 48), bus) as camera:
        with pytest.raises(camwarp.InputError, match=r"\(72, 64\)"):
            camera.publish(np.zeros((48, 64), np.uint8))
        with pytest.raises(camwarp.InputError, match="already has a publisher"):
            camwarp.FramePublisher("road", (64, 48), bus)
    with pytest.raises(ValueError, match="closed"):
        camera.publish(noise(1)[0])
    camwarp.FramePublisher("road", (64, 48), bus).close()
    with pytest.raises(camwarp.InputError, match="cannot be the name"):
        camwarp.Subscriber("../img", bus)


def test_a_forked_child_opens_its_own_clients(tmp_path, spawn, bus):
    inherited = camwarp.Subscriber("img", bus, timeout_s=0)
    start_daemon(spawn, bus, write_rig(tmp_path))

    def work():
        with pytest.raises(RuntimeError, match="before fork"):
            inherited.receive()
        inherited.close()
        own = camwarp.Subscriber("img", bus, every=True, timeout_s=30)
        threading.Thread(target=drive, args=(bus, 3, None)).start()
        sys.exit(len(list(own)))

    child = get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 3
