"""The code of docs/training.md, docs/python.md and docs/pipeline.md, as it is printed."""

import os
import re
import shlex
import subprocess
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import camwarp
from tests.conftest import BIN, ROOT
from tests.tools.recordings import noise, write_rig

# The lidar's points are red discs in the front camera, so a depth must lie on red however the picture was changed.
CHECKS = """
for pictures, matrices, depths in zip(batch["imgs"], batch["ego2img"], batch["depth"], strict=True):
    rows, columns = torch.nonzero(depths[0], as_tuple=True)
    assert len(rows) == 2 and (pictures[0, 0, rows, columns] > 2).all() and (pictures[0, 1, rows, columns] < -1.5).all()
    u, v, depth, _ = matrices[0] @ torch.tensor([11.7, 0, 0, 1])
    assert abs(depths[0, round(float(v / depth)), round(float(u / depth))] - 10) < 1e-4
plain = Samples("samples", augment=False)
assert not any(np.array_equal(plain[index]["imgs"], pictures) for index in range(2) for pictures in batch["imgs"])
in_rgb = ((np.float32(picture) / 255 - mean) / std).transpose(2, 0, 1)
assert camwarp.compare(plain[0]["imgs"][0], in_rgb).cause in ("none", "rounding")
trained_on = plain[tensors["imgs"].frame_id % 2]
assert all(np.array_equal(inputs[name][0], trained_on[name]) for name in inputs)
filled = torch.zeros(2, 6, 3, 256, 704)
cameras = plain.pipeline.rig.cameras
frames = {name: torch.from_numpy(camwarp.load_image(f"samples/{name}/000001.jpg")) for name in cameras}
plain.pipeline.process(frames, out={"imgs": filled[1]})
assert np.array_equal(filled[1], plain[1]["imgs"])
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def write_samples(folder, cameras):
    random = np.random.default_rng(0)
    for name in [*cameras, "lidar"]:
        (folder / name).mkdir(parents=True)
    for index in range(2):
        np.save(folder / f"lidar/{index:06}.npy", [[11.7, 0, 0], [16.7, 1, -1]])
        for camera in cameras:
            bgr = cv2.resize(random.integers(0, 256, (18, 32, 3), np.uint8), (1600, 900), interpolation=cv2.INTER_CUBIC)
            for centre in (800, 639), (716, 660):
                cv2.circle(bgr, centre, 9, (0, 0, 255), -1)
            cv2.imwrite(str(folder / camera / f"{index:06}.jpg"), bgr)


@pytest.mark.full
@pytest.mark.timeout(600)
def test_from_jpegs_to_a_batch_and_to_the_car(tmp_path, spawn, bus, models_python, monkeypatch):
    monkeypatch.setenv("CAMWARP_BUS", str(bus))
    (tmp_path / "six.yaml").write_text(blocks("training.md", "yaml")[0])
    write_samples(tmp_path / "samples", camwarp.Rig(tmp_path / "six.yaml").cameras)
    *training, car = blocks("training.md", "python")
    # The programs start only once the loader has had the processor.
    program = "\n".join([*training, "print('trained', flush=True); input()", car, CHECKS])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([models_python, "-c", program], cwd=tmp_path, **pipes) as python:
        try:
            printed = [python.stdout.readline() for _ in range(3)]
            for command in blocks("training.md", "sh")[0].replace("\\\n", "").split("&")[:-1]:
                spawn(*shlex.split(command), cwd=tmp_path)
            printed.append(python.communicate("\n", timeout=300)[0])
        finally:
            python.kill()
    assert python.returncode == 0
    promised = re.findall(r"print\(.*\)  # (.*\n)", "".join([*training, car]))
    assert [line for line in printed if line != "trained\n"] == promised


def test_the_call_for_modeld():
    (code,) = [block for block in blocks("python.md", "python") if "VisionBuf" in block]
    exec(code, names := {})
    frames, buffers = [noise(1, seed, (1928, 1208))[0] for seed in (1, 2)], []
    for frame in frames:
        rows = np.zeros((2346, 2048), np.uint8)
        rows[:1208, :1928], rows[1216:1820, :1928] = frame[:1208], frame[1208:]
        buffers.append(SimpleNamespace(data=rows.ravel().data, width=1928, height=1208, stride=2048, uv_offset=2490368))
    corners = (100, 40), (600, 900)
    names["prepare"](*buffers, *(np.float32([[1, 0, left], [0, 1, top], [0, 0, 1]]) for left, top in corners))
    for name, frame, (left, top) in zip(("img", "big_img"), frames, corners, strict=True):
        newest = names["inputs"][name][0, 6:]
        np.testing.assert_array_equal(newest[0], frame[top : top + 256 : 2, left : left + 512 : 2])
        np.testing.assert_array_equal(newest[5], frame[1208 + top // 2 :][:128, left + 1 : left + 512 : 2])


def test_the_cpp_example_gives_pythons_tensors(tmp_path):
    output = "{camera: road, size: [30, 20], view: {type: resize}, layout: yuv6, history: [-1, 0], side: {present: p}}"
    rig = write_rig(tmp_path, f"cameras:\n  road: {{size: [64, 48]}}\noutputs:\n  img: {output}\n")
    noise(3).tofile(clip := tmp_path / "clip.nv12")
    pipeline = camwarp.Pipeline(rig)
    wanted = [
        f"{name} {number}: {tensor.nbytes} bytes, sum {tensor.view(np.uint8).sum()}"
        for number, frame in enumerate(noise(3), 1)
        for name, tensor in pipeline.process({"road": frame}).items()
    ]
    assert subprocess.check_output([BIN / "run_pipeline", rig, clip], text=True).splitlines() == wanted
    os.truncate(clip, 5000)
    assert subprocess.run([BIN / "run_pipeline", rig, clip], capture_output=True).returncode == 1
