"""Six cameras look at marks, which must show where the matrices that come with the pictures put them."""

import itertools
import re
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

import camwarp
from tests.conftest import ROOT, wait_until
from tests.conftest import camwarp as command
from tests.tools.recordings import load, start_daemon, write_rig

SIZE, OUTPUT_SIZE = (400, 224), (176, 64)
CAMERAS = {f"cam{n}": (0.5 * n, 1.0 + n, 60.0 * n) for n in range(6)}  # Roll, pitch and yaw, in degrees.
POSITION_M = (1.5, 0.25, 1.6)
K = np.array([[310, 0, 203.2], [0, 306, 109.7], [0, 0, 1]])
BODY_FROM_OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
MARKS_PX = np.array([[130.3, 141.6], [204.7, 155.2], [275.5, 146.9]])  # In each camera.
DEPTHS_M = np.array([6, 14, 31])
RESIZE = "{type: resize, scaled_size: [176, 99], anchor: bottom}"


def rig_text(interpolation="bilinear", level=()):
    """The outputs of the cameras in `level` are steady pinhole views, and the others resizes."""
    lens = "{model: pinhole, focal: [310, 306], center: [203.2, 109.7]}"
    lines = ["cameras:"]
    for name, rpy in CAMERAS.items():
        pose = f"{{rpy_deg: {list(rpy)}, position_m: {list(POSITION_M)}}}"
        lines += [f"  {name}: {{size: {list(SIZE)}, format: rgb, lens: {lens}, pose: {pose}, max_age_ms: 5000}}"]
    lines += ["outputs:"]
    for name, (_, pitch, yaw) in CAMERAS.items():
        pinhole = f"{{type: pinhole, focal: 135, center: [88, 14], rpy_deg: [0, {pitch}, {yaw}]}}"
        keys = f"view: {pinhole if name in level else RESIZE}, interpolation: {interpolation}, border: constant"
        lines += [f"  {name}_img: {{camera: {name}, size: {list(OUTPUT_SIZE)}, {keys}, layout: rgb_chw}}"]
    side = "{image_from_vehicle: ego2img, intrinsics: k, vehicle_from_camera: cam2ego, present: mask}"
    outputs = ", ".join(f"{name}_img" for name in CAMERAS)
    return "\n".join(
        [*lines, f"sets:\n  six: {{outputs: [{outputs}], stack: imgs, on_missing: blank, side: {side}}}\n"]
    )


def photograph():
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    grey = sum(250 * np.exp(-((x - u) ** 2 + (y - v) ** 2) / (2 * 4.0**2)) for u, v in MARKS_PX)
    return np.repeat(grey.round().astype(np.uint8)[..., None], 3, axis=2)


FRAMES = dict.fromkeys(CAMERAS, photograph())


def rotation(rpy_rad):
    roll, pitch, yaw = (cv2.Rodrigues(np.eye(3)[axis] * angle)[0] for axis, angle in enumerate(rpy_rad))
    return yaw @ pitch @ roll


def rigs_pose(camera):
    return camwarp.Pose.from_degrees(CAMERAS[camera], POSITION_M)


def random_pose(random, camera):
    return camwarp.Pose.from_degrees(CAMERAS[camera] + random.uniform(-1, 1, 3), POSITION_M + random.uniform(-1, 1, 3))


def marks_m(pose):
    """Where the marks stand, if the camera that saw them had this pose."""
    rays = np.linalg.inv(K) @ np.c_[MARKS_PX, np.ones(3)].T
    return (rotation(pose.rpy_rad) @ BODY_FROM_OPTICAL @ (rays * DEPTHS_M)).T + pose.position_m


def through(matrix, points_m):
    seen = np.c_[points_m, np.ones(len(points_m))] @ matrix.T.astype(float)
    return np.c_[seen[:, :2] / seen[:, 2:3], seen[:, 2]]


def worst_miss_px(picture, matrix, points_m):
    y, x = np.mgrid[: picture.shape[1], : picture.shape[2]]
    misses = []
    for u, v, _ in through(matrix, points_m):
        weights = picture[1] * (np.hypot(x - u, y - v) < 10)
        assert weights.sum() > 2000, "there is no mark near the point"
        misses.append(np.hypot(np.average(x, weights=weights) - u, np.average(y, weights=weights) - v))
    return max(misses)


