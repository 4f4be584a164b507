"""`camwarp replay` into a real daemon."""

import functools
import http.server
import os
import socket
import subprocess
import threading

import numpy as np
import pytest

from tests.conftest import BIN, camwarp, wait_until
from tests.tools.recordings import (
    assert_same_tensors,
    copying_rig,
    encode,
    load,
    newest,
    noise,
    paired_inputs,
    start_daemon,
    through_daemon,
    write_rig,
)


@pytest.mark.parametrize("wide_frames", [60, 25])
def test_lossless_replay_equals_warp(tmp_path, spawn, bus, wide_frames):
    rig = write_rig(tmp_path)
    args = ["--config", rig, *paired_inputs(tmp_path, 60, wide_frames)]
    camwarp("warp", *args, "--out", tmp_path / "offline")
    through_daemon(spawn, bus, rig, tmp_path / "live", [*args, "--lossless"])
    assert len(load(tmp_path / "live", "img")[0]) == wide_frames
    assert_same_tensors(tmp_path / "live", tmp_path / "offline")


def test_a_loop_goes_on_counting(tmp_path, spawn, bus):
    rig, frames = copying_rig(tmp_path), noise(3)
    video = encode(frames, tmp_path / "a.mkv", "-c:v", "ffv1")
    args = ["--config", rig, "--input", f"road={video}", "--lossless", "--loop", "--frames", 8, "--rate", 50]
    through_daemon(spawn, bus, rig, tmp_path / "live", args, ["copy"])
    tensors, metadata = load(tmp_path / "live", "copy")
    np.testing.assert_array_equal(tensors, frames[np.arange(8) % 3])
    assert newest(metadata, "frame_id") == list(range(8))
    assert newest(metadata, "capture_ns") == [index * 50_000_000 for index in range(8)]
    published = newest(metadata, "publish_ns")
    assert published[-1] - published[1] >= 5 * 20_000_000  # A busy machine can only make it longer.


def test_a_stream_url_plays(tmp_path, spawn, bus):
    rig, frames = copying_rig(tmp_path), noise(10)
    video = encode(frames, tmp_path / "a.ts", "-c:v", "libx264", "-qp", 0, "-pix_fmt", "yuv420p")
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                connection.sendall(video.read_bytes())

        threading.Thread(target=serve, daemon=True).start()
        args = ["--config", rig, "--input", f"road=tcp://127.0.0.1:{server.getsockname()[1]}", "--lossless"]
        through_daemon(spawn, bus, rig, tmp_path / "live", args, ["copy"])
    np.testing.assert_array_equal(load(tmp_path / "live", "copy")[0], frames)


def test_video_is_read_over_http(tmp_path):
    rig, frames = copying_rig(tmp_path), noise(10)
    encode(frames, tmp_path / "a.mkv", "-c:v", "ffv1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        args, url = (
            ["warp", "--config", rig, "--out", tmp_path / "out", "--input"],
            f"http://127.0.0.1:{server.server_port}",
        )
        direct = {**os.environ, "no_proxy": "127.0.0.1"}
        camwarp(*args, f"{url}/a.mkv?a=b", env=direct)
        assert "404" in camwarp(*args, f"road={url}/gone.mkv", status=2, env=direct).stderr
        server.shutdown()
    np.testing.assert_array_equal(load(tmp_path / "out", "copy")[0], frames)


def test_a_v4l2_camera_plays_at_the_rate_asked_for(tmp_path, spawn, bus):
    library = BIN.parent / "lib/test_v4l2_driver.so"
    camera = {**os.environ, "LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    rig = copying_rig(tmp_path)
    args = ["--config", rig, "--input", "road=/dev/zero", "--rate", 50, "--frames", 20]
    through_daemon(spawn, bus, rig, tmp_path / "live", [*args, "--lossless"], ["copy"], env=camera)
    tensors, metadata = load(tmp_path / "live", "copy")
    np.testing.assert_array_equal(tensors[:, :48], np.indices((20, 48, 64)).sum(0))
    np.testing.assert_array_equal(tensors[:, 48:], np.tile([100, 200], (20, 24, 32)))
    assert newest(metadata, "capture_ns") == pytest.approx([index * 20_000_000 for index in range(20)], abs=1e5)
    copying_rig(tmp_path, size=(32, 32))
    assert (
        "cannot give 32x32 at 50 Hz. YUYV comes in 64x48"
        in camwarp("replay", *args, "--bus", bus, status=2, env=camera).stderr
    )


def test_a_silent_pipe_holds_up_no_other_camera(tmp_path, spawn, bus):
    cameras = "cameras:\n  a: {size: [64, 48]}\n  b: {size: [64, 48], max_age_ms: 5000}\noutputs:\n"
    rig = write_rig(
        tmp_path,
        cameras
        + "".join(f"  of_{n}: {{camera: {n}, size: [64, 48], view: {{type: resize}}, layout: nv12}}\n" for n in "ab"),
    )
    os.mkfifo(tmp_path / "a.nv12")
    start_daemon(spawn, bus, rig)
    inputs = ["--input", f"a={tmp_path}/a.nv12", "--input", "b=-"]
    replay = spawn("camwarp", "replay", "--config", rig, "--bus", bus, *inputs, stdin=subprocess.PIPE, bufsize=0)
    listener = spawn("camwarp", "listen", "--bus", bus, "--output", "of_b", "--frames", 1, "--out", tmp_path)
    wait_until(lambda: replay.stdin.write(noise(1).tobytes()) and listener.poll() == 0, "a tensor of camera b")
    np.testing.assert_array_equal(load(tmp_path, "of_b")[0], noise(1))
    replay.terminate()
    assert replay.wait(30) == 0


def test_what_cannot_work_is_explained(tmp_path, spawn, bus):
    args = ["replay", "--config", write_rig(tmp_path), "--bus", bus]
    inputs = paired_inputs(tmp_path)
    assert "waiting for camwarpd" in camwarp(*args, *inputs, "--timeout", 0.2, status=1).stderr
    assert "V4L2" in camwarp(*args, "--input", "road=/dev/null", status=2).stderr
    assert "two inputs" in camwarp(*args, *inputs, *inputs, status=2).stderr
    assert "--rate" in camwarp(*args, *inputs, "--rate", 0, status=2).stderr
    (tmp_path / "other").mkdir()
    start_daemon(spawn, bus, copying_rig(tmp_path / "other", size=(32, 32)))
    assert "64x48 here but 32x32" in camwarp(*args, *inputs, status=2).stderr
