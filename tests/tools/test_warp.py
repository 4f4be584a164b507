"""`camwarp warp` on video, images and raw frames."""

import signal
import subprocess

import cv2
import numpy as np
import pytest

from tests.conftest import camwarp, wait_until
from tests.tools.recordings import (
    HEIGHT,
    WIDTH,
    copying_rig,
    encode,
    ffmpeg,
    load,
    newest,
    noise,
    paired_inputs,
    write_rig,
)

BARS = np.array(
    [[255, 255, 255], [191, 191, 0], [0, 191, 191], [191, 0, 0], [0, 0, 191], [0, 0, 0], [90, 140, 60], [128] * 3]
)
X264 = ["-c:v", "libx264", "-pix_fmt", "yuv420p"]


def warp(tmp_path, file, *args, rig=None, **options):
    rig = rig or copying_rig(tmp_path)
    return camwarp("warp", "--config", rig, "--input", f"road={file}", "--out", tmp_path / "out", *args, **options)


def bars_nv12(matrix, full):
    """From the standards' formulas."""
    red, blue = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}[matrix]
    r, g, b = BARS.T / 255
    y = red * r + (1 - red - blue) * g + blue * b
    chroma = np.stack([(b - y) / (2 - 2 * blue), (r - y) / (2 - 2 * red)], 1) * (255 if full else 224) + 128
    luma = y * 255 if full else y * 219 + 16
    rows = [np.repeat(luma, 8)] * HEIGHT + [np.repeat(chroma, 4, 0).ravel()] * (HEIGHT // 2)
    return np.rint(rows).astype(np.uint8)[None]


def test_raw_frames_from_a_file_or_a_pipe_come_through_unchanged(tmp_path):
    frames = noise(5)
    frames.tofile(tmp_path / "a.NV12")
    warp(tmp_path, tmp_path / "a.NV12", "--rate", 10)
    tensors, metadata = load(tmp_path / "out", "copy")
    np.testing.assert_array_equal(tensors, frames)
    assert newest(metadata, "capture_ns") == [index * 100_000_000 for index in range(5)]
    with subprocess.Popen(["cat", tmp_path / "a.NV12"], stdout=subprocess.PIPE) as cat:
        warp(tmp_path, "-", "--frames", 4, stdin=cat.stdout)
    np.testing.assert_array_equal(load(tmp_path / "out", "copy")[0], frames[:4])


@pytest.mark.parametrize(
    ("name", "codec"), [("a:b %d.mp4", [*X264, "-bf", 3]), ("a.ts", X264), ("a.mkv", ["-c:v", "ffv1"])]
)
def test_video_gives_the_frames_that_ffmpeg_decodes(tmp_path, name, codec):
    size = (70, 38)  # Cropped from whole macroblocks.
    video = encode(noise(12, size=size), tmp_path / name, *codec, rate=25)
    warp(tmp_path, name, rig=copying_rig(tmp_path, size=size), cwd=tmp_path)
    tensors, metadata = load(tmp_path / "out", "copy")
    assert tensors.tobytes() == ffmpeg("-i", f"file:{video}", "-f", "rawvideo", "-pix_fmt", "nv12", "-")
    assert newest(metadata, "capture_ns") == [index * 40_000_000 for index in range(12)]


@pytest.mark.parametrize(("matrix", "full"), [("bt601", False), ("bt601", True), ("bt709", False), ("bt709", True)])
def test_colours_become_those_of_the_camera(tmp_path, matrix, full):
    space, span = "bt709" if matrix == "bt709" else "smpte170m", "pc" if full else "tv"
    # The frames are tagged too, or FFmpeg would convert them to the file's tags.
    as_they_are = f"setparams=colorspace={space}:range={span},scale=in_range={span}:out_range={span}"
    tags = ["-vf", as_they_are, "-colorspace", space, "-color_range", span]
    video = encode(bars_nv12(matrix, full), tmp_path / "bars.mkv", "-c:v", "ffv1", *tags)
    for wanted, wanted_full in [("bt601", False), ("bt709", True)]:
        warp(
            tmp_path,
            video,
            rig=copying_rig(tmp_path, f"{{matrix: {wanted}, range: {'full' if wanted_full else 'limited'}}}"),
        )
        error = np.abs(load(tmp_path / "out", "copy")[0].astype(int) - bars_nv12(wanted, wanted_full))
        assert error.max() <= (0 if (wanted, wanted_full) == (matrix, full) else 1)


@pytest.mark.parametrize(("suffix", "limit"), [("png", 1), ("jpg", 3)])
@pytest.mark.parametrize(("matrix", "full"), [("bt601", False), ("bt709", True)])
def test_images_are_converted_to_the_colours_of_the_camera(tmp_path, suffix, limit, matrix, full):
    image = np.tile(np.repeat(BARS[:, ::-1], 8, 0), (HEIGHT, 1, 1)).astype(np.uint8)
    full_chroma = [
        cv2.IMWRITE_JPEG_QUALITY,
        100,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    cv2.imwrite(tmp_path / f"bars.{suffix}", image, full_chroma if suffix == "jpg" else [])
    rig = copying_rig(tmp_path, f"{{matrix: {matrix}, range: {'full' if full else 'limited'}}}")
    warp(tmp_path, tmp_path / f"bars.{suffix}", rig=rig)
    assert np.abs(load(tmp_path / "out", "copy")[0].astype(int) - bars_nv12(matrix, full)).max() <= limit


def test_grey_images_are_full_range(tmp_path):
    for index, value in enumerate([0, 255]):
        cv2.imwrite(tmp_path / f"{index:02}.png", np.full((HEIGHT, WIDTH), value, np.uint8))
    warp(tmp_path, tmp_path / "%02d.png")
    assert load(tmp_path / "out", "copy")[0][:, [0, -1], 0].tolist() == [[16, 128], [235, 128]]


def test_numbered_images_may_begin_anywhere_but_not_skip(tmp_path):
    for number in (998, 999, 1000, 1001):
        cv2.imwrite(tmp_path / f"f{number:03}.png", np.full((HEIGHT, WIDTH), number - 900, np.uint8))
    rig = copying_rig(tmp_path, "{range: full}")
    warp(tmp_path, "f%03d.png", rig=rig, cwd=tmp_path)
    assert load(tmp_path / "out", "copy")[0][:, 0, 0].tolist() == [98, 99, 100, 101]
    (tmp_path / "f999.png").unlink()
    assert "skip from number 998 to 1000" in warp(tmp_path, tmp_path / "f%03d.png", status=2).stderr


def test_bare_hevc_without_a_rate_has_the_default_one(tmp_path):
    video = encode(noise(3), tmp_path / "a.hevc", "-x265-params", "log-level=none:vui-timing-info=0", rate=30)
    for args, period_ns in (([], 50_000_000), (["--rate", 10], 100_000_000)):
        warp(tmp_path, video, *args)
        assert newest(load(tmp_path / "out", "copy")[1], "capture_ns") == [0, period_ns, 2 * period_ns]


def test_another_size_is_refused_unless_scaled(tmp_path):
    video = encode(np.full((2, 144, 128), 90, np.uint8), tmp_path / "big.mkv", "-c:v", "ffv1")
    message = warp(tmp_path, video, status=2).stderr
    assert "128x96" in message and "64x48" in message and "--scale" in message
    warp(tmp_path, video, "--scale")
    np.testing.assert_array_equal(load(tmp_path / "out", "copy")[0], np.full((2, 72, 64), 90))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.mp4", None, "No such file"),
        ("empty.nv12", b"", "is empty"),
        ("short.nv12", bytes(5000), "392 bytes over"),
        ("junk.mp4", b"junk" * 100, "not a video"),
        ("any.yuv", bytes(4608), "any pixel format"),
        ("y4m.nv12", b"YUV4MPEG2".ljust(4608), "encoded file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_older_results_stay(tmp_path, name, content, cause):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/copy.npy").write_text("older")
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert cause in warp(tmp_path, tmp_path / name, status=2).stderr
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["older"]


def test_a_cut_video_is_reported_and_its_whole_frames_play(tmp_path):
    video = encode(noise(30), tmp_path / "a.mp4", *X264, "-bf", 0, "-movflags", "faststart")
    warp(tmp_path, video)
    whole = load(tmp_path / "out", "copy")[0]
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "of its 30 frames" in warp(tmp_path, video).stderr
    tensors = load(tmp_path / "out", "copy")[0]
    assert 5 < len(tensors) < 30
    np.testing.assert_array_equal(tensors, whole[: len(tensors)])


def test_a_late_start_has_the_history_of_the_whole_run(tmp_path):
    args = ["warp", "--config", write_rig(tmp_path), *paired_inputs(tmp_path), "--out"]
    camwarp(*args, tmp_path / "all")
    for start in ("7", "0.35s"):
        camwarp(*args, tmp_path / "part", "--start", start, "--frames", 5)
        np.testing.assert_array_equal(load(tmp_path / "part", "big_img")[0], load(tmp_path / "all", "big_img")[0][7:12])
    assert "past the end" in camwarp(*args, tmp_path / "none", "--start", 20, status=2).stderr


def test_frames_ends_an_endless_camera_whose_partner_has_fewer(tmp_path):
    args = ["warp", "--config", write_rig(tmp_path), *paired_inputs(tmp_path, road=3)[:2], "--input", "wide=-"]
    with open("/dev/zero") as endless:
        camwarp(*args, "--frames", 5, "--out", tmp_path, stdin=endless, timeout=30)
    assert len(load(tmp_path, "img")[0]) == 3


def test_an_interrupted_run_leaves_nothing(tmp_path, spawn):
    out = tmp_path / "out"
    process = spawn(
        "camwarp", "warp", "--config", copying_rig(tmp_path), "--input", "road=-", "--out", out, stdin=subprocess.PIPE
    )
    process.stdin.write(noise(3).tobytes())
    process.stdin.flush()
    wait_until(out.exists, "the first tensor")
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 1
    assert list(out.iterdir()) == []