def random_view(random, most_deg):
    scale = random.uniform(0.40, 0.52)
    width, height = round(SIZE[0] * scale), round(SIZE[1] * scale)
    offset = np.rint(np.array([88 - 203 * scale, 32 - 148 * scale]) + random.uniform(-8, 8, 2)).astype(int)
    angle = random.uniform(-most_deg, most_deg)
    return {"scaled_size": (width, height), "offset": offset, "flip": random.random() < 0.5, "rotate_deg": angle}


# After an exact resize, a rotation reads the nearest pixel, which moves a mark by up to half a pixel each way.
@pytest.mark.parametrize(
    ("interpolation", "most_deg", "limit_px"),
    [("bilinear", 6, 0.1), ("area", 6, 0.1), ("pillow_bicubic", 0, 0.1), ("pillow_bicubic", 6, 0.71)],
)
def test_marks_follow_random_augmentation(interpolation, most_deg, limit_px):
    pipeline, random = camwarp.Pipeline(camwarp.Rig.from_text(rig_text(interpolation))), np.random.default_rng(13)
    labels = dict.fromkeys(CAMERAS, np.where(photograph()[None, ..., 0] > 125, -(2**40), 7))
    worst_px = 0
    for _ in range(6):
        views = {f"{camera}_img": random_view(random, most_deg) for camera in CAMERAS}
        poses = {camera: random_pose(random, camera) for camera in CAMERAS}
        made = pipeline.process(FRAMES, poses, views=views)
        (warped,) = camwarp.warp_labels(pipeline.rig, "imgs", labels, poses, fill=-1, views=views)
        assert set(warped.flat) <= {-(2**40), -1, 7}
        assert np.mean((warped < -1) != (made["imgs"][:, 1] > 125)) < 0.002
        for part, camera in enumerate(CAMERAS):
            points_m, matrix = marks_m(poses[camera]), made["ego2img"][part]
            worst_px = max(worst_px, worst_miss_px(made["imgs"][part], matrix, points_m))
            projected = pipeline.rig.project("imgs", points_m, poses, views)
            np.testing.assert_allclose(projected[part], through(matrix, points_m), atol=1e-3)
            assert np.isnan(projected[(part + 3) % 6]).all()
            np.testing.assert_allclose(
                made["k"][part] @ np.linalg.inv(made["cam2ego"][part])[:3], matrix[:3], atol=2e-3
            )
    print(f"the worst miss is {worst_px:.3f} px")
    assert worst_px < limit_px


def test_augmented_pictures_are_pillows():
    pipeline, random = camwarp.Pipeline(camwarp.Rig.from_text(rig_text("pillow_bicubic"))), np.random.default_rng(1)
    frame = random.integers(0, 256, (*SIZE[::-1], 3), np.uint8)
    for _ in range(8):
        view = random_view(random, 6)
        (left, top), picture = -view["offset"], Image.fromarray(frame).resize(view["scaled_size"], Image.BICUBIC)
        picture = picture.crop((left, top, left + OUTPUT_SIZE[0], top + OUTPUT_SIZE[1]))
        picture = (picture.transpose(Image.FLIP_LEFT_RIGHT) if view["flip"] else picture).rotate(view["rotate_deg"])
        made = pipeline.process(
            dict.fromkeys(CAMERAS, frame), views={"imgs": view, "cam1_img": {"flip": not view["flip"]}}
        )
        np.testing.assert_array_equal(made["imgs"][4], np.moveaxis(np.asarray(picture), 2, 0))
        assert (made["imgs"][1] != made["imgs"][4]).any()


def test_a_lost_camera_leaves_a_blank_slot():
    pipeline = camwarp.Pipeline(camwarp.Rig.from_text(rig_text()))
    whole, made = pipeline.process(FRAMES), pipeline.process({name: FRAMES[name] for name in list(CAMERAS)[1:]})
    assert (whole["mask"].tolist(), made["mask"].tolist()) == ([1] * 6, [0, 1, 1, 1, 1, 1])
    assert whole["imgs"][0].any() and not made["imgs"][0].any()
    np.testing.assert_array_equal(made["imgs"][1:], whole["imgs"][1:])
    np.testing.assert_array_equal(made["ego2img"], whole["ego2img"])


