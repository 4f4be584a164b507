"""Layouts, types, colour and pixel formats, from frame to file."""

import cv2
import numpy as np
import pytest

from tests.transforms.workbench import flat_planes, matrix_view, noise_planes, nv12, one_camera, warp, yuv6

SAME = {"size": [48, 20], "view": {"type": "resize"}}
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BARS = np.array([[r, g, b] for g in (255, 0) for r in (255, 0) for b in (255, 0)] + [[200, 120, 40], [90, 90, 90]])


def test_every_layout_in_every_type(tmp_path):
    y, u, v = noise_planes(48, 20)
    layouts = ("yuv6", "nv12", "i420", "y", "rgb_chw", "rgb_hwc", "bgr_chw", "bgr_hwc")
    dtypes = ("uint8", "int8", "float16", "float32")
    outputs = {f"{layout}-{dtype}": {"layout": layout, "dtype": dtype} for layout in layouts for dtype in dtypes}
    tensors = warp(tmp_path, one_camera({"size": [48, 20]}, outputs, **SAME), cam=nv12(y, u, v))
    rgb = tensors["rgb_hwc-uint8"][0]
    expected = {
        "yuv6": yuv6(y, u, v),
        "nv12": np.vstack([y, np.dstack([u, v]).reshape(10, 48)]),
        "i420": np.vstack([y, u.reshape(5, 48), v.reshape(5, 48)]),
        "y": y,
        "rgb_hwc": rgb,
        "rgb_chw": rgb.transpose(2, 0, 1),
        "bgr_hwc": rgb[..., ::-1],
        "bgr_chw": rgb[..., ::-1].transpose(2, 0, 1),
    }
    for name, tensor in tensors.items():
        layout, dtype = name.split("-")
        assert tensor.dtype == dtype
        assert np.array_equal(tensor[0], expected[layout].astype(int) - 128 * (dtype == "int8")), name
    assert len(tensors) == 32

    # RGB takes chroma at every pixel, from samples centred among four.
    full = [cv2.resize(plane.astype(np.float32), (48, 20)) - 128 for plane in (u, v)]
    red = np.clip((y - 16.0) * 255 / 219 + 1.402 * 255 / 224 * full[1], 0, 255)
    blue = np.clip((y - 16.0) * 255 / 219 + 1.772 * 255 / 224 * full[0], 0, 255)
    assert np.abs(rgb[..., 0] - red).max() < 1.6 and np.abs(rgb[..., 2] - blue).max() < 1.6


def test_colour_bars_in_both_matrices_and_ranges(tmp_path):
    rig, frames = {"cameras": {}, "outputs": {}}, {}
    for matrix, (kr, kb) in {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}.items():
        for color_range, (black, luma_span, chroma_span) in {"limited": (16, 219, 224), "full": (0, 255, 255)}.items():
            red, green, blue = BARS.T / 255
            luma = kr * red + (1 - kr - kb) * green + kb * blue
            differences = [(blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)]
            rows = [
                np.repeat(black + luma_span * luma, 16),
                *(np.repeat(128 + chroma_span * d, 4) for d in differences),
            ]
            y, u, v = (np.clip(np.round(row), 0, 255).astype(np.uint8) for row in rows)
            name = f"{matrix}-{color_range}"
            frames[name] = nv12(np.tile(y[::2], (2, 1)), u[None], v[None])
            rig["cameras"][name] = {"size": [80, 2], "color": {"matrix": matrix, "range": color_range}}
            rig["outputs"][name] = {"camera": name, "size": [80, 2], "view": {"type": "resize"}, "layout": "rgb_hwc"}
    tensors = warp(tmp_path, rig, **frames)
    for name in frames:
        assert np.abs(tensors[name][0, 0, 4::8] - BARS).max() <= 1, name


def test_normalisation_and_quantisation_are_per_channel(tmp_path):
    normalize = {"divisor": 255, "mean": MEAN, "std": STD}
    outputs = {
        "bytes": {},
        "float32": {"dtype": "float32", "normalize": normalize},
        "float16": {"dtype": "float16", "normalize": normalize, "layout": "rgb_chw"},
        "bgr": {"dtype": "float32", "normalize": normalize, "layout": "bgr_hwc"},
        "int8": {"dtype": "int8", "normalize": normalize, "quantize": {"scale": 0.015, "zero_point": -14}},
    }
    rig = one_camera({"size": [48, 20]}, outputs, **SAME, layout="rgb_hwc")
    frames = nv12(*noise_planes(48, 20)) + nv12(*flat_planes(48, 20, (81, 90, 240)))
    tensors = warp(tmp_path, rig, cam=frames)
    exact = (tensors["bytes"] / 255 - MEAN) / STD
    assert np.array_equal(tensors["float32"], exact.astype(np.float32))
    assert np.array_equal(tensors["float16"], exact.astype(np.float16).transpose(0, 3, 1, 2))
    assert np.array_equal(tensors["bgr"], ((tensors["bytes"][..., ::-1] / 255 - MEAN) / STD).astype(np.float32))
    assert np.array_equal(tensors["int8"], np.clip(np.rint(exact / 0.015) - 14, -128, 127))
    assert tensors["float32"][1, 0, 0] == pytest.approx([2.249, -2.036, -1.804], abs=0.02)  # Pure red.


def test_an_rgb_border_is_exactly_border_value_and_does_not_tint_the_picture(tmp_path):
    outputs = {
        "bars": {"view": {"type": "resize", "fit": "letterbox"}},
        "constant": {"view": matrix_view([1, 0, 0, 0, 1, -14]), "border": "constant"},
    }
    rig = one_camera({"size": [48, 20]}, outputs, size=[48, 48], layout="bgr_hwc", border_value=[255, 3, 77])
    for name, tensor in warp(tmp_path, rig, cam=nv12(*flat_planes(48, 20, (235, 128, 128)))).items():
        assert (tensor[0, 14:34] == 255).all(), name
        assert (tensor[0, :14] == (255, 3, 77)).all() and (tensor[0, 34:] == (255, 3, 77)).all(), name


def test_nv21_and_i420_frames_give_the_tensors_of_nv12(tmp_path):
    y, u, v = noise_planes(47, 21)
    frames = {"nv12": nv12(y, u, v), "nv21": nv12(y, v, u), "i420": y.tobytes() + u.tobytes() + v.tobytes()}
    output = {"size": [40, 24], "view": matrix_view([1.2, 0.1, -2, -0.1, 0.9, 1])}
    rig = {
        "cameras": {name: {"size": [47, 21], "format": name} for name in frames},
        "outputs": {name: {"camera": name, **output} for name in frames},
    }
    for name, frame in frames.items():
        (tmp_path / f"frame.{name}").write_bytes(frame)
    tensors = warp(tmp_path, rig, **{name: tmp_path / f"frame.{name}" for name in frames})
    assert np.array_equal(tensors["nv21"], tensors["nv12"]) and np.array_equal(tensors["i420"], tensors["nv12"])
    assert not np.array_equal(tensors["nv12"][0, 4], tensors["nv12"][0, 5])
