"""No frame that damage has reached comes out, and the rest keep their ids."""

import os
import subprocess

import cv2
import numpy as np
import pytest

from tests.selfdrive.recordings.video.clips import LOSSLESS, encode, nal_units, pictures, refusal, save, warp
from tests.tools.recordings import ffmpeg

SIZE = (160, 96)
CODECS = {
    "h264": ["-c:v", "libx264", "-threads", 1, "-qp", 12, "-x264-params", "keyint=20:scenecut=0:bframes={}:b-adapt=0"],
    "hevc": ["-x265-params", "log-level=none:keyint=20:scenecut=0:open-gop=0:qp=12:bframes={}:b-adapt=0:info=0"],
}


def pattern(path, codec, b_frames=0):
    options = [str(word).format(b_frames) for word in CODECS[codec]]
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x96:r=20", "-frames:v", 60, "-pix_fmt", "yuv420p", *options, path)
    return path


def slices_of(units, codec):
    is_slice = (lambda head: head & 31 in (1, 5)) if codec == "h264" else (lambda head: head >> 1 < 32)
    return [index for index, unit in enumerate(units) if len(unit) > 1 and is_slice(unit[0])]


def assert_sound_part(tmp_path, sound, damaged, kept):
    """Every frame is the undamaged file's of the same id and time, on one core as on all."""
    right, made = (warp(tmp_path, path, size=SIZE, layout="nv12") for path in (sound, damaged))
    assert right.ids == list(range(60)) and not right.warnings
    assert damaged.name in made.warnings
    assert set(kept) <= set(made.ids) < set(right.ids)
    np.testing.assert_array_equal(made.pictures, right.pictures[made.ids])
    assert made.times_ns == [right.times_ns[index] for index in made.ids]
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    assert warp(tmp_path, damaged, size=SIZE, layout="nv12", process=one_core).ids == made.ids


@pytest.mark.parametrize("b_frames", [0, 2])
@pytest.mark.parametrize("codec", CODECS)
def test_after_a_lost_reference_frames_are_left_out_until_the_key_frame(tmp_path, codec, b_frames):
    sound = pattern(tmp_path / f"sound.{codec}", codec, b_frames)
    units = nal_units(sound)
    del units[slices_of(units, codec)[27]]
    (tmp_path / f"bad.{codec}").write_bytes(b"\0\0\1".join(units))
    assert_sound_part(tmp_path, sound, tmp_path / f"bad.{codec}", [*range(24), *range(40, 60)])


