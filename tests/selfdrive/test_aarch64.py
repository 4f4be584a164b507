"""The daemon built for aarch64 makes, under qemu, the bytes that this machine makes."""

import subprocess

import numpy as np
import pytest

from tests.conftest import ROOT, camwarp, wait_until
from tests.tools.recordings import load, noise, start_saving, write_rig
from tools.build.variants import SYSROOT

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

SIZE = (320, 200)
LENSES = {
    "pinhole": [],
    "radtan": [-0.3, 0.1, 0.001, -0.002, -0.01, 0.02, 0.01, 0.001, 0.001, 0.002, 0.003, 0.001, 0.01, -0.02],
    "fisheye": [-0.03, 0.004, 0.001, -0.0002],
    "double_sphere": [-0.2, 0.6],
    "eucm": [0.6, 1.1],
    "omni": [0.9, -0.1, 0.02, 0.001, 0.002],
    "adobe_rectilinear": [-0.1, 0.02, 0.001],
    "adobe_fisheye": [-0.03, 0.002],
    "ptgui_rectilinear": [0.01, -0.03, 0.02],
    "ptgui_fisheye": [0.01, -0.03, 0.02],
}
PINHOLE = "view: {type: pinhole, focal: 90.3, rpy_deg: [3, 5, -7]}"
OUTPUTS = {
    **{f"by_{model}": f"camera: {model}, {PINHOLE}, layout: yuv6" for model in LENSES},
    "ground": f"cameras: {list(LENSES)}, view: {{type: ground, metres_per_pixel: 0.05}}, blend: feather, layout: nv12",
    "sphere": f"cameras: {list(LENSES)}, view: {{type: equirect}}, layout: rgb_hwc",
    "cylinder": "camera: fisheye, view: {type: cylinder, focal: 70}, border: reflect, layout: i420, history: [-1, 0]",
    "area": "camera: pinhole, view: {type: resize, fit: letterbox}, interpolation: area, layout: rgb_chw, "
    "dtype: float32, normalize: {divisor: 255, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}",
    "half": f"camera: radtan, {PINHOLE}, interpolation: nearest, layout: bgr_chw, dtype: float16",
}


def rig_text():
    lines = ["cameras:"]
    for number, (model, terms) in enumerate(LENSES.items()):
        lens = f"{{model: {model}, focal: 120.7, coefficients: {terms}}}"
        pose = f"{{rpy_deg: [1.1, 20.3, {number * 7.7}], position_m: [0.1, 0.2, 1.3]}}"
        lines.append(f"  {model}: {{size: {list(SIZE)}, lens: {lens}, pose: {pose}}}")
    lines += ["outputs:", *(f"  {name}: {{size: [192, 96], {rest}}}" for name, rest in OUTPUTS.items())]
    return "\n".join(lines) + "\n"


def test_the_arm_daemon_gives_the_same_bytes(tmp_path, spawn, bus):
    program = "build/aarch64/bin/camwarpd"
    subprocess.run(["scons", "-Q", "werror=1", "variant=aarch64", program], cwd=ROOT, check=True)
    config = ["--config", write_rig(tmp_path, rig_text())]
    inputs = []
    for seed, model in enumerate(LENSES):
        noise(4, seed, SIZE).tofile(tmp_path / f"{model}.nv12")
        inputs += ["--input", f"{model}={tmp_path}/{model}.nv12"]
    camwarp("warp", *config, *inputs, "--backend", "reference", "--out", tmp_path / "here")

    listeners = start_saving(spawn, bus, tmp_path / "arm", OUTPUTS)
    daemon = spawn("/usr/bin/qemu-aarch64", "-L", SYSROOT, ROOT / program, *config, "--bus", bus, "--backend", "cpu")
    wait_until(lambda: "cpu:neon" in daemon.output(), "the daemon", 300)
    camwarp("replay", *config, *inputs, "--bus", bus, "--lossless")
    assert [listener.wait(60) for listener in listeners] == [0] * len(OUTPUTS)

    for name in OUTPUTS:
        on_arm, here = load(tmp_path / "arm", name)[0], load(tmp_path / "here", name)[0]
        assert len(here) == 4 and len(np.unique(here)) > 100, name
        assert on_arm.tobytes() == here.tobytes(), name
