"""The exact resizes against Pillow and OpenCV themselves."""

import platform
import re

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.conftest import ROOT
from tests.transforms.workbench import noise_frame, one_camera, warp

# OpenCV's builds for ARM have a linear resize of their own.
FILTERS = ["pillow_bilinear", "pillow_bicubic", *(["opencv_linear"] if platform.machine() == "x86_64" else [])]
TO_RGB = {
    "nv12": cv2.COLOR_YUV2RGB_NV12,
    "nv21": cv2.COLOR_YUV2RGB_NV21,
    "i420": cv2.COLOR_YUV2RGB_I420,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "bgr": cv2.COLOR_BGR2RGB,
    "rgba": cv2.COLOR_RGBA2RGB,
    "bgra": cv2.COLOR_BGRA2RGB,
    "mono": cv2.COLOR_GRAY2RGB,
}
CAMERAS_A_RIG = 20


def resized(rgb, size, interpolation):
    if interpolation == "opencv_linear":
        return cv2.resize(rgb, size)
    method = Image.Resampling.BICUBIC if interpolation == "pillow_bicubic" else Image.Resampling.BILINEAR
    # Two calls keep the horizontal pass first in every version of Pillow.
    return np.asarray(Image.fromarray(rgb).resize((size[0], len(rgb)), method).resize(size, method))


def random_side(random):
    return int(random.integers(1, 5) if random.random() < 0.1 else random.integers(5, 200))


def check_resizes(folder, random, sources):
    """`sources` has each camera's pixel format, its file, and the RGB picture that the libraries make of it."""
    rig, wanted = {"cameras": {}, "outputs": {}}, {}
    for index, (pixel_format, _, rgb) in enumerate(sources):
        rig["cameras"][f"c{index}"] = {"size": rgb.shape[1::-1], "format": pixel_format}
        size = (random_side(random), random_side(random))
        for interpolation in FILTERS:
            name = f"c{index}-{pixel_format}-{interpolation}"
            output = {"camera": f"c{index}", "size": size, "layout": "rgb_hwc", "interpolation": interpolation}
            rig["outputs"][name] = {**output, "view": {"type": "resize", "fit": "stretch"}}
            wanted[name] = resized(rgb, size, interpolation)
    tensors = warp(folder, rig, **{f"c{index}": file for index, (_, file, _) in enumerate(sources)})
    assert tensors.keys() == wanted.keys()
    for name, picture in wanted.items():
        assert np.array_equal(tensors[name][0], picture), name


@pytest.mark.parametrize(
    "formats", [["rgb"]] * 5 + [["nv12"]] * 5 + [list(TO_RGB)] * 2, ids=lambda formats: "+".join(formats)
)
def test_raw_frames_of_random_sizes(tmp_path, request, formats):
    random = np.random.default_rng(list(request.node.name.encode()))
    sources = []
    for index in range(CAMERAS_A_RIG):
        pixel_format = formats[index % len(formats)]
        multiple = 2 if pixel_format in ("nv12", "nv21", "i420", "uyvy", "yuyv") else 1  # OpenCV needs whole pairs.
        frame = noise_frame(pixel_format, multiple * random_side(random), multiple * random_side(random), random)
        if index % 4 == 0:
            frame = np.where(frame > 127, 255, 0).astype(np.uint8)  # Bicubic overshoots at both ends.
        frame.tofile(file := tmp_path / f"{index}.{pixel_format}")
        rgb = frame if pixel_format == "rgb" else cv2.cvtColor(frame, TO_RGB[pixel_format])
        sources.append((pixel_format, file, rgb))
    check_resizes(tmp_path, random, sources)


@pytest.mark.parametrize("seed", range(5))
def test_jpeg_files_of_random_sizes(tmp_path, seed):
    random, sources = np.random.default_rng(seed), []
    for index in range(CAMERAS_A_RIG):
        noise = noise_frame("rgb", random_side(random), random_side(random), random)
        Image.fromarray(noise).save(file := tmp_path / f"{index}.jpg", quality=90, subsampling=index % 3)
        sources.append(("rgb", file, np.asarray(Image.open(file))))
    check_resizes(tmp_path, random, sources)


def test_crops_flips_and_turns_are_those_of_bevdets_loader(tmp_path):
    random = np.random.default_rng(7)
    frame = noise_frame("rgb", 400, 225, random)
    frame.tofile(tmp_path / "frame.rgb")
    outputs, wanted = {}, {}
    for index in range(40):
        scale, flip = random.uniform(0.3, 0.6), bool(random.integers(2))
        scaled, angle_deg = (int(400 * scale), int(225 * scale)), random.uniform(-1, 1) * (0, 5.4, 180)[index % 3]
        left, top = (int(value) for value in random.integers(-20, 60, 2))
        view = {"type": "resize", "scaled_size": scaled, "offset": [-left, -top], "flip": flip, "rotate_deg": angle_deg}
        outputs[f"o{index}"] = {"view": view}
        image = Image.fromarray(frame).resize(scaled).crop((left, top, left + 176, top + 64))
        wanted[f"o{index}"] = (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else image).rotate(angle_deg)
    common = {"size": [176, 64], "layout": "rgb_hwc", "interpolation": "pillow_bicubic"}
    rig = one_camera({"size": [400, 225], "format": "rgb"}, outputs, **common)
    tensors = warp(tmp_path, rig, cam=tmp_path / "frame.rgb")
    for name, image in wanted.items():
        assert np.array_equal(tensors[name][0], image), outputs[name]


def scrambled(first, count):
    values = np.arange(first + 1, first + count + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    return (values ^ values >> 15) * np.uint32(0x85EBCA6B)


def digest_of_resizes(interpolation):
    """As in exact_resize_test.cc."""
    drawn, tensors = 0, []

    def random_bytes(*shape):
        nonlocal drawn
        values = scrambled(drawn, int(np.prod(shape)))
        drawn += len(values)
        return (values >> 24).astype(np.uint8).reshape(shape)

    for index in range(300):
        width, height, *size = (1 + int(byte) % 70 for byte in random_bytes(4))
        if index % 2 == 1:
            rgb = cv2.cvtColor(random_bytes(3 * height, 2 * width), TO_RGB["nv12"])
        else:
            rgb = random_bytes(height, width, 3)
        tensors.append(resized(rgb, tuple(size), interpolation).ravel())
    joined = np.concatenate(tensors)
    return int(((scrambled(0, len(joined)) | 1).astype(np.uint64) * joined).sum())


@pytest.mark.parametrize("interpolation", FILTERS)
def test_the_digests_that_aarch64_is_held_to_are_the_libraries(interpolation):
    source = (ROOT / "tests/transforms/exact_resize_test.cc").read_text()
    stored = re.search(rf"k{interpolation.replace('_', '')}Digest = (\w+);", source, re.IGNORECASE)[1]
    assert int(stored, 16) == digest_of_resizes(interpolation)