@pytest.mark.parametrize("b_frames", [0, 2])
def test_after_garbled_bytes_frames_are_left_out_until_the_key_frame(tmp_path, b_frames):
    sound, bad = pattern(tmp_path / "sound.h264", "h264", b_frames), tmp_path / "bad.h264"
    units = nal_units(sound)
    hit = slices_of(units, "h264")[27]
    whole = units[hit]
    for at in range(len(whole) // 4, len(whole) - 60, 20):
        units[hit] = whole[:at] + bytes(range(20, 60)) + whole[at + 40 :]
        bad.write_bytes(b"\0\0\1".join(units))
        if b"error while" in subprocess.run(["ffmpeg", "-i", bad, "-f", "null", "-"], capture_output=True).stderr:
            break
    assert_sound_part(tmp_path, sound, bad, [*range(24), *range(40, 60)])


@pytest.mark.parametrize("codec", CODECS)
def test_a_transport_stream_that_lost_packets(tmp_path, codec):
    sound = pattern(tmp_path / "sound.ts", codec) if codec == "h264" else tmp_path / "sound.ts"
    if codec == "hevc":
        ffmpeg("-r", 20, "-i", pattern(tmp_path / "bare.hevc", codec), "-c", "copy", "-bsf:v", "setts=pts=DTS", sound)
    data = sound.read_bytes()
    starts = [at for at in range(0, len(data), 188) if data[at + 1 : at + 3] == b"\x41\x00"]
    (tmp_path / "bad.ts").write_bytes(data[: starts[27] + 188] + data[starts[27] + 3 * 188 :])
    assert_sound_part(tmp_path, sound, tmp_path / "bad.ts", [*range(25), *range(40, 60)])


def test_a_video_that_begins_between_key_frames_keeps_its_times(tmp_path):
    data = pattern(tmp_path / "whole.ts", "h264").read_bytes()
    starts = [at for at in range(0, len(data), 188) if data[at + 1 : at + 3] == b"\x41\x00"]
    (tmp_path / "late.ts").write_bytes(data[: starts[0]] + data[starts[13] :])
    whole, late = (warp(tmp_path, tmp_path / name, size=SIZE) for name in ("whole.ts", "late.ts"))
    np.testing.assert_array_equal(late.pictures, whole.pictures[20:])
    assert late.times_ms == list(range(350, 2350, 50)) and "between key frames" in late.warnings


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.ts", "a.y4m", "a.mov"])
def test_a_cut_file_is_not_taken_for_a_whole_one(tmp_path, name):
    options = ["-pix_fmt", "yuv420p"] if name == "a.y4m" else [*LOSSLESS, "-movflags", "faststart"]
    path = encode(tmp_path / name, pictures(20), *options)
    whole = warp(tmp_path, path)
    assert not whole.warnings
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10 | 1])
    cut = warp(tmp_path, path)
    assert name in cut.warnings and 8 <= len(cut.ids) < 14
    np.testing.assert_array_equal(cut.pictures, whole.pictures[: len(cut.ids)])


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tif", "ppm", "webp"])
def test_a_cut_or_empty_image_of_a_series_is_named_and_left_out(tmp_path, suffix):
    paths = [save(tmp_path / f"frames/{index}.{suffix}", rgb) for index, rgb in enumerate(pictures(6))]
    whole = warp(tmp_path, tmp_path / "frames")
    paths[0].write_bytes(b"")
    paths[3].write_bytes(paths[3].read_bytes()[: paths[3].stat().st_size * 2 // 3])
    made = warp(tmp_path, tmp_path / "frames")
    assert made.ids == [1, 2, 4, 5] and made.times_ms == [50, 100, 200, 250]
    assert f"0.{suffix} is empty" in made.warnings and f"3.{suffix}" in made.warnings
    np.testing.assert_array_equal(made.pictures, whole.pictures[made.ids])


def test_a_tiff_with_a_garbled_strip_is_refused(tmp_path):
    path = save(tmp_path / "a.tif", pictures(1)[0])
    data = path.read_bytes()
    path.write_bytes(data[:500] + b"\xff" * 200 + data[700:])
    assert "a.tif is damaged" in refusal(tmp_path, path)


def test_a_motion_jpeg_frame_that_lost_its_middle_costs_only_itself(tmp_path):
    jpegs = [cv2.imencode(".jpg", rgb)[1].tobytes() for rgb in pictures(6, (320, 240))]
    right = [cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)[..., ::-1] for jpeg in jpegs]
    jpegs[3] = jpegs[3][:3000] + jpegs[3][-3000:]
    (tmp_path / "usb.mjpeg").write_bytes(b"".join(jpegs))
    made = warp(tmp_path, tmp_path / "usb.mjpeg", size=(320, 240), format="rgb")
    assert made.ids == [0, 1, 2, 4, 5] and "frame 3 of" in made.warnings
    np.testing.assert_array_equal(made.pictures, np.array(right)[made.ids])


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (b"\x89MCAP0\r\n", "bag"),
        (b"#ROSBAG V2.0\n", "bag"),
        (b"PK\3\4", "archive"),
        (b"LOGGER v3\0\0\0", "not a video"),
    ],
)
def test_a_file_that_only_has_pictures_inside_is_refused(tmp_path, head, cause):
    jpegs = [cv2.imencode(".jpg", rgb)[1].tobytes() for rgb in pictures(30)]
    (tmp_path / "drive.bin").write_bytes(head + b"record".join(jpegs))
    assert cause in refusal(tmp_path, tmp_path / "drive.bin")
