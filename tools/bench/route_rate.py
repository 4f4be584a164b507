#!/usr/bin/env python3
"""Prints the rate of `camwarp warp` on an openpilot route as a share of FFmpeg's rate when it only decodes the video.

With no route it makes one: a minute of a comma 3's road and wide cameras at loggerd's 10 Mbit/s, with a calibration
four times a second.
"""

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import made_routes

CAMWARP = Path(__file__).resolve().parents[2] / "build/bin/camwarp"
CLIP_FRAMES = 60
TARGET = 0.85


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


def make_route(folder: Path, footage: Path | None, frames: int, calibration_frames: int) -> None:
    """One short clip, repeated: encoding a whole minute would take far longer than the benchmark."""
    source = ["-i", f"file:{footage}"] if footage else ["-f", "lavfi", "-i", "testsrc2=s=964x604:r=20"]
    source += ["-vf", "scale=1928:1208,noise=alls=6:allf=t", "-r", "20", "-frames:v", str(CLIP_FRAMES)]
    made_routes.encode_hevc(source, folder / "clip", "bitrate=10000:keyint=30:wpp=0")
    repeats = -(-frames // CLIP_FRAMES)
    videos = ["fcamera.hevc", "ecamera.hevc"]
    for video in videos:
        (folder / video).write_bytes((folder / "clip").read_bytes() * repeats)
    events = [made_routes.init_data("tici"), made_routes.road_camera_state("ox03c10")]
    for frame in range(repeats * CLIP_FRAMES):
        capture_ns = (frame + 1) * made_routes.PERIOD_NS
        if frame % 5 == 0:
            step = frame // calibration_frames
            events.append(made_routes.live_calibration(capture_ns, (0.001, 0.02 + step * 1e-5, -0.03)))
        events += [made_routes.encode_index(video, frame, 0, frame, capture_ns) for video in videos]
        events += [made_routes.unused_event(400)] * 75
    (folder / "rlog").write_bytes(b"".join(events))


def decode_commands(route: Path) -> list[list[str]]:
    """One FFmpeg for each camera, to be run together, as camwarp decodes them."""
    names = ["fcamera.hevc" if any(route.rglob("*fcamera.hevc")) else "qcamera.ts", "ecamera.hevc", "dcamera.hevc"]
    cameras = [files for name in names if (files := sorted(route.rglob(f"*{name}")))]
    if not cameras:
        raise SystemExit(f"{route} is not a folder that holds a route's videos")
    inputs = ["concat:" + "|".join(str(file).replace("|", r"\|") for file in files) for files in cameras]
    return [["ffmpeg", "-nostdin", "-v", "error", "-i", name, "-an", "-f", "null", "-"] for name in inputs]


def run_together(commands: list[list[str]]) -> Cost:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    if any([process.wait() for process in processes]):
        raise SystemExit(f"{commands[0][0]} failed")
    wall_s, after = time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def compare(route: Path, rounds: int, scratch: Path | None) -> None:
    shares = []
    for _ in range(rounds):
        decode = run_together(decode_commands(route))
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            warp = run_together([[str(CAMWARP), "warp", str(route), "--out", out]])
            written_mb = sum(file.stat().st_size for file in Path(out).iterdir()) / 1e6
        shares.append(Cost(decode.wall_s / warp.wall_s, decode.cpu_s / warp.cpu_s))
        print(
            f"ffmpeg {decode.wall_s:.2f} s ({decode.cpu_s:.2f} s of CPU), "
            f"warp {warp.wall_s:.2f} s ({warp.cpu_s:.2f} s of CPU, {written_mb:.0f} MB written)",
            flush=True,
        )
    by_clock, by_cpu = (statistics.median(column) for column in zip(*shares, strict=True))
    print(f"warp runs at {by_clock:.0%} of FFmpeg's decode-only rate (target {TARGET:.0%}); by CPU time, {by_cpu:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("route", nargs="?", type=Path, help="a folder that holds one route or segment")
    parser.add_argument("--footage", type=Path, help="make the route from this video instead of a test pattern")
    parser.add_argument("--frames", type=int, default=1200, help="of each camera in the made route")
    parser.add_argument("--pose-frames", type=int, default=5, help="the made route's pose changes this often")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="where the tensors are written (default: the temporary folder)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as made:
        if args.route is None:
            make_route(Path(made), args.footage, args.frames, args.pose_frames)
        compare(args.route or Path(made), args.rounds, args.scratch)


if __name__ == "__main__":
    main()
