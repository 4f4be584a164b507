"""Models' configs and the ready-made rigs, against each model's preprocessing as read with Pillow and OpenCV.

test_model_libraries.py asks the libraries themselves.
"""

import json
import math
import re

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.transforms.workbench import RIGS, check, intrinsics, rotation, warp

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def tensors(folder, rig, **frames):
    for camera, frame in frames.items():
        frame.tofile(folder / f"{camera}.rgb")
    made = warp(folder, rig, ["cpu"], **{camera: folder / f"{camera}.rgb" for camera in frames})
    return {name: tensor[0] for name, tensor in made.items()}


def rig_for(folder, config, size=(200, 120), file="config.json", **output):
    (folder / file).write_bytes((config if isinstance(config, str) else json.dumps(config)).encode())
    output = {"camera": "cam", **output, "preprocess": {"file": file, **output.get("preprocess", {})}}
    return {"cameras": {"cam": {"size": size, "format": "rgb"}}, "outputs": {"out": output}}


def pillow(rgb, width, height, resample=Image.BICUBIC):
    """Horizontal first, which Pillow 13 no longer always is."""
    return np.asarray(Image.fromarray(rgb).resize((width, len(rgb)), resample).resize((width, height), resample))


def normalized(rgb, mean=MEAN, std=STD):
    return ((rgb.astype(np.float32) / np.float32(255) - np.float32(mean)) / np.float32(std)).transpose(2, 0, 1)


def letterboxed(rgb, side=640, stride=None):
    height, width = rgb.shape[:2]
    ratio = min(side / height, side / width)
    small = cv2.resize(rgb, (round(width * ratio), round(height * ratio)), interpolation=cv2.INTER_LINEAR)
    spare = [(side - length) % (stride or side) / 2 for length in small.shape[:2]]
    padding = [(round(half - 0.1), round(half + 0.1)) for half in spare]
    return normalized(np.pad(small, [*padding, (0, 0)], constant_values=114), 0, 1)


def timm_center(rgb, side, crop_pct):
    height, width = rgb.shape[:2]
    short = math.floor(side / crop_pct)
    size = (short, int(short * height / width)) if width < height else (int(short * width / height), short)
    left, top = (round((length - side) / 2) for length in size)
    return normalized(pillow(rgb, *size)[top : top + side, left : left + side])


def test_the_ultralytics_rig_is_opencv_s_letterbox(tmp_path):
    frame = noise(1280, 720)
    assert np.array_equal(tensors(tmp_path, RIGS / "ultralytics.yaml", front=frame)["images"], letterboxed(frame))


def test_the_timm_rig_is_pillow_s_resize_and_crop(tmp_path):
    frame = noise(1280, 720)
    assert np.array_equal(tensors(tmp_path, RIGS / "timm.yaml", front=frame)["x"], timm_center(frame, 224, 0.95))


def test_the_bevdet_rig_is_its_test_loader(tmp_path):
    names = ["front_left", "front", "front_right", "back_left", "back", "back_right"]
    frames = {name: noise(1600, 900, seed) for seed, name in enumerate(names)}
    made = tensors(tmp_path, RIGS / "bevdet.yaml", **frames)
    scale = 704 / 1600 + 0.04
    width, height = int(1600 * scale), int(900 * scale)
    left, top = (width - 704) // 2, height - 256
    expected = [normalized(pillow(frame, width, height)[top:, left : left + 704]) for frame in frames.values()]
    assert np.array_equal(made["imgs"], expected)
    assert np.allclose(made["intrins"][1], intrinsics(1260 * scale, 1260 * scale, 383.5 - left, 215.5 - top))
    assert np.allclose(made["sensor2ego"][0, :3, 2:], np.column_stack([rotation(0, 0, 55)[:, 0], [1.5, 0.5, 1.5]]))