def test_a_stack_is_an_output_in_the_rigs_methods():
    rig = camwarp.Rig.from_text(rig_text(level=["cam2"]))
    assert (rig.outputs["ego2img"].shape, rig.outputs["mask"].shape, rig.outputs["k"].kind) == ((6, 4, 4), (6,), "side")
    camera, x, _ = rig.map("imgs")
    assert camera[:, 32, 88].tolist() == list(range(6))
    np.testing.assert_array_equal(x[2], rig.map("cam2_img").x)
    np.testing.assert_array_equal(rig.valid_mask("imgs")[2], rig.valid_mask("cam2_img"))
    seen = np.stack([rig.project(f"{name}_img", marks_m(rigs_pose(name)))[:, :2] for name in CAMERAS])
    cameras, pixels = rig.to_camera("imgs", seen)
    assert cameras[:, 0].tolist() == list(range(6))
    np.testing.assert_allclose(pixels, [MARKS_PX] * 6, atol=1e-6)
    for call, words in [
        (lambda: rig.to_camera("imgs", [[1, 2]]), r"points \(6, ..., 2\)"),
        (lambda: rig.project("ego2img", [1, 2, 3]), "side tensor; name its picture"),
        (lambda: rig.project("imgs", [[1, 2]]), r"\(..., 3\)"),
        (lambda: rig.project("imgs", [1, 2, 3], views={"cam0_img": {"flipped": True}}), "flipped"),
        (lambda: rig.project("imgs", [1, 2, 3], views={"cam0_img": {"offset": [1.5, 0]}}), "offset"),
        (lambda: rig.project("imgs", [1, 2, 3], views={"cam0_img": {"rotate_deg": np.nan}}), "rotate_deg"),
        (lambda: rig.project("imgs", [1, 2, 3], views={"cam0_img": {"flip": None}}), "`flip` must be"),
        (lambda: rig.project("imgs", [1, 2, 3], views={"flip": True}), "keys by output"),
    ]:
        with pytest.raises((camwarp.InputError, TypeError), match=words):
            call()


@pytest.mark.parametrize("rpy_deg", [(3, -7, 140), (20, 90, 35), (0, -90, 0)])
def test_a_pose_may_be_a_quaternion_or_a_matrix(rpy_deg):
    pipeline, turn = camwarp.Pipeline(camwarp.Rig.from_text(rig_text())), rotation(np.radians(rpy_deg))
    body, optical = np.eye(4), np.eye(4)
    body[:3], optical[:3] = np.c_[turn, POSITION_M], np.c_[turn @ BODY_FROM_OPTICAL, POSITION_M]

    def quaternion(matrix):
        axis = cv2.Rodrigues(matrix[:3, :3])[0].ravel()
        angle = np.linalg.norm(axis)
        return [*axis / angle * np.sin(angle / 2), np.cos(angle / 2)]

    for pose in [
        body,
        camwarp.Pose.from_matrix(body.ravel()),
        camwarp.Pose.from_matrix(optical.astype(np.float32), optical=True),
        camwarp.Pose.from_quaternion(quaternion(body), POSITION_M),
        camwarp.Pose.from_quaternion(quaternion(optical), optical=True),
    ]:
        np.testing.assert_allclose(pipeline.process(FRAMES, {"cam3": pose})["cam2ego"][3], optical, atol=1e-5)
    for bad in 2 * body, body.T, np.diag([1, 1, -1, 1]):
        with pytest.raises(camwarp.InputError):
            camwarp.Pose.from_matrix(bad)


def test_an_output_in_no_set_comes_with_its_side_tensors(tmp_path, spawn, bus):
    text = rig_text().partition("sets:")[0].replace("layout", "side: {intrinsics: k, present: there}, layout", 1)
    subscriber = camwarp.SetSubscriber(["cam0_img", "k", "there"], bus, every=True, timeout_s=30)
    start_daemon(spawn, bus, write_rig(tmp_path, text))
    with camwarp.FramePublisher("cam0", SIZE, bus, format="rgb", lossless=True) as camera:
        camera.publish(FRAMES["cam0"])
        made = subscriber.receive()
    wanted = [[310 * 0.44, 0, 203.7 * 0.44 - 0.5], [0, 306 * 99 / 224, 110.2 * 99 / 224 - 35.5], [0, 0, 1]]
    np.testing.assert_allclose(made["k"].data, wanted, atol=1e-4)
    assert made["there"].data.tolist() == [1]


