"""Synthetic frames, videos and rigs, and the running of replays, for the tests of warp, replay, record and info."""

import json
import subprocess

import numpy as np

from tests.conftest import camwarp, wait_until

WIDTH, HEIGHT = 64, 48

PAIRED_RIG = """
cameras:
  road: {size: [64, 48], lens: {model: pinhole, focal: 60}, max_age_ms: 5000}
  wide: {size: [64, 48], lens: {model: pinhole, focal: 30}, max_age_ms: 5000}
outputs:
  img: {camera: road, size: [32, 16], view: {type: pinhole, focal: 40}, layout: yuv6, history: [-2, 0]}
  big_img: {camera: wide, size: [32, 16], view: {type: pinhole, focal: 20}, layout: yuv6, history: [-2, 0]}
sets:
  driving: {outputs: [img, big_img], tolerance_ms: 10}
"""
PAIRED_OUTPUTS = ["img", "big_img"]


def write_rig(folder, text=PAIRED_RIG):
    path = folder / "rig.yaml"
    path.write_text(text)
    return path


def copying_rig(folder, color="{}", size=(WIDTH, HEIGHT)):
    """Its output `copy` is the camera's frame itself, as NV12."""
    return write_rig(
        folder,
        f"cameras:\n  road: {{size: {list(size)}, color: {color}, max_age_ms: 5000}}\n"
        f"outputs:\n  copy: {{camera: road, size: {list(size)}, view: {{type: resize}}, layout: nv12}}\n",
    )


def noise(count, seed=0, size=(WIDTH, HEIGHT)):
    return np.random.default_rng(seed).integers(0, 256, (count, size[1] * 3 // 2, size[0]), np.uint8)


def paired_inputs(folder, road=20, wide=20):
    noise(road, 1).tofile(folder / "road.nv12")
    noise(wide, 2).tofile(folder / "wide.nv12")
    return ["--input", f"road={folder}/road.nv12", "--input", f"wide={folder}/wide.nv12"]


def ffmpeg(*args, **options):
    return subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *map(str, args)], check=True, stdout=subprocess.PIPE, **options
    ).stdout


def encode(frames, path, *args, rate=20, before=()):
    size = f"{frames.shape[2]}x{frames.shape[1] * 2 // 3}"
    raw = ["-f", "rawvideo", "-pix_fmt", "nv12", "-s", size, "-r", rate, *before, "-i", "-"]
    ffmpeg(*raw, *args, f"file:{path}", input=frames.tobytes())
    return path


def load(folder, name):
    """An output's tensors and their metadata."""
    lines = (folder / f"{name}.jsonl").read_text().splitlines()
    return np.load(folder / f"{name}.npy"), [json.loads(line) for line in lines]


def newest(metadata, key):
    return [next(source[key] for source in line["sources"] if source["history"] == 0) for line in metadata]


def assert_same_tensors(one, other, names=PAIRED_OUTPUTS):
    for name in names:
        (tensors, metadata), (expected, expected_metadata) = load(one, name), load(other, name)
        np.testing.assert_array_equal(tensors, expected)
        for key in ("frame_id", "capture_ns", "end_ns", "calibration_id"):
            assert newest(metadata, key) == newest(expected_metadata, key)


def info(path):
    return json.loads(camwarp("info", path, "--json").stdout)


def start_saving(spawn, bus, out, names):
    listeners = [spawn("camwarp", "listen", "--bus", bus, "--output", name, "--out", out) for name in names]
    wait_until(lambda: all("waiting for" in listener.output() for listener in listeners), "listen to start")
    return listeners


def start_recording(spawn, bus, log, *args, **options):
    recorder = spawn("camwarp", "record", "--bus", bus, "--out", log, *args, **options)
    wait_until(lambda: "waiting for" in recorder.output() or "recording" in recorder.output(), "record to start")
    return recorder


def start_daemon(spawn, bus, rig):
    return spawn("camwarpd", "--config", rig, "--bus", bus, "--backend", "cpu")


def through_daemon(spawn, bus, rig, out, replay_args, names=PAIRED_OUTPUTS, **options):
    """Runs replay, camwarpd and `listen --out`, all to their end."""
    listeners = start_saving(spawn, bus, out, names)
    daemon = start_daemon(spawn, bus, rig)
    done = camwarp("replay", *replay_args, "--bus", bus, **options)
    assert [listener.wait(30) for listener in listeners] == [0] * len(names)
    daemon.terminate()
    assert daemon.wait(30) == 0
    return done
