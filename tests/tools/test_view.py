"""`camwarp render` and `camwarp view`."""

import signal
import subprocess

import cv2
import numpy as np
import pytest

from tests.conftest import BIN, camwarp
from tests.selfdrive.recordings.video.clips import (
    AV_FORMATS,
    LOSSLESS,
    SIZE,
    assert_like,
    copying_rig,
    encode,
    picture,
    pictures,
    save,
)
from tests.tools.recordings import ffmpeg
from tests.transforms.workbench import RIGS, flat_planes, matrix_view, nv12, one_camera, render, rig_file, warp

OUTLINE_BGR = (90, 255, 0)


def test_the_rendered_road_moves_under_a_still_sky(tmp_path):
    frames = np.fromfile(render(tmp_path, RIGS / "dashcam.yaml", "road", 2), np.uint8).reshape(2, 810, 960)
    assert np.array_equal(frames[0, :268], frames[1, :268])
    assert np.mean(frames[0, 400:540] != frames[1, 400:540]) > 0.3

    camwarp("render", "--config", RIGS / "dashcam.yaml", "--out", tmp_path / "road.png")
    decoded = cv2.cvtColor(frames[0], cv2.COLOR_YUV2BGR_NV12).astype(int)
    assert np.abs(decoded - cv2.imread(str(tmp_path / "road.png"))).mean() < 1.5


def test_a_rendered_dual_fisheye_stitches_to_a_level_horizon(tmp_path):
    rig = RIGS / "panorama.yaml"
    tensor = warp(tmp_path, rig, ["cpu"], dual=render(tmp_path, rig, "dual"))["panorama"][0]
    bgr = cv2.cvtColor(tensor, cv2.COLOR_YUV2BGR_NV12).astype(int)
    assert (bgr[240, :, 0] > bgr[240, :, 2]).all() and bgr[:240].min() > 50  # Sky, with no gap at the seams.
    sideways = np.r_[216:296, 728:808]
    assert (bgr[275, sideways, 1] > bgr[275, sideways, 0] + 20).all()  # Grass.


@pytest.fixture
def crop_rig(tmp_path):
    output = {"size": [40, 20], "view": matrix_view([2, 0, 30, 0, 2, 10]), "dtype": "float32", "history": [-1, 0]}
    rig = one_camera({"size": [160, 80]}, {"out": output}, layout="yuv6", normalize={"divisor": 255, "mean": 0.5})
    (tmp_path / "red.nv12").write_bytes(nv12(*flat_planes(160, 80, (81, 90, 240))))
    return rig_file(tmp_path, rig)


def assert_is_crop_sheet(path):
    sheet = cv2.imread(str(path))
    rows, columns = np.nonzero((sheet == OUTLINE_BGR).all(2))
    assert (columns.min(), columns.max(), rows.min(), rows.max()) == (30, 109, 10, 49)
    assert sheet.shape == (80, 208, 3)
    for part in (sheet[15:45, 35:105], sheet[30:50, 168:]):  # Inside the outline, and the tensor.
        assert np.abs(part.astype(int) - (0, 0, 255)).max() <= 1


def test_view_draws_the_footprint_beside_the_decoded_tensor(tmp_path, crop_rig):
    camwarp("view", "--config", crop_rig, "--input", f"cam={tmp_path}/red.nv12", "--out", tmp_path / "sheet.png")
    assert_is_crop_sheet(tmp_path / "sheet.png")


def test_view_of_a_running_daemon(tmp_path, crop_rig, bus, spawn):
    spawn("camwarpd", "--config", crop_rig, "--bus", bus, "--backend", "cpu")
    spawn("camwarp", "replay", "--config", crop_rig, "--bus", bus, "--input", f"cam={tmp_path}/red.nv12", "--loop")
    camwarp("view", "--bus", bus, "--out", tmp_path / "sheet.png")
    assert_is_crop_sheet(tmp_path / "sheet.png")


def test_view_without_a_daemon_says_so(tmp_path, bus):
    done = camwarp("view", "--bus", bus, "--timeout", 0.2, "--out", tmp_path / "sheet.png", status=1)
    assert "no daemon" in done.stderr and not (tmp_path / "sheet.png").exists()


@pytest.mark.parametrize("name", AV_FORMATS)
def test_every_format_is_rendered_with_its_stride_and_viewed(tmp_path, name):
    keys = {"format": name, "stride": 400, **({"color": {"range": "full"}} if name == "mono" else {})}
    rig = copying_rig(tmp_path, **keys)
    for out in "scene.png", f"scene.{name}":
        camwarp("render", "--config", rig, "--out", tmp_path / out)
    camwarp("view", "--config", rig, "--input", tmp_path / f"scene.{name}", "--out", tmp_path / "sheet.png")
    scene, sheet = cv2.imread(str(tmp_path / "scene.png")), cv2.imread(str(tmp_path / "sheet.png"))
    if name == "mono":
        scene = cv2.cvtColor(scene, cv2.COLOR_BGR2GRAY)[..., None].repeat(3, axis=2)
    assert_like(np.array([sheet[2:-2, 2:94], sheet[2:-2, 106:-2]]), [scene[2:-2, 2:-2]] * 2, 4)


