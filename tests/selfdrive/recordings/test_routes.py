"""openpilot routes: the real one, and HEVC ones encoded here."""

import bz2
import os
import shutil
import subprocess

import cv2
import numpy as np
import pytest

from tests.conftest import BIN, camwarp
from tests.tools.recordings import (
    assert_same_tensors,
    info,
    load,
    newest,
    noise,
    start_recording,
    through_daemon,
    write_rig,
)
from tools.bench import made_routes
from tools.bench.made_routes import PERIOD_NS

ROUTE = "0000002a--1234567890"
VIDEOS = {"road": "fcamera.hevc", "wide": "ecamera.hevc"}
FRAMES = 12  # In each segment.
FIRST_ID, START_NS, WIDE_SKEW_NS = 100, 7_000_000_000, 140_000
SIZE = (64, 64)
FRAME_NOISE = {"road": noise(3 * FRAMES, 1, SIZE), "wide": noise(3 * FRAMES, 2, SIZE)}
# By the first frame for which each holds. The one at 17 is logged between that pair's predecessors.
CALIBRATIONS = {3: (-1, 0.02), 17: (WIDE_SKEW_NS // 2 - PERIOD_NS, 0.05), 30: (0, -0.03)}

RIG = """
cameras:
  road: {size: [64, 64], lens: {model: pinhole, focal: 60}}
  wide: {size: [64, 64], lens: {model: pinhole, focal: 30}}
outputs:
  road_copy: {camera: road, size: [64, 64], view: {type: resize}, layout: nv12}
  wide_copy: {camera: wide, size: [64, 64], view: {type: resize}, layout: nv12}
  img: {camera: road, size: [32, 16], view: {type: pinhole, focal: 40}, layout: yuv6, history: [-4, 0]}
  big_img: {camera: wide, size: [32, 16], view: {type: pinhole, focal: 20}, layout: yuv6, history: [-4, 0]}
sets:
  driving: {outputs: [img, big_img], tolerance_ms: 10}
"""


def encode_hevc(frames, path, parameters="lossless=1:keyint=4"):
    size = f"{frames.shape[2]}x{frames.shape[1] * 2 // 3}"
    source = ["-f", "rawvideo", "-pix_fmt", "nv12", "-s", size, "-r", "20", "-i", "-"]
    made_routes.encode_hevc(source, path, parameters, frames.tobytes())


def segment_log(segment, frames=FRAMES, device="tici", sensor="ar0231", videos=VIDEOS):
    events = [made_routes.init_data(device), made_routes.road_camera_state(sensor)]
    for position in range(frames):
        frame = segment * frames + position
        capture_ns = START_NS + frame * PERIOD_NS
        if frame in CALIBRATIONS:
            offset_ns, pitch = CALIBRATIONS[frame]
            events.append(made_routes.live_calibration(capture_ns + offset_ns, (0, pitch, 0)))
        for camera, video in videos.items():
            skew_ns = WIDE_SKEW_NS if camera == "wide" else 0
            events.append(made_routes.encode_index(video, FIRST_ID + frame, segment, position, capture_ns + skew_ns))
        events.append(made_routes.unused_event(200))
    return b"".join(events)


def zstd(data):
    return subprocess.run(["zstd", "-q"], input=data, stdout=subprocess.PIPE, check=True).stdout


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Holds `route`, of three segments; `rig.yaml`; and `out`, what warp makes of them."""
    folder = tmp_path_factory.mktemp("whole")
    for segment in range(3):
        path = folder / f"route/{ROUTE}--{segment}"
        path.mkdir(parents=True)
        (path / "rlog").write_bytes(segment_log(segment))
        for camera, video in VIDEOS.items():
            encode_hevc(FRAME_NOISE[camera][segment * FRAMES :][:FRAMES], path / video)
    assert camwarp("warp", folder / "route", "--config", write_rig(folder, RIG), "--out", folder / "out").stderr == ""
    return folder


@pytest.fixture
def route(whole, tmp_path):
    """A copy to spoil."""
    return shutil.copytree(whole / "route", tmp_path / "route")


def warp(whole, path, out, *args, **options):
    return camwarp("warp", path, "--config", whole / "rig.yaml", "--out", out, *args, **options)


def assert_plays(out, camera, frames):
    tensors, metadata = load(out, f"{camera}_copy")
    assert newest(metadata, "frame_id") == [FIRST_ID + frame for frame in frames]
    np.testing.assert_array_equal(tensors, FRAME_NOISE[camera][list(frames)])


def test_frames_get_the_logged_ids_and_times_and_calibrations_hold_from_their_log_time(whole):
    for camera, output in (("road", "img"), ("wide", "big_img")):
        assert_plays(whole / "out", camera, range(36))
        metadata = load(whole / "out", output)[1]
        skew_ns = WIDE_SKEW_NS if camera == "wide" else 0
        assert newest(metadata, "capture_ns") == [START_NS + frame * PERIOD_NS + skew_ns for frame in range(36)]
        assert newest(metadata, "end_ns") == [time_ns + 14_700_000 for time_ns in newest(metadata, "capture_ns")]
        pitches = [line["calibrations"][0]["rpy_rad"][1] for line in metadata]
        assert pitches == pytest.approx([0.02] * 17 + [0.05] * 13 + [-0.03] * 6)
        assert {line["skew_ns"] for line in metadata} == {WIDE_SKEW_NS}


@pytest.mark.parametrize(
    ("name", "pack"),
    [("rlog.bz2", bz2.compress), ("qlog.zst", zstd), ("qlog", bytes), ("rlog", zstd), ("rlog.zst", bz2.compress)],
)
def test_every_kind_of_log_gives_the_same_tensors_whatever_its_name_says(whole, route, tmp_path, name, pack):
    for log in list(route.glob("*/rlog")):
        data = log.read_bytes()
        log.unlink()
        # In two streams, as parallel compressors write them.
        log.with_name(name).write_bytes(pack(data[:1001]) + pack(data[1001:]))
    assert warp(whole, route, tmp_path / "out").stderr == ""
    assert_same_tensors(tmp_path / "out", whole / "out")


@pytest.mark.parametrize("joint", ["|", "_"])
def test_flat_downloads_play_and_one_route_can_be_picked_from_several(whole, tmp_path, joint):
    flat = tmp_path / "flat"
    flat.mkdir()
    for file in (whole / "route").glob("*/*"):
        shutil.copy(file, flat / f"a2a0ccea32023010{joint}{file.parent.name}--{file.name}")
    warp(whole, flat, tmp_path / "out")
    assert_same_tensors(tmp_path / "out", whole / "out")
    (flat / "2023-07-27--13-01-19--0--rlog").write_bytes(segment_log(0))
    assert "holds 2 routes" in warp(whole, flat, tmp_path / "out", status=2).stderr
    warp(whole, flat / ROUTE, tmp_path / "out")
    assert_plays(tmp_path / "out", "wide", range(36))
    warp(whole, flat / f"{ROUTE}--1", tmp_path / "out")
    assert_plays(tmp_path / "out", "wide", range(12, 24))


@pytest.mark.parametrize(
    ("args", "first", "end"),
    [(["--segment", 2], 24, 36), (["--start", 13, "--frames", 15], 13, 28), (["--start", "1.45s"], 29, 36)],
)
def test_a_part_has_the_history_and_calibration_of_the_whole(whole, tmp_path, args, first, end):
    warp(whole, whole / "route", tmp_path, *args)
    for output in ("img", "big_img"):
        np.testing.assert_array_equal(load(tmp_path, output)[0], load(whole / "out", output)[0][first:end])


def test_a_late_start_in_video_that_has_its_headers_only_once(whole, route, tmp_path):
    """As a device's encoder writes it; x265 repeats them at each key frame."""
    video, start_code = route / f"{ROUTE}--0/fcamera.hevc", b"\0\0\1"
    units = video.read_bytes().split(start_code)[1:]
    kept = units[:3] + [unit for unit in units[3:] if unit[0] >> 1 not in (32, 33, 34)]  # VPS, SPS and PPS.
    assert len(kept) < len(units)
    video.write_bytes(b"\0" + b"".join(start_code + unit for unit in kept))
    rig = write_rig(tmp_path, RIG.partition("  img:")[0])  # With no history, the first frames are not decoded.
    assert camwarp("warp", route, "--config", rig, "--start", 10, "--out", tmp_path / "out").stderr == ""
    assert_plays(tmp_path / "out", "road", range(10, 36))


def test_a_lossless_replay_equals_warp(whole, tmp_path, spawn, bus):
    rig = whole / "rig.yaml"
    through_daemon(spawn, bus, rig, tmp_path / "live", [whole / "route", "--config", rig, "--lossless"])
    assert_same_tensors(tmp_path / "live", whole / "out")


def test_a_log_of_the_replay_keeps_its_times_and_calibrations(whole, tmp_path, spawn, bus):
    rig, log = whole / "rig.yaml", tmp_path / "log"
    recorder = start_recording(spawn, bus, log, "--with-frames")
    through_daemon(spawn, bus, rig, tmp_path, [whole / "route", "--config", rig, "--lossless"], [])
    assert recorder.wait(30) == 0
    for index, flags in enumerate([[], ["--tensors"], ["--verify"]]):
        camwarp("warp", log, *flags, "--out", tmp_path / str(index))
        assert_same_tensors(tmp_path / str(index), whole / "out")


def test_each_pass_of_a_loop_begins_with_the_first_calibration(whole, tmp_path, spawn, bus):
    args = [whole / "route", "--config", whole / "rig.yaml", "--lossless", "--loop", "--frames", 72]
    through_daemon(spawn, bus, whole / "rig.yaml", tmp_path, args)
    assert newest(load(tmp_path, "img")[1], "calibration_id") == 2 * newest(
        load(whole / "out", "img")[1], "calibration_id"
    )


def test_a_camera_that_ignores_live_calibration_ignores_the_logged_one(whole, tmp_path):
    rig = write_rig(tmp_path, RIG.replace("focal: 30}", "focal: 30}, visionipc: {stream: wide, calibration: false}"))
    camwarp("warp", whole / "route", "--config", rig, "--out", tmp_path)
    assert_same_tensors(tmp_path, whole / "out", ["img"])
    assert set(newest(load(tmp_path, "big_img")[1], "calibration_id")) == {0}


def test_a_replay_keeps_the_pace_and_starts_with_the_calibration_in_force(whole, tmp_path, spawn, bus):
    rig = whole / "rig.yaml"
    args = [whole / "route", "--config", rig, "--lossless", "--speed", 2, "--start", 20, "--frames", 12]
    through_daemon(spawn, bus, rig, tmp_path / "live", args)
    tensors, metadata = load(tmp_path / "live", "img")
    np.testing.assert_array_equal(tensors[:, 6:], load(whole / "out", "img")[0][20:32, 6:])
    published_ns = newest(metadata, "publish_ns")
    assert published_ns[-1] - published_ns[0] >= 8 * PERIOD_NS / 2  # A busy machine only makes the pauses longer.


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


ALL, WITHOUT_1 = range(36), [*range(12), *range(24, 36)]


@pytest.mark.parametrize(
    ("file", "spoil", "report", "road", "wide"),
    [
        ("", shutil.rmtree, "segment 1 is missing", WITHOUT_1, WITHOUT_1),
        ("rlog", os.unlink, "segment 1 has no rlog or qlog", WITHOUT_1, WITHOUT_1),
        ("ecamera.hevc", os.unlink, "segment 1 has no ecamera.hevc", ALL, WITHOUT_1),
        ("fcamera.hevc", lambda path: path.write_text("<html>403</html>"), "fcamera.hevc", WITHOUT_1, ALL),
        ("rlog", cut_in_half, "rlog is cut short after", *[[*range(18), *range(24, 36)]] * 2),
    ],
    ids=["segment", "log", "video", "junk", "cut log"],
)
def test_what_is_missing_is_reported_and_the_rest_plays(whole, route, tmp_path, file, spoil, report, road, wide):
    spoil(route / f"{ROUTE}--1" / file)
    assert report in warp(whole, route, tmp_path / "out").stderr
    assert_plays(tmp_path / "out", "road", road)
    assert_plays(tmp_path / "out", "wide", wide)
    assert newest(load(tmp_path / "out", "img")[1], "frame_id") == [FIRST_ID + f for f in road if f in wide]
    assert report in " ".join(info(route)["problems"])


def test_a_lossless_replay_goes_on_past_a_missing_video(whole, route, tmp_path, spawn, bus):
    (route / f"{ROUTE}--1/ecamera.hevc").unlink()
    warp(whole, route, tmp_path / "out")
    rig = whole / "rig.yaml"
    through_daemon(spawn, bus, rig, tmp_path / "live", [route, "--config", rig, "--lossless"])
    assert_same_tensors(tmp_path / "live", tmp_path / "out")


def test_a_cut_video_gives_only_whole_frames(whole, route, tmp_path):
    cut_in_half(route / f"{ROUTE}--1/fcamera.hevc")
    assert "of the 12 frames that the log lists" in warp(whole, route, tmp_path / "out").stderr
    count = len(load(tmp_path / "out", "road_copy")[0]) - 24
    assert count in (5, 6)
    assert_plays(tmp_path / "out", "road", [*range(12 + count), *range(24, 36)])


def test_a_cut_rlog_gives_way_to_the_qlog(whole, route, tmp_path):
    log = route / f"{ROUTE}--1/rlog"
    log.with_name("qlog.bz2").write_bytes(bz2.compress(log.read_bytes()))
    cut_in_half(log)
    assert "cut short" in warp(whole, route, tmp_path / "out").stderr
    assert_same_tensors(tmp_path / "out", whole / "out")


def test_a_log_cut_anywhere_in_its_last_message_keeps_all_before_it(tmp_path):
    before, last = segment_log(0), made_routes.encode_index("fcamera.hevc", 112, 0, 12, START_NS + 12 * PERIOD_NS)
    for cut in (1, 4, 8, 9, 32, len(last) - 1):
        (tmp_path / "rlog").write_bytes(before + last[:cut])
        summary = info(tmp_path / "rlog")
        assert summary["cameras"][0]["count"] == 12
        assert summary["problems"][0].endswith(f"at byte {len(before)}")


def test_a_camera_that_lost_a_frame_is_paired_by_time_and_not_by_id(whole, tmp_path):
    """The wide camera misses frame 5 altogether, so that its ids and positions lag by one from there on."""
    kept = [frame for frame in range(FRAMES) if frame != 5]
    shutil.copy(whole / f"route/{ROUTE}--0/fcamera.hevc", tmp_path)
    encode_hevc(FRAME_NOISE["wide"][kept], tmp_path / "ecamera.hevc")
    wide = (made_routes.encode_index("ecamera.hevc", i, 0, i, START_NS + f * PERIOD_NS) for i, f in enumerate(kept))
    (tmp_path / "rlog").write_bytes(segment_log(0, videos={"road": "fcamera.hevc"}) + b"".join(wide))
    assert '"road": 1 of 12 frames were unpaired' in warp(whole, tmp_path, tmp_path / "out").stderr
    assert newest(load(tmp_path / "out", "img")[1], "frame_id") == [FIRST_ID + frame for frame in kept]
    newest_planes = [load(out, "big_img")[0][:, 6:] for out in (tmp_path / "out", whole / "out")]
    np.testing.assert_array_equal(newest_planes[0], newest_planes[1][kept])


def test_drifting_cameras_show_their_skew_and_part_at_the_tolerance(whole, tmp_path):
    shutil.copytree(whole / f"route/{ROUTE}--0", tmp_path / "route")
    slip_ns = 1_200_000
    wide = (made_routes.encode_index("ecamera.hevc", f, 0, f, START_NS + f * (PERIOD_NS + slip_ns)) for f in range(12))
    (tmp_path / "route/rlog").write_bytes(segment_log(0, videos={"road": "fcamera.hevc"}) + b"".join(wide))
    assert '"wide": 3 of 12 frames were unpaired' in warp(whole, tmp_path / "route", tmp_path / "out").stderr
    assert [line["skew_ns"] for line in load(tmp_path / "out", "img")[1]] == [f * slip_ns for f in range(9)]


def test_info_counts_frames_gaps_and_calibrations(route):
    shutil.rmtree(route / f"{ROUTE}--1")
    summary = info(route)
    assert (summary["name"], summary["segments"]) == (ROUTE, [0, 2])
    assert summary["from"] == "device tici, sensor ar0231, openpilot 0.9.9"
    road = summary["cameras"][0]
    assert [road[key] for key in ("count", "first_id", "last_id", "gaps", "skipped")] == [24, 100, 135, 1, 12]
    assert summary["calibrations"][0]["count"] == 2
    assert summary["calibrations"][0]["last_openpilot_rpy"] == pytest.approx([0, -0.03, 0])
    assert "camera wide: 64x64 ecamera.hevc, 24 frames" in camwarp("info", route).stdout


def openpilot_matrix(camera, model, pitch):
    """Model pixel to camera pixel. Each of `camera` and `model` is (focal, cx, cy)."""
    k_camera, k_model = (np.array([[f, 0, cx], [0, f, cy], [0, 0, 1]]) for f, cx, cy in (camera, model))
    view = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])
    rotation = cv2.Rodrigues(np.array([0.0, pitch, 0.0]))[0]
    return k_camera @ view @ rotation @ view.T @ np.linalg.inv(k_model)


