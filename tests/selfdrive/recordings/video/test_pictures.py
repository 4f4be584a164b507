"""Pictures are read as players, Pillow and OpenCV show them, or the reason why not is named."""

import re
import shlex

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.selfdrive.recordings.video.clips import (
    AV_FORMATS,
    LOSSLESS,
    SIZE,
    assert_like,
    encode,
    picture,
    pictures,
    refusal,
    save,
    tag_turn,
    warp,
)
from tests.tools.recordings import ffmpeg


def test_jpegs_have_the_bytes_of_pillow_and_opencv(tmp_path):
    size, random = (93, 61), np.random.default_rng(1)
    kinds = [("RGB", {"subsampling": kind}) for kind in (0, 1, 2)] + [("RGB", {"progressive": True}), ("L", {})]
    paths = [tmp_path / f"{index}.jpg" for index in range(len(kinds) + 1)]
    for path, (mode, options) in zip(paths, [*kinds, ("CMYK", {})], strict=True):
        Image.fromarray(random.integers(0, 256, (*size[::-1], 3), np.uint8)).convert(mode).save(path, **options)
    made = warp(tmp_path, tmp_path / "%d.jpg", size=size, format="rgb").pictures
    np.testing.assert_array_equal(made, [np.asarray(Image.open(path).convert("RGB")) for path in paths])
    np.testing.assert_array_equal(made[:-1], [cv2.imread(str(path))[..., ::-1] for path in paths[:-1]])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_each_image_is_turned_by_its_own_exif_as_pillow_turns_it(tmp_path, suffix):
    paths = [tmp_path / f"{orientation}.{suffix}" for orientation in range(1, 9)]
    for orientation, path in enumerate(paths, 1):
        exif = Image.Exif()
        exif[0x112] = orientation
        Image.fromarray(picture(orientation, SIZE if orientation < 5 else SIZE[::-1])).save(
            path, exif=exif, lossless=True
        )
    upright = [np.asarray(ImageOps.exif_transpose(Image.open(path))) for path in paths]
    np.testing.assert_array_equal(warp(tmp_path, tmp_path / f"%d.{suffix}", format="rgb").pictures, upright)
    assert_like(warp(tmp_path, tmp_path / f"%d.{suffix}").pictures, upright)
    stored = warp(tmp_path, paths[2], format="rgb", video={"orientation": "stored"})
    np.testing.assert_array_equal(stored.pictures[0], upright[2][::-1, ::-1])


