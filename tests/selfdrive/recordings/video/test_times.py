"""Frames keep their true times, since cameras are paired by them."""

import json

import numpy as np
import pytest

from tests.conftest import camwarp
from tests.selfdrive.recordings.video.clips import LOSSLESS, SIZE, assert_like, encode, pictures, refusal, save, warp
from tests.tools.recordings import ffmpeg, load, newest

B_FRAMES = [*LOSSLESS, "-qp", 4, "-x264-params", "bframes=3:b-adapt=0:scenecut=0"]


@pytest.mark.parametrize("names", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv", "a.h264", "a.avi b.mp4", "a.avi b.mov"])
def test_b_frames_come_in_order_and_evenly_from_any_container(tmp_path, names):
    path = encode(tmp_path / names.split()[0], pictures(20), *B_FRAMES)
    for copy in names.split()[1:]:
        ffmpeg("-i", path, "-c", "copy", path := tmp_path / copy)
    made = warp(tmp_path, path)
    assert_like(made.pictures, pictures(20))
    assert made.ids == list(range(20)) and made.times_ms == list(range(0, 1000, 50)) and not made.warnings


@pytest.mark.parametrize("which", ["eq(N,4)", "between(N,3,5)", "mod(N,2)*lt(N,8)"])
def test_repeated_stamps_move_no_other_frame(tmp_path, which):
    stamp = f"if({which},PREV_OUTPTS,TS)"
    made = warp(tmp_path, encode(tmp_path / "a.mkv", pictures(10), *LOSSLESS, "-bsf:v", f"setts=ts='{stamp}'"))
    assert_like(made.pictures, pictures(10))
    assert made.times_ms == list(range(0, 500, 50))


def test_a_pause_in_the_stamps_is_kept(tmp_path):
    path = encode(tmp_path / "a.mkv", pictures(6), *LOSSLESS, "-vf", "setpts='PTS+gte(N,3)*15'")
    assert warp(tmp_path, path).times_ms == [0, 50, 100, 900, 950, 1000]


def test_joined_files_whose_stamps_begin_again_go_on(tmp_path):
    part = encode(tmp_path / "part.ts", pictures(8), *LOSSLESS).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    made = warp(tmp_path, tmp_path / "joined.ts")
    assert made.ids[:6] == list(range(6)) and made.ids[-1] == 15
    assert made.times_ms == [50 * index for index in made.ids]


def pairs(folder, first, second, **video):
    """The grey levels that are paired, over 20, and the capture times."""
    rig = {
        "cameras": {name: {"size": SIZE, "video": video} for name in "ab"},
        "outputs": {
            name: {"camera": name, "size": SIZE, "view": {"type": "resize"}, "layout": "rgb_hwc"} for name in "ab"
        },
        "sets": {"both": {"outputs": ["a", "b"]}},
    }
    (folder / "rig.json").write_text(json.dumps(rig))
    camwarp("warp", "--config", "rig.json", "--input", f"a={first}", f"b={second}", "--out", "out", cwd=folder)
    (a, metadata), (b, _) = load(folder / "out", "a"), load(folder / "out", "b")
    return [(round(x / 20), round(y / 20)) for x, y in zip(a[:, 0, 0, 1], b[:, 0, 0, 1], strict=True)], metadata


TICKS = np.arange(0, 160, 20, np.uint8)[:, None, None, None] * np.ones((*SIZE[::-1], 3), np.uint8)


@pytest.mark.parametrize(
    ("suffix", "starts_s", "start", "lead"),
    [
        ("mkv", (5, 5.2), "auto", 4),
        ("ts", (100, 100.2), "auto", 4),
        ("mkv", (0, 0.2), "auto", 4),
        ("mkv", (5, 900), "auto", 0),
        ("mkv", (5, 5.2), "zero", 0),
    ],
)
def test_files_of_one_clock_keep_their_distance_and_others_start_together(tmp_path, suffix, starts_s, start, lead):
    for name, ticks, start_s in zip("ab", (TICKS, TICKS[4:]), starts_s, strict=True):
        encode(tmp_path / f"{name}.{suffix}", ticks, *LOSSLESS, "-output_ts_offset", start_s)
    assert pairs(tmp_path, f"a.{suffix}", f"b.{suffix}", start=start)[0] == [(lead + i, 4 + i) for i in range(4)]


def test_folders_of_stamped_images_pair_by_their_names_and_keep_those_times(tmp_path):
    stamps_ns = [1_700_000_000_000_000_000 + 50_000_000 * tick for tick in range(8)]
    for tick, stamp_ns in enumerate(stamps_ns):
        save(tmp_path / f"a/{stamp_ns}.png", TICKS[tick])
        if tick in (3, 4, 6):
            save(tmp_path / f"b/{stamp_ns // 10**9}.{stamp_ns % 10**9 // 1000:06}.png", TICKS[tick])
    levels, metadata = pairs(tmp_path, "a", "b")
    assert levels == [(3, 3), (4, 4), (6, 6)]
    assert newest(metadata, "capture_ns") == [stamps_ns[tick] for tick in (3, 4, 6)]


@pytest.mark.parametrize(
    ("names", "times_ms"),
    [
        ("frame9 frame10 frame11", [0, 50, 100]),
        ("0000 0010 0020", [0, 50, 100]),
        ("0001 0002 0004", [0, 50, 150]),
        ("dawn noon sunset", [0, 50, 100]),
        ("9.95 10.0 10.125", [0, 50, 175]),
        ("1305031102.175304 1305031102.211304 1305031102.243304", [0, 36, 68]),
        ("1700000000 1700000001 1700000003", [0, 1000, 3000]),
        ("1700000000000 1700000000033 1700000000100", [0, 33, 100]),
        ("n015__CAM__1532402927612460 n015__CAM__1532402927662460 n015__CAM__1532402927762460", [0, 50, 150]),
        ("990000000 1020000000 1090000000", [0, 30, 100]),
        ("1700000000_970000000 1700000001_3000000 1700000001_70000000", [0, 33, 100]),
        ("1700000000_000001 1700000000_000002 1700000000_000004", [0, 50, 150]),
        ("2024-01-31_23-59-59.97 2024-02-01_00-00-00.00 2024-02-01_00-00-00.07", [0, 30, 100]),
        ("20240131T120059Z 20240131T120100Z 20240131T120102Z", [0, 1000, 3000]),
        ("1700000000000_cam0 1700000000033_cam0 1700000000100_cam0", [0, 33, 100]),
        ("0000_0.5 0001_0.25 0002_0.75", [0, 50, 100]),
        ("b7_1700000000.00 a1_1700000000.03 c2_1700000000.10", [0, 30, 100]),
    ],
)
def test_names_give_the_order_and_the_times(tmp_path, names, times_ms):
    for name, rgb in zip(names.split(), pictures(3), strict=True):
        save(tmp_path / f"50% gain/{name}.png", rgb)
    (tmp_path / "50% gain/._hidden.png").write_bytes(b"resource fork")
    made = warp(tmp_path, tmp_path / "50% gain", format="rgb")
    np.testing.assert_array_equal(made.pictures, pictures(3))
    assert [round((time_ns - made.times_ns[0]) / 1e6) for time_ns in made.times_ns] == times_ms


def test_a_glob_a_pattern_several_names_and_a_list_are_the_same_series(tmp_path):
    paths = [save(tmp_path / f"50%d/left_{index:02}.png", rgb) for index, rgb in enumerate(pictures(3))]
    save(tmp_path / "50%d/right_00.png", pictures(4)[3])
    lines = ["\ufeff# left", "", *(f"50%d/{path.name}" for path in paths)]
    (tmp_path / "list.txt").write_bytes("\r\n".join(lines).encode())
    for words in [tmp_path / "50%d/left_*"], [tmp_path / "50%d/left_%02d.png"], paths[::-1], [tmp_path / "list.txt"]:
        made = warp(tmp_path, *words, "--rate", 10, format="rgb")
        np.testing.assert_array_equal(made.pictures, pictures(3))
        assert made.times_ms == [0, 100, 200]


def test_lists_with_times_as_tum_and_euroc_have_them(tmp_path):
    for name, rgb in zip("bac", pictures(3), strict=True):
        save(tmp_path / f"data/{name}.png", rgb)
    (tmp_path / "rgb.txt").write_text("# timestamp filename\n1.5 data/b.png\n1.54 data/a.png\n1.6 data/c.png\n")
    (tmp_path / "data.csv").write_text("#timestamp [ns],filename\n1500000000,b.png\n1540000000,a.png\n1600000000,c.png")
    for name in "rgb.txt", "data.csv":
        made = warp(tmp_path, tmp_path / name, format="rgb")
        np.testing.assert_array_equal(made.pictures, pictures(3))
        assert made.times_ms == [1500, 1540, 1600]


@pytest.mark.parametrize(
    "names",
    [
        "left_0001 left_0002 right_0001 right_0002",
        "0001_left 0002_left 0001_right 0002_right",
        "left_1700000000.10 left_1700000000.15 right_1700000000.11 right_1700000000.16",
    ],
)
def test_a_folder_with_two_cameras_images_is_refused(tmp_path, names):
    for name in names.split():
        save(tmp_path / f"both/{name}.png", pictures(1)[0])
    assert "glob" in refusal(tmp_path, tmp_path / "both")


@pytest.mark.parametrize(("first", "lead"), [(4, 4), (900, 0)])
def test_numbered_folders_pair_by_their_numbers_where_those_overlap(tmp_path, first, lead):
    for tick, rgb in enumerate(TICKS):
        save(tmp_path / f"a/{tick:04}.png", rgb)
        if tick >= 4:
            save(tmp_path / f"b/{first + tick - 4:04}.png", rgb)
    assert pairs(tmp_path, "a", "b")[0] == [(lead + i, 4 + i) for i in range(4)]