def publish_all(cameras, index):
    for name, camera in cameras.items():
        camera.publish(FRAMES[name], capture_ns=(index + 1) * 50_000_000)


def test_marks_follow_live_calibration_and_the_log_verifies(tmp_path, spawn, bus):
    start_daemon(spawn, bus, write_rig(tmp_path, rig_text(level=["cam1", "cam3", "cam5"])))
    recorder = spawn("camwarp", "record", "--bus", bus, "--out", tmp_path / "log", "--with-frames")
    wait_until(lambda: "recording" in recorder.output(), "the recorder")
    subscriber = camwarp.SetSubscriber(["imgs", "ego2img", "mask"], bus, timeout_s=0.3, max_age_ms=0)
    cameras = {name: camwarp.FramePublisher(name, SIZE, bus, format="rgb", replayed=True) for name in CAMERAS}
    calibrator, random = camwarp.CalibrationPublisher(bus), np.random.default_rng(4)
    sent = {(name, 0): rigs_pose(name) for name in CAMERAS}
    used, worst_px = set(), 0
    # Which frame meets which calibration is up to the scheduler.
    for index in range(400):
        name = f"cam{index % 6}"
        pose = random_pose(random, name)
        sent[name, calibrator.publish(name, pose)] = pose
        publish_all(cameras, index)
        try:
            made = subscriber.receive()
        except TimeoutError:
            continue
        for source in made["imgs"].sources:
            part, key = int(source.camera[-1]), (source.camera, source.calibration_id)
            assert made["mask"].data[part] == 1
            worst_px = max(
                worst_px, worst_miss_px(made["imgs"].data[part], made["ego2img"].data[part], marks_m(sent[key]))
            )
            used.add(key)
        if len(used) >= 30:
            break
    print(f"the worst miss is {worst_px:.3f} px")
    assert len(used) >= 30 and worst_px < 0.1

    recorder.terminate()
    assert recorder.wait(30) == 0
    done = command("warp", tmp_path / "log", "--verify", "--out", tmp_path / "again")
    assert "ego2img" in done.stdout + done.stderr
    matrices, _ = load(tmp_path / "again", "ego2img")
    assert matrices.shape[1:] == (6, 4, 4) and len(np.unique(matrices, axis=0)) > 5


def test_a_model_of_pictures_and_matrices_runs_on_the_bus(tmp_path, spawn, bus):
    text = """<ir_version: 9, opset_import: ["": 17]>
    made (uint8[1,6,3,64,176] imgs, float[1,6,4,4] ego2img, float[1,6] mask) => (float[1,6] score) {
        pixels = Cast<to = 1>(imgs)
        brightness = ReduceMean<axes = [2, 3, 4], keepdims = 0>(pixels)
        largest = ReduceMax<axes = [2, 3], keepdims = 0>(ego2img)
        product = Mul(brightness, largest)
        score = Mul(product, mask)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    rig = write_rig(tmp_path, rig_text())
    start_daemon(spawn, bus, rig)
    cameras = {name: camwarp.FramePublisher(name, SIZE, bus, format="rgb", lossless=True) for name in CAMERAS}
    words = [
        sys.executable,
        ROOT / "tools/examples/run_onnx.py",
        tmp_path / "model.onnx",
        "--bus",
        bus,
        "--frames",
        "2",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as model:
        try:
            indices = itertools.count()
            wait_until(lambda: publish_all(cameras, next(indices)) or model.poll() is not None, "the model", 90)
        finally:
            model.kill()
        printed = model.stdout.read()
    made = camwarp.Pipeline(rig).process(FRAMES)
    wanted = np.mean(made["imgs"].mean(axis=(1, 2, 3)) * made["ego2img"].max(axis=(1, 2)))
    assert model.returncode == 0 and "running on" in printed, printed
    assert [float(mean) for mean in re.findall(r"score has mean (\S+)", printed)] == pytest.approx([wanted] * 2, 1e-4)