@pytest.mark.parametrize(("turn_deg", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_video_is_turned_as_its_tag_says(tmp_path, turn_deg, mirrored):
    path = encode(tmp_path / "a.mp4", pictures(3), *LOSSLESS)
    stored = warp(tmp_path, path).pictures
    tag_turn(path, turn_deg, mirrored)
    shown = np.rot90(stored, -turn_deg // 90, (1, 2))[:, :, :: -1 if mirrored else 1]
    assert_like(warp(tmp_path, path, size=shown.shape[2:0:-1]).pictures, shown, 0.1)
    np.testing.assert_array_equal(warp(tmp_path, path, video={"orientation": "stored"}).pictures, stored)
    if turn_deg % 180:
        assert "orientation: stored" in refusal(tmp_path, path)


def test_a_tag_of_an_odd_angle_is_refused(tmp_path):
    tag_turn(encode(tmp_path / "a.mp4", pictures(1), *LOSSLESS), 30)
    assert "no multiple of 90" in refusal(tmp_path, tmp_path / "a.mp4")


@pytest.mark.parametrize("name", AV_FORMATS)
def test_raw_files_with_or_without_padding_and_video_come_in_every_format(tmp_path, name):
    rgb = pictures(2)[..., :1].repeat(3, axis=3) if name == "mono" else pictures(2)
    path = encode(tmp_path / f"a.{name}", rgb, "-f", "rawvideo", "-pix_fmt", AV_FORMATS[name])
    keys = {"format": name, **({"color": {"range": "full"}} if name == "mono" else {})}
    packed = warp(tmp_path, path, **keys).pictures
    assert_like(packed, rgb)
    assert_like(
        warp(
            tmp_path,
            encode(tmp_path / "a.mp4", rgb, *LOSSLESS, "-colorspace", "smpte170m", "-color_range", "tv"),
            **keys,
        ).pictures,
        rgb,
    )

    frames = np.fromfile(path, np.uint8).reshape(2, -1)
    luma_bytes = SIZE[0] * SIZE[1]
    row_bytes = SIZE[0] if name in ("nv12", "nv21", "i420") else frames.shape[1] // SIZE[1]
    planes = [(frames[:, :luma_bytes], 1), (frames[:, luma_bytes:], 2)] if name == "i420" else [(frames, 1)]
    padded = [
        np.pad(plane.reshape(2, -1, row_bytes // share), [(0, 0), (0, 0), (0, 24 // share)]) for plane, share in planes
    ]
    np.hstack([plane.reshape(2, -1) for plane in padded]).tofile(path)
    np.testing.assert_array_equal(warp(tmp_path, path, stride=row_bytes + 24, **keys).pictures, packed)
    assert "stride" in refusal(tmp_path, path, **keys)


def test_colour_stays_in_place_at_an_odd_size(tmp_path):
    x, y = np.meshgrid(np.arange(98), np.arange(66))
    red, blue = 70 * np.sin(x / 3), 70 * np.sin(y / 3)
    stripes = np.rint(128 + np.dstack([red, -0.51 * red - 0.19 * blue, blue])).astype(np.uint8)
    even, odd = (
        warp(tmp_path, save(tmp_path / "a.png", stripes[:height, :width]), size=(width, height)).pictures
        for width, height in ((98, 66), (97, 65))
    )
    np.testing.assert_array_equal(even[:, :62, :94], odd[:, :62, :94])


def test_pixels_that_are_not_square_are_shown_as_players_show_them(tmp_path):
    path = encode(tmp_path / "a.mp4", pictures(1), *LOSSLESS, "-vf", "setsar=4/3")
    assert "128x64" in refusal(tmp_path, path)
    assert_like(warp(tmp_path, path, size=(128, 64)).pictures, [picture(0, (128, 64))])
    assert_like(warp(tmp_path, path, video={"pixels": "stored"}).pictures, pictures(1))
    assert_like(warp(tmp_path, path, lens={"model": "pinhole", "focal": [60, 80]}).pictures, pictures(1))


@pytest.mark.parametrize(("curve", "name"), [("arib-std-b67", "HLG"), ("smpte2084", "PQ")])
def test_hdr_is_refused_with_a_command_that_works(tmp_path, curve, name):
    tags = ["-colorspace", "bt2020nc", "-color_primaries", "bt2020", "-color_trc", curve, "-color_range", "tv"]
    tags += ["-vf", f"setparams=color_trc={curve}:color_primaries=bt2020"]  # FFmpeg 7 takes them from the frames.
    path = encode(tmp_path / "a.mp4", pictures(1), *LOSSLESS, "-pix_fmt", "yuv420p10le", *tags)
    message = refusal(tmp_path, path)
    assert name in message
    names = {"IN": path, "OUT.mp4": tmp_path / "b.mp4"}
    ffmpeg(*(names.get(word, word) for word in shlex.split(re.search("`ffmpeg ([^`]*)`", message)[1])))
    assert warp(tmp_path, tmp_path / "b.mp4").pictures.std() > 10


@pytest.mark.parametrize("av_format", ["yuv420p10le", "yuv422p", "yuv444p", "yuvj420p", "gbrp"])
def test_video_of_other_depths_and_samplings_keeps_its_colours(tmp_path, av_format):
    codec = ["-c:v", "libx264rgb", "-qp", 0] if av_format == "gbrp" else [*LOSSLESS, "-pix_fmt", av_format]
    path = encode(tmp_path / "a.mkv", pictures(2), *codec)
    for name in "nv12", "uyvy", "rgb":
        assert_like(warp(tmp_path, path, format=name).pictures, pictures(2))


def test_interlaced_video_gives_its_first_field(tmp_path):
    fields = np.zeros((4, *SIZE[::-1], 3), np.uint8)
    for index, field in enumerate(fields):
        field[:, 16 * index : 16 * index + 16] = 255
    for order in "tff", "bff":
        options = ["-vf", f"interlace=lowpass=off:scan={order}", "-flags", "+ildct", "-qp", 4]
        path = encode(tmp_path / "a.mp4", fields, *LOSSLESS, *options)
        assert_like(warp(tmp_path, path).pictures, fields[::2], 1)
    woven = warp(tmp_path, path, video={"deinterlace": False}).pictures
    assert_like(woven[:, ::2], fields[1::2, ::2], 1)


def test_few_bits_in_sixteen_must_be_named(tmp_path):
    ramp = np.tile(np.linspace(0, 1023, SIZE[0]).astype(np.uint16), (SIZE[1], 1))
    cv2.imwrite(str(tmp_path / "ten.png"), ramp)
    cv2.imwrite(str(tmp_path / "full.png"), ramp * 64)
    assert "bits: 10" in refusal(tmp_path, tmp_path / "ten.png")
    assert "more than the 10 bits" in refusal(tmp_path, tmp_path / "full.png", video={"bits": 10})
    for name, video in ("ten.png", {"bits": 10}), ("full.png", {}):
        np.testing.assert_array_equal(
            warp(tmp_path, tmp_path / name, format="rgb", video=video).pictures[0, ..., 0], ramp >> 2
        )


def test_a_size_that_changes_midway_is_refused_unless_scaled(tmp_path):
    parts = [encode(tmp_path / f"{size[0]}.h264", pictures(3, size), *LOSSLESS) for size in (SIZE, (192, 128))]
    (tmp_path / "a.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    message = refusal(tmp_path, tmp_path / "a.h264")
    assert "192x128" in message and "--scale" in message
    assert_like(warp(tmp_path, tmp_path / "a.h264", "--scale").pictures, np.tile(pictures(3), (2, 1, 1, 1)))


def test_one_of_several_tracks_must_be_picked(tmp_path):
    front, rear = (encode(tmp_path / f"{seed}.mp4", picture(seed)[None], *LOSSLESS) for seed in (0, 1))
    ffmpeg("-i", front, "-i", rear, "-map", 0, "-map", 1, "-c", "copy", tmp_path / "both.mp4")
    assert "2 video tracks" in refusal(tmp_path, tmp_path / "both.mp4")
    assert "no video track 2" in refusal(tmp_path, tmp_path / "both.mp4", "--track", 2)
    assert_like(warp(tmp_path, tmp_path / "both.mp4", "--track", 1).pictures, [picture(1)])
    assert_like(warp(tmp_path, tmp_path / "both.mp4", video={"track": 0}).pictures, [picture(0)])
