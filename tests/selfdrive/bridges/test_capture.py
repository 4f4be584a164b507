"""`camwarp capture` on a stand-in driver, for what vivid lacks: MJPEG, and a test that needs no virtual machine."""

import io
import os

import numpy as np
from PIL import Image as Pillow

from tests.conftest import BIN, camwarp, wait_until
from tests.selfdrive.bridges.harness import from_file, next_where, noise, rig_text, subscriber
from tests.selfdrive.bridges.ros_messages import encoded
from tests.selfdrive.daemon.harness import end, stop

SIZE = 64, 48
STAND_IN = os.environ | {"LD_PRELOAD": str(BIN.parent / "lib/test_v4l2_driver.so")}
STAND_IN["ASAN_OPTIONS"] = "verify_asan_link_order=0"


def rig(keys="rate_hz: 50", size=SIZE, device="/dev/zero"):
    return rig_text(f"format: rgb, v4l2: {{device: {device}, {keys}}}", size)


def test_frames_keep_their_numbers_and_either_side_may_be_killed(world, spawn, bus, tmp_path):
    def capture():
        return spawn("camwarp", "capture", "--config", world.rig, "--bus", bus, env=STAND_IN)

    def check(tensor):
        luma = (np.indices(SIZE[::-1]).sum(0) + tensor.frame_id).astype(np.uint8)
        frame = np.stack([luma, np.tile(np.uint8([100, 200]), (48, 32))], -1)
        assert np.array_equal(tensor.data, from_file(tmp_path, frame, "yuyv", SIZE)[0])
        return tensor

    daemon, tensors, camera = world.daemon(rig()), subscriber(bus), capture()
    first, second = check(tensors.receive()), check(tensors.receive())
    assert second.capture_ns - first.capture_ns == (second.frame_id - first.frame_id) * 20_000_000
    assert "64x48 YUYV at 50 Hz, copied once" in camera.output()
    end(daemon)
    world.daemon()
    last = check(next_where(tensors, lambda tensor: tensor.run_id != first.run_id and tensor.frame_id > 20))
    end(camera)
    camera = capture()
    check(next_where(tensors, lambda tensor: tensor.frame_id < last.frame_id))
    stop(camera)


def test_mjpeg_is_taken_where_raw_is_too_slow(world, spawn, bus, tmp_path):
    data = encoded(noise("rgb", 1, SIZE).reshape(48, 64, 3), "jpeg")
    (tmp_path / "frame.jpg").write_bytes(data)
    slow_cable = STAND_IN | {"TEST_CAMERA_JPEG": str(tmp_path / "frame.jpg")}
    world.daemon(rig())
    tensors = subscriber(bus)
    camera = spawn("camwarp", "capture", "--config", world.rig, "--bus", bus, env=slow_cable)
    expected = from_file(tmp_path, np.asarray(Pillow.open(io.BytesIO(data))), "rgb", SIZE)[0]
    for _ in range(12):
        tensor = tensors.receive()
        assert tensor.frame_id % 5 != 4 and np.array_equal(tensor.data, expected)
    assert "MJPG at 50 Hz, decoded" in camera.output()
    world.status(lambda status: status["front"]["drops"].get("incomplete", 0) > 0)
    stop(camera)

    world.rig.write_text(rig("rate_hz: 5"))
    camera = spawn("camwarp", "capture", "--config", world.rig, "--bus", bus, env=slow_cable)
    wait_until(lambda: "YUYV at 5 Hz" in camera.output())


def test_what_cannot_be_had_is_refused(tmp_path, bus):
    for text, environment, cause in [
        (rig(size=(32, 32)), STAND_IN, "cannot give 32x32 at 50 Hz. YUYV comes in 64x48"),
        (rig(), None, "/dev/zero is not a V4L2 camera"),
        (rig(device=tmp_path / "video9"), None, "No such file"),
        (rig_text(), None, "names a device"),
    ]:
        (tmp_path / "rig.yaml").write_text(text)
        done = camwarp("capture", "--config", tmp_path / "rig.yaml", "--bus", bus, status=2, env=environment)
        assert cause in done.stderr