def luma_of(yuv6):
    """Of the newest frame in the tensor."""
    luma = np.empty((256, 512), np.uint8)
    luma[::2, ::2], luma[1::2, ::2], luma[::2, 1::2], luma[1::2, 1::2] = yuv6[-6:-2]
    return luma


@pytest.mark.parametrize(
    ("device", "sensor", "size", "focals"),
    [
        ("mici", "os04c10", (1344, 760), {"road": 1141.5, "wide": 425.25, "driver": 425.25}),
        ("tici", "unknown", (1928, 1208), {"road": 2648}),
        ("neo", "unknown", (1164, 874), {"road": 910}),
    ],
)
def test_with_no_rig_the_logged_sensor_gives_openpilots_tensors(tmp_path, device, sensor, size, focals):
    blobs = cv2.resize(noise(1)[0], (size[0], size[1] * 3 // 2), interpolation=cv2.INTER_CUBIC)
    videos = {camera: {**VIDEOS, "driver": "dcamera.hevc"}[camera] for camera in focals}
    encode_hevc(blobs[None], tmp_path / "frame", "lossless=1")
    for video in videos.values():
        (tmp_path / video).write_bytes((tmp_path / "frame").read_bytes() * 4)
    (tmp_path / "qlog").write_bytes(segment_log(0, 4, device, sensor, videos))
    camwarp("warp", tmp_path, "--out", tmp_path / "out")

    def assert_warped(luma, focal, model, pitch):
        matrix = openpilot_matrix((focal, size[0] / 2, size[1] / 2), model, pitch)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        want = cv2.warpPerspective(blobs[: size[1]], matrix, luma.shape[::-1], None, flags, cv2.BORDER_REPLICATE)
        assert np.abs(luma.astype(int) - want).max() <= 1

    img, big_img = (load(tmp_path / "out", name)[0] for name in ("img", "big_img"))
    assert img.shape == big_img.shape == (4, 12, 128, 256)
    for frame, pitch in ((0, 0.02), (3, 0.02)):
        assert_warped(luma_of(img[frame]), focals["road"], (910, 256, 47.6), pitch)
        assert_warped(luma_of(big_img[frame]), focals.get("wide", focals["road"]), (455, 256, 151.8), pitch)
    if "driver" in focals:
        assert_warped(load(tmp_path / "out", "driver_img")[0][3], focals["driver"], (567, 720, 356), 0)


@pytest.mark.parametrize("config", [[], ["--config", "openpilot-mici-2026.09"]])
def test_without_the_video_of_its_wide_camera_a_route_has_no_big_img(tmp_path, config):
    encode_hevc(np.zeros((2, 1140, 1344), np.uint8), tmp_path / "fcamera.hevc", "keyint=2")
    (tmp_path / "qlog").write_bytes(segment_log(0, 2, "mici", "os04c10"))
    args = ["warp", tmp_path, *config, "--out", tmp_path / "out"]
    assert "no big_img" in camwarp(*args).stderr
    assert [file.name for file in (tmp_path / "out").glob("*.npy")] == ["img.npy"]
    assert camwarp(*args, "--output", "img").stderr == ""
    assert "ecamera.hevc" in camwarp(*args, "--output", "big_img", status=2).stderr


def test_the_first_calibration_holds_from_the_start_though_a_later_segment_has_it(whole, route, tmp_path, monkeypatch):
    monkeypatch.delitem(CALIBRATIONS, 3)
    (route / f"{ROUTE}--0/rlog").write_bytes(segment_log(0))
    for args in ([], ["--segment", 0], ["--start", 5]):
        warp(whole, route, tmp_path / "out", *args)
        assert load(tmp_path / "out", "img")[1][0]["calibrations"][0]["rpy_rad"][1] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("ids", "report", "counts"),
    [
        ([*range(6), *range(9, 15)], "1 gap (3 frames)", {"gaps": 1, "skipped": 3}),
        ([7] * 12, "11 repeats", {"repeats": 11}),
        ([(2**32 - 6 + index) % 2**32 for index in range(12)], "1 wrap", {"wraps": 1}),
    ],
)
def test_ids_that_skip_stand_still_or_wrap_are_called_that_and_cost_no_frame(whole, tmp_path, ids, report, counts):
    shutil.copy(whole / f"route/{ROUTE}--0/fcamera.hevc", tmp_path)
    index = (made_routes.encode_index("fcamera.hevc", id_, 0, i, START_NS + i * PERIOD_NS) for i, id_ in enumerate(ids))
    (tmp_path / "rlog").write_bytes(segment_log(0, videos={}) + b"".join(index))
    road = info(tmp_path)["cameras"][0]
    assert {key: road[key] for key in ("gaps", "skipped", "repeats", "wraps", "restarts") if road[key]} == counts
    rig = write_rig(tmp_path, RIG.partition("sets:")[0])
    done = camwarp("warp", tmp_path, "--config", rig, "--output", "img", "--out", tmp_path / "out")
    assert f"frame ids have {report}\n" in done.stderr
    tensors, metadata = load(tmp_path / "out", "img")
    assert newest(metadata, "frame_id") == ids
    np.testing.assert_array_equal(tensors[4:, :6], tensors[:-4, 6:])


def peak_memory_kb(*args):
    with subprocess.Popen([BIN / "camwarp", *map(str, args)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss


def test_memory_does_not_grow_with_the_route(whole, tmp_path):
    """Were they kept, the logs of 40 segments would take 40 MB, and their frames 60 MB."""
    encode_hevc(np.zeros((120, 96, 64), np.uint8), tmp_path / "clip", "keyint=30")
    for segment in range(40):
        folder = tmp_path / f"route/{ROUTE}--{segment}"
        folder.mkdir(parents=True)
        (folder / "rlog").write_bytes(segment_log(segment, 120) + made_routes.unused_event(1000) * 1000)
        for video in VIDEOS.values():
            shutil.copy(tmp_path / "clip", folder / video)
    args = ["warp", tmp_path / "route", "--config", whole / "rig.yaml", "--output", "img", "--out", tmp_path / "out"]
    short_kb, long_kb = peak_memory_kb(*args, "--frames", 4 * 120), peak_memory_kb(*args)
    assert len(np.load(tmp_path / "out/img.npy", mmap_mode="r")) == 40 * 120
    assert long_kb < short_kb + 8000


def test_the_real_route_needs_no_rig_and_is_calibrated_onto_the_vanishing_point(data, tmp_path):
    summary = info(data / "route")
    assert summary["calibrations"][0]["count"] == 61
    assert summary["calibrations"][0]["last_openpilot_rpy"] == pytest.approx(
        [-2.73e-5, 0.0156926, -0.0209194], abs=1e-7
    )
    assert camwarp("warp", data / "route", "--output", "img", "--out", tmp_path).stderr == ""
    tensors, metadata = load(tmp_path, "img")
    (tmp_path / "img.npy").unlink()
    assert tensors.shape == (1200, 12, 128, 256)
    assert newest(metadata, "frame_id") == list(range(2, 1202))
    np.testing.assert_array_equal(tensors[4:, :6], tensors[:-4, 6:])
    assert focus_of_expansion(tensors) == pytest.approx((256, 48), abs=5)  # Uncalibrated, it is over 20 px away.


def test_the_real_log_pairs_every_frame_of_two_hevc_videos(data, whole, tmp_path):
    shutil.copy(next(data.glob("route/*/qlog.zst")), tmp_path)
    for video in VIDEOS.values():
        (tmp_path / video).write_bytes((whole / f"route/{ROUTE}--0" / video).read_bytes() * 100)
    assert warp(whole, tmp_path, tmp_path / "out", "--output", "img", "big_img").stderr == ""
    metadata = load(tmp_path / "out", "big_img")[1]
    assert newest(metadata, "frame_id") == list(range(2, 1202))
    assert max(line["skew_ns"] for line in metadata) < 1_000_000
    assert newest(metadata, "calibration_id") == newest(load(tmp_path / "out", "img")[1], "calibration_id")


def focus_of_expansion(tensors):
    """The point from which the scene streams outwards, which is where the car is heading: the median over time."""
    points = []
    for earlier, later in zip(tensors[::10], tensors[2::10], strict=True):
        earlier, later = luma_of(earlier), luma_of(later)
        start = cv2.goodFeaturesToTrack(earlier, 200, 0.01, 8)
        end, found, _ = cv2.calcOpticalFlowPyrLK(earlier, later, start, None)
        start, flow = start[found == 1], (end - start)[found == 1]
        moving = np.linalg.norm(flow, axis=1) > 2
        if moving.sum() < 10:
            continue
        normals = flow[moving, ::-1] * [1, -1] / np.linalg.norm(flow[moving], axis=1)[:, None]
        offsets = (normals * start[moving]).sum(1)
        weights = np.ones(len(offsets))
        for _ in range(20):
            point = np.linalg.lstsq(normals * weights[:, None], offsets * weights)[0]
            weights = 1 / np.hypot(normals @ point - offsets, 2)
        points.append(point)
    return tuple(np.median(points, axis=0))