def test_view_of_a_stack_has_a_panel_for_each_output(tmp_path):
    rig = {
        "cameras": {name: {"size": SIZE, "format": "rgb"} for name in "abc"},
        "outputs": {
            name: {"camera": name, "size": SIZE, "view": {"type": "resize"}, "layout": "rgb_chw"} for name in "abc"
        },
        "sets": {"all": {"outputs": ["a", "b", "c"], "stack": "imgs"}},
    }
    inputs = [f"{name}={save(tmp_path / f'{name}.png', picture(seed))}" for seed, name in enumerate("ac")]
    camwarp("view", "--config", rig_file(tmp_path, rig), "--input", *inputs, "--output", "imgs", cwd=tmp_path)
    sheet = cv2.imread(str(tmp_path / "view.png"))[..., ::-1]
    assert sheet.shape == (208, 200, 3)
    for top, expected in (0, picture(0)), (72, 0 * picture(0)), (144, picture(1)):
        np.testing.assert_array_equal(sheet[top : top + 64, 104:], expected)
        np.testing.assert_array_equal(sheet[top + 2 : top + 62, 2:94], expected[2:-2, 2:-2])


def test_no_input_is_replaced_under_any_name(tmp_path):
    rig = copying_rig(tmp_path)
    photo, clip = save(tmp_path / "photos/1.png", picture(0)), encode(tmp_path / "a.mp4", pictures(2), *LOSSLESS)
    for name, target in ("link.mp4", clip), ("rig.png", rig):
        (tmp_path / name).symlink_to(target)
    before = [path.read_bytes() for path in (rig, photo, clip)]
    for source, out in ("photos", "photos/../photos/1.png"), ("link.mp4", "a.mp4"), ("a.mp4", "rig.png"):
        assert (
            "input" in camwarp("view", "--config", rig, "--input", source, "--out", out, cwd=tmp_path, status=2).stderr
        )
    assert "input" in camwarp("render", "--config", rig, "--out", "rig.png", cwd=tmp_path, status=2).stderr
    assert [path.read_bytes() for path in (rig, photo, clip)] == before


def sheets_in(path):
    """The cameras' and the tensors' halves of a video of copying_rig(), and its times in ms."""
    raw = ffmpeg("-i", path, "-vsync", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    sheets = np.frombuffer(raw, np.uint8).reshape(-1, 64, 200, 3)[:, 6:-6]
    probe = ["ffprobe", "-v", "error", "-show_entries", "packet=pts_time", "-of", "csv=p=0", path]
    times_ms = sorted(round(1000 * float(time_s)) for time_s in subprocess.check_output(probe).split())
    return sheets[:, :, 6:90], sheets[:, :, 110:-6], times_ms


@pytest.mark.parametrize("out", ["sheets.mp4", "sheets.MKV", "-"])
def test_view_writes_video_with_each_frames_own_time(tmp_path, out):
    clip = encode(tmp_path / "a.mkv", pictures(6), *LOSSLESS, "-vf", "setpts='PTS+gte(N,3)*6'")
    with (tmp_path / "-").open("wb") as stdout:
        command = ["view", "--config", copying_rig(tmp_path), "--input", clip, "--out", out, "--frames", "5"]
        subprocess.run([BIN / "camwarp", *command], stdout=stdout, cwd=tmp_path, check=True)
    cameras, tensors, times_ms = sheets_in(tmp_path / out)
    assert times_ms == [0, 50, 100, 450, 500]
    for shown in cameras, tensors:
        assert_like(shown, pictures(5)[:, 6:-6, 6:-6], 5)


def test_view_ends_quietly_when_its_player_does(tmp_path):
    command = [BIN / "camwarp", "view", "--config", copying_rig(tmp_path), "--input", "-", "--out", "-"]
    with open("/dev/zero") as endless, subprocess.Popen(command, stdin=endless, stdout=subprocess.PIPE) as view:
        assert view.stdout.read(50_000).startswith(b"\x1a\x45\xdf\xa3")
        view.stdout.close()
        assert view.wait(30) == 0


def test_live_video_shows_each_tensor_beside_its_own_frame_and_is_kept_at_ctrl_c(tmp_path, bus, spawn):
    rig, out = copying_rig(tmp_path, max_age_ms=5000), tmp_path / "live.mkv"
    spawn("camwarpd", "--config", rig, "--bus", bus, "--backend", "cpu")
    spawn(
        "camwarp",
        "replay",
        "--config",
        rig,
        "--bus",
        bus,
        "--input",
        encode(tmp_path / "a.mp4", pictures(7), *LOSSLESS),
        "--loop",
    )
    view = spawn("camwarp", "view", "--bus", bus, "--out", out)
    camwarp("view", "--bus", bus, "--out", tmp_path / "twenty.mp4", "--frames", 20)
    view.send_signal(signal.SIGINT)
    assert view.wait(30) == 0 and out.stat().st_mode & 0o007 == 0
    assert len(sheets_in(tmp_path / "twenty.mp4")[0]) == 20
    cameras, tensors, _ = sheets_in(out)
    assert_like(cameras, tensors, 5)
    assert np.ptp(tensors, axis=0).mean() > 20
