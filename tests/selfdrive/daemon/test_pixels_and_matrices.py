"""Pixel formats, stated colours and side tensors through the daemon, judged by formulas in NumPy."""

import itertools
import json

import numpy as np

from tests.conftest import wait_until
from tests.selfdrive.daemon.harness import CAMERA, SCHEMA, now_ns
from tests.selfdrive.daemon.schema_peers import Publisher, Reader

# Four colours, each in a column of 16 pixels.
COLOURS = np.array([[200, 40, 30], [20, 180, 60], [50, 70, 220], [235, 235, 235]])
PICTURE = np.tile(np.repeat(COLOURS, 16, axis=0), (32, 1, 1))
LUMA_WEIGHTS = {"bt601": (0.299, 0.587, 0.114), "bt709": (0.2126, 0.7152, 0.0722)}


def encoded(name, matrix="bt601", span="limited"):
    """PICTURE in a pixel format."""
    weights, (r, g, b) = LUMA_WEIGHTS[matrix], np.moveaxis(PICTURE, 2, 0)
    luma, alpha = PICTURE @ weights, np.full_like(r, 9)
    y, u, v = luma, (b - luma) / (2 - 2 * weights[2]), (r - luma) / (2 - 2 * weights[0])
    if span == "limited":
        y, u, v = 16 + y * 219 / 255, u * 224 / 255, v * 224 / 255
    u, v = 128 + u[:, ::2], 128 + v[:, ::2]
    planes = {
        "nv12": [y, np.dstack([u, v])[::2]],
        "uyvy": [np.dstack([u, y[:, ::2], v, y[:, 1::2]])],
        "rgb": [PICTURE],
        "nv21": [y, np.dstack([v, u])[::2]],
        "bgra": [np.dstack([b, g, r, alpha])],
        "yuyv": [np.dstack([y[:, ::2], u, y[:, 1::2], v])],
        "mono": [luma],
        "bgr": [np.dstack([b, g, r])],
        "i420": [y, u[::2], v[::2]],
        "rgba": [np.dstack([r, g, b, alpha])],
    }[name]
    return b"".join(np.rint(plane).astype(np.uint8).tobytes() for plane in planes)


def test_a_camera_changes_to_every_pixel_format_and_states_its_colours(world):
    output = "camera: a, size: [32, 16], view: {type: resize}, layout: rgb_hwc"
    world.daemon(f"cameras: {{a: {{{CAMERA}, clock: simulated}}}}\noutputs: {{img: {{{output}}}}}")
    camera, reader = Publisher(world, "a"), Reader(world, "img")
    names = "nv12", "uyvy", "rgb", "nv21", "bgra", "yuyv", "mono", "bgr", "i420", "rgba"
    stated = itertools.product(["nv12", "uyvy", "mono", "rgb"], LUMA_WEIGHTS, ["limited", "full"])
    for name, *colours in [*([name] for name in names), *stated]:
        layout = {
            "width": 64,
            "height": 32,
            "format": name,
            **dict(zip(["colorMatrix", "colorRange"], colours, strict=False)),
        }
        pixels, sent = encoded(name, *colours), camera.sequence
        tensor = reader.next(
            lambda: camera.send(pixels, layout=layout, end_ns=camera.sequence + 1001),  # noqa: B023
            lambda tensor: tensor["sources"][0]["frameId"] > sent,  # noqa: B023
        )
        grey = COLOURS @ LUMA_WEIGHTS[colours[0] if colours else "bt601"]
        expected = grey[:, None] if name == "mono" else COLOURS
        assert np.abs(tensor["array"][8, 4::8] - expected).max() <= 2, (name, colours)
        assert tensor["sources"][0]["endNs"] == tensor["sources"][0]["frameId"] + 1000


WIDTH, HEIGHT, FOCAL = 320, 192, 200
MARKS_PX = np.array([[110.3, 70.6], [205.8, 66.1], [161.2, 124.9]])
DEPTHS_M = np.array([6, 25, 11])


def rotation(roll, pitch, yaw):
    (cr, cp, cy), (sr, sp, sy) = np.cos([roll, pitch, yaw]), np.sin([roll, pitch, yaw])
    about_z, about_y = [[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]], [[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]]
    return np.array(about_z) @ about_y @ [[1, 0, 0], [0, cr, -sr], [0, sr, cr]]


def marks_in_vehicle(rpy_rad, position_m):
    """Where the marks are, if a camera with this pose sees them at MARKS_PX."""
    right, down = ((MARKS_PX - [(WIDTH - 1) / 2, (HEIGHT - 1) / 2]) / FOCAL).T
    return np.stack([np.ones(3), -right, -down], 1) * DEPTHS_M[:, None] @ rotation(*rpy_rad).T + position_m