@pytest.mark.parametrize("size", [(333, 187), (91, 203), (40, 30)])
def test_configs_round_as_their_libraries_do(tmp_path, size):
    frame = noise(*size)

    def made(config, file="config.json", **output):
        return tensors(tmp_path, rig_for(tmp_path, config, size, file, **output), cam=frame)["out"]

    yolo = "# Exported\r\ntask: detect\r\nstride: 32\r\nimgsz:\r\n- 160\r\n- 160\r\nnames:\r\n  0: person\r\n"
    assert np.array_equal(made(yolo, "metadata.yaml"), letterboxed(frame, 160))
    assert np.array_equal(made(yolo + "args: {dynamic: true}", "metadata.yaml"), letterboxed(frame, 160, 32))
    assert np.array_equal(made(yolo, "metadata.yaml", layout="bgr_chw"), letterboxed(frame, 160)[::-1])
    timm = {"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 64, 64], "crop_pct": 0.9}}
    assert np.array_equal(made(timm), timm_center(frame, 64, 0.9))

    # ConvNext's short side is 64 / 0.875, cut to 73, and Hugging Face rounds a crop's offset down.
    config = {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 64, "image_mean": MEAN, "image_std": STD}
    width, height = (int(73 * side / min(size)) for side in size)
    expected = pillow(frame, width, height)[(height - 64) // 2 :, (width - 64) // 2 :][:64, :64]
    assert np.array_equal(made("\ufeff" + json.dumps(config)), normalized(expected))


def test_what_check_prints_stands_in_for_the_config(tmp_path):
    config = {"image_processor_type": "SamImageProcessor", "size": {"longest_edge": 96}, "pad_size": 96}
    rig, frame = rig_for(tmp_path, config), noise(200, 120)
    expected = np.pad(normalized(pillow(frame, 96, 58, Image.BILINEAR)), [(0, 0), (0, 38), (0, 0)])
    assert np.array_equal(tensors(tmp_path, rig, cam=frame)["out"], expected)
    keys = re.search(r"config.json, as Hugging Face's Sam:\n((?:    .*\n)+)", check(tmp_path, rig).stdout)[1]
    spelt_out = f"cameras: {json.dumps(rig['cameras'])}\noutputs:\n  out:\n    camera: cam\n{keys}"
    (tmp_path / "keys.yaml").write_text(spelt_out)
    assert np.array_equal(tensors(tmp_path, tmp_path / "keys.yaml", cam=frame)["out"], expected)


def test_keys_beside_the_config_win(tmp_path):
    frame, config = noise(200, 120), {"image_processor_type": "ViTImageProcessor", "resample": 1}
    rig = rig_for(tmp_path, config, interpolation="pillow_bicubic", dtype="uint8", layout="rgb_hwc")
    rig["outputs"]["out"]["size"] = [48, 32]
    assert np.array_equal(tensors(tmp_path, rig, cam=frame)["out"], pillow(frame, 48, 32))


VIT = {"image_processor_type": "ViTImageProcessor"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (VIT | {"resample": 1}, "lanczos filter"),
        (VIT | {"do_flip_channel_order": True}, "do_flip_channel_order: camwarp cannot do this step"),
        (VIT | {"image_mean": [0.5] * 4}, "has 4 channels"),
        (VIT | {"size": 100_000}, "1 to 16384"),
        ({"image_processor_type": "Qwen2VLImageProcessor"}, "does not know the steps of Qwen2VL"),
        ({"size": 224, "do_center_crop": True}, "`processor: CLIP`"),
        ({"model_type": "resnet"}, "give the preprocessor_config.json"),
        ({"pretrained_cfg": {"interpolation": "lanczos"}}, "lanczos filter"),
        ({"pretrained_cfg": {"input_size": [1, 28, 28]}}, "takes 1 channels"),
        ({"pretrained_cfg": {"crop_pct": 1e-9}}, "1 to 16384"),
        ({"imgsz": 640, "task": "depth"}, "expected one of detect"),
        ({"epochs": 3}, "unknown format"),
        ('{"size": 2', "cut short"),
    ],
)
def test_a_step_that_cannot_be_done_is_refused_by_name(tmp_path, config, message):
    error = check(tmp_path, rig_for(tmp_path, config), status=2).stderr
    assert message in error and "config.json" in error
