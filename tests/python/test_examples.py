import re
import subprocess
import sys
import zlib
from argparse import Namespace

import cv2
import numpy as np
import onnx
import pytest

import camwarp
from tests.conftest import ROOT, wait_until
from tests.tools.recordings import copying_rig, noise, start_daemon, write_rig

EXAMPLES = ROOT / "tools/examples"
CAMERAS = "cameras:\n  road: {size: [64, 48], max_age_ms: 5000}\n"


@pytest.fixture
def example(tmp_path):
    """Starts one. `process.output()` is what it has printed so far."""
    processes = []

    def start(name, *args):
        log = tmp_path / f"example-{len(processes)}.log"
        with log.open("wb") as stream:
            process = subprocess.Popen([sys.executable, EXAMPLES / name, *map(str, args)], stdout=stream, stderr=stream)
        process.output = log.read_text
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()
        print(process.output())


@pytest.fixture
def run_onnx(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return __import__("run_onnx")


def play_until_exit(process, bus, frames):
    """Publishes the same frames, by camera, again and again."""
    cameras = {name: camwarp.FramePublisher(name, (f.shape[1], f.shape[0] * 2 // 3), bus) for name, f in frames.items()}
    for index in range(1500):
        for name, camera in cameras.items():
            camera.publish(frames[name], capture_ns=index * 20_000_000)
        try:
            return process.wait(0.05)
        except subprocess.TimeoutExpired:
            continue
    pytest.fail("the example did not end")


def cast_model(path, inputs):
    """For each input, by its (element type, shape), an output NAME_f with its values as float32."""
    declared = ", ".join(f"{kind}[{','.join(map(str, shape))}] {name}" for name, (kind, shape) in inputs.items())
    outputs = ", ".join(f"float[{','.join(map(str, shape))}] {name}_f" for name, (_, shape) in inputs.items())
    nodes = "\n".join(f"{name}_f = Cast<to = 1>({name})" for name in inputs)
    text = f'<ir_version: 9, opset_import: ["": 17]> made ({declared}) => ({outputs}) {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def test_inline_tensors_need_no_camwarp(tmp_path, spawn, bus, example, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    start_daemon(spawn, bus, copying_rig(tmp_path))
    reader, (frame,) = example("read_inline.py", bus, "copy", 2), noise(1)
    assert play_until_exit(reader, bus, {"road": frame}) == 0
    assert re.findall(r"frame \d+: (.*)", reader.output()) == [f"uint8 [72, 64], crc {zlib.crc32(frame)}"] * 2


def test_a_model_with_openpilots_two_inputs(tmp_path, spawn, bus, example):
    image = ("uint8", [1, 12, 128, 256])
    model = cast_model(tmp_path / "m.onnx", {"img": image, "big_img": image, "desire": ("float16", [1, 25, 8])})
    rig = write_rig(
        tmp_path, camwarp.Rig("openpilot-tici").text.replace("    lens:", "    max_age_ms: 5000\n    lens:")
    )
    start_daemon(spawn, bus, rig)
    consumer = example("run_onnx.py", model, "--bus", bus, "--zeros", "desire", "--frames", 6)
    frames = {"road": noise(1, 1, (1928, 1208))[0] // 2, "wide": noise(1, 2, (1928, 1208))[0]}
    assert play_until_exit(consumer, bus, frames) == 0

    pipeline = camwarp.Pipeline(rig)
    wanted = [pipeline.process(frames) for _ in range(5)][-1]
    means = dict(re.findall(r"(\w+)_f has mean ([\d.]+)", consumer.output().splitlines()[-1]))
    assert float(means.pop("desire")) == 0
    assert {name: float(mean) for name, mean in means.items()} == pytest.approx(
        {name: tensor.mean() for name, tensor in wanted.items()}, rel=1e-5
    )


def test_the_rig_lines_printed_on_a_mismatch_do_fit(tmp_path, spawn, bus, example):
    inputs = {
        "copy": ("float", ["batch", 3, 20, 30]),
        "packed": ("uint8", [1, 12, 8, 16]),
        "last": ("int8", [1, 20, 30, 3]),
        "grey": ("float16", [1, 1, 20, 30]),
    }
    daemon = start_daemon(spawn, bus, copying_rig(tmp_path))
    wrong = example("run_onnx.py", cast_model(tmp_path / "one.onnx", {"copy": inputs["copy"]}), "--bus", bus)
    assert play_until_exit(wrong, bus, {"road": noise(1)[0]}) == 2
    assert "but the daemon makes uint8 [72, 64]" in wrong.output() and "size: [30, 20]" in wrong.output()

    model = cast_model(tmp_path / "all.onnx", inputs)
    absent = example("run_onnx.py", model, "--bus", bus, "--timeout", 1000)
    assert absent.wait(60) == 2
    assert 'wants "packed", "last", "grey"' in absent.output()
    daemon.terminate()
    daemon.wait(30)
    start_daemon(spawn, bus, write_rig(tmp_path, CAMERAS + absent.output()[absent.output().index("outputs:") :]))
    assert play_until_exit(example("run_onnx.py", model, "--bus", bus, "--frames", 1), bus, {"road": noise(1)[0]}) == 0


def test_the_best_local_provider_on_offer_is_asked_for(tmp_path, run_onnx, monkeypatch):
    offered, asked = ["CUDAExecutionProvider", "AzureExecutionProvider", "CPUExecutionProvider"], []
    open_session = run_onnx.onnxruntime.InferenceSession

    def on_the_cpu(model, settings, providers):
        asked.extend(providers)
        return open_session(model, settings, providers=providers[-1:])

    monkeypatch.setattr(run_onnx.onnxruntime, "get_available_providers", lambda: offered)
    monkeypatch.setattr(run_onnx.onnxruntime, "InferenceSession", on_the_cpu)
    run_onnx.open_session(cast_model(tmp_path / "m.onnx", {"copy": ("uint8", [72, 64])}))
    assert asked == ["CUDAExecutionProvider", "CPUExecutionProvider"]


def test_a_slow_model_gets_the_newest_tensor(tmp_path, spawn, bus, run_onnx):
    rig = copying_rig(tmp_path)
    noise(5).tofile(tmp_path / "road.nv12")
    start_daemon(spawn, bus, rig)
    spawn(
        "camwarp", "replay", "--config", rig, "--bus", bus, "--input", tmp_path / "road.nv12", "--loop", "--rate", 100
    )
    model = cast_model(tmp_path / "m.onnx", {"copy": ("uint8", [72, 64])})
    witness = camwarp.Subscriber("copy", bus, timeout_s=30)
    lags, published = [], 0
    for tensors, _ in run_onnx.results(Namespace(model=model, bus=bus, zeros=[], frames=8, timeout=30)):
        lags.append(published - tensors["copy"].sequence)
        # The model is "busy" for six tensors. A queue would fall further behind each time.
        while (published := witness.receive().sequence) < tensors["copy"].sequence + 6:
            pass
    assert np.median(lags[1:]) <= 0


def test_twinlitenet_sees_what_it_sees_after_opencv(data, run_onnx):
    session = run_onnx.open_session(data / "model/twinlitenet.onnx")
    video = cv2.VideoCapture(str(data / "road/highway.mp4"))
    tensors = camwarp.read(data / "road/highway.mp4", EXAMPLES / "lanes.yaml", outputs=["images"], frames=101)
    for tensor in tensors:
        bgr = video.read()[1]
        if tensor.frame_id % 100 == 0:
            by_opencv = cv2.dnn.blobFromImage(bgr, 1 / 255, (640, 360), swapRB=True)
            ours, theirs = (session.run(["da", "ll"], {"images": each}) for each in (tensor.data[None], by_opencv))
            for one, other, least_share in zip(ours, theirs, (0.2, 0.01), strict=True):
                mask, wanted = one[0].argmax(axis=0), other[0].argmax(axis=0)
                print(f"frame {tensor.frame_id}: {(mask == wanted).mean():.2%} agree")
                assert (mask == wanted).mean() >= 0.99 and mask.mean() > least_share
    assert tensor.frame_id == 100


def test_lanes_are_drawn_through_the_daemon(tmp_path, data, spawn, bus, example):
    rig = EXAMPLES / "lanes.yaml"
    start_daemon(spawn, bus, rig)
    video = tmp_path / "lanes.mp4"
    consumer = example("draw_lanes.py", data / "model/twinlitenet.onnx", "--bus", bus, "--out", video, "--frames", 2)
    wait_until(lambda: "waiting for" in consumer.output(), "the model to load", 60)
    spawn("camwarp", "replay", "--config", rig, "--bus", bus, "--input", data / "road/highway.mp4", "--loop")
    assert consumer.wait(90) == 0
    blue, green, red = cv2.split(cv2.VideoCapture(str(video)).read()[1].astype(np.int16))
    assert green.shape == (540, 960)
    assert (green - np.maximum(red, blue) > 40)[400:, 400:600].mean() > 0.9
    assert 0.01 < (red - green > 100).mean() < 0.06