def centre_of_mark(picture, near):
    x, y = np.rint(near).astype(int)
    rows, columns = np.mgrid[y - 10 : y + 11, x - 10 : x + 11]
    weights = picture[rows, columns].astype(float)
    assert weights.max() > 100
    return np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)])


def test_marks_land_where_the_published_matrix_puts_them_while_calibrations_change(world):
    """Under a new pose a pinhole view's picture moves, and a resize's matrix does. Both must stay in step."""
    yaws_deg = dict(zip("abcdef", [0, 55, 110, 180, -110, -55], strict=True))
    cameras, outputs = {}, {}
    for index, (name, yaw) in enumerate(yaws_deg.items()):
        lens, pose = {"model": "pinhole", "focal": FOCAL}, {"rpy_deg": [0, 0, yaw]}
        cameras[name] = {"size": [WIDTH, HEIGHT], "lens": lens, "pose": pose, "max_age_ms": 1000, "clock": "simulated"}
        resize = {"type": "resize", "scaled_size": [240, 144], "offset": [-20, -12]}
        view = resize if index % 2 else {"type": "pinhole", "focal": 150, **pose}
        outputs[f"{name}_img"] = {"camera": name, "size": [200, 120], "view": view, "layout": "y", "border_value": 0}
    side = {"image_from_vehicle": "matrices", "present": "mask"}
    six = {"outputs": list(outputs), "stack": "imgs", "on_missing": "blank", "side": side}
    world.daemon(json.dumps({"cameras": cameras, "outputs": outputs, "sets": {"six": six}}))

    y, x = np.mgrid[:HEIGHT, :WIDTH]
    picture = sum(250 * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 18) for u, v in MARKS_PX)
    pixels, layout = np.rint(picture).astype(np.uint8).tobytes(), {"width": WIDTH, "height": HEIGHT, "format": "mono"}
    publishers = {name: Publisher(world, name) for name in cameras}
    readers = {name: Reader(world, name) for name in ("imgs", "matrices", "mask")}
    poses = {(name, 0): (np.radians([0, 0, yaw]), np.zeros(3)) for name, yaw in yaws_deg.items()}
    random, ids = np.random.default_rng(1), itertools.count(1)
    sets, checked_poses, checked_masks = {}, set(), []

    def calibrate(name):
        number = next(ids)
        rpy_rad, position_m = poses[name, 0][0] + random.uniform(-0.05, 0.05, 3), random.uniform(-1, 1, 3)
        poses[name, number] = rpy_rad, position_m
        rpy, position = (dict(zip("xyz", values.tolist(), strict=True)) for values in (rpy_rad, position_m))
        calibration = {"camera": name, "id": number, "rpyRad": rpy, "positionM": position}
        world.calibrations.send(SCHEMA.Message.new_message(calibration=calibration).to_bytes())

    def check(imgs, matrices, mask):
        assert imgs["calibrations"] == matrices["calibrations"]
        assert mask["array"].tolist() == [name not in imgs["missingCameras"] for name in cameras]
        checked_masks.append(mask["array"].tolist())
        for calibration, img, matrix in zip(imgs["calibrations"], imgs["array"], matrices["array"], strict=True):
            if calibration["camera"] in imgs["missingCameras"]:
                assert not img.any()
                continue
            checked_poses.add(key := (calibration["camera"], calibration["id"]))
            for mark in marks_in_vehicle(*poses[key]):
                u, v, depth, _ = matrix @ [*mark, 1]
                assert np.hypot(*(centre_of_mark(img, [u / depth, v / depth]) - [u / depth, v / depth])) < 0.1

    def step(names):
        calibrate(str(random.choice(list(cameras))))
        capture_ns = now_ns()
        for name in names:
            publishers[name].send(pixels, layout=layout, capture_ns=capture_ns)
        for name, reader in readers.items():
            for tensor in reader.waiting(5):
                tensors = sets.setdefault(tensor["setNumber"], {})
                tensors[name] = tensor
                if len(tensors) == len(readers):
                    check(**sets.pop(tensor["setNumber"]))

    wait_until(lambda: step("abcdef") or len(checked_poses) > 40, "many calibrations", 90)
    wait_until(lambda: step("abdef") or checked_masks[-3:] == [[1, 1, 0, 1, 1, 1]] * 3, "sets without a camera")
    wait_until(lambda: step("abcdef") or all(checked_masks[-1]), "its return")
