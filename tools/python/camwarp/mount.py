"""Finds how cameras are mounted, from the direction of travel in a minute of ordinary driving."""

import argparse
import contextlib
import dataclasses
import json
import math
import os
import sys
import time
from collections.abc import Sequence

import numpy as np

from camwarp import _native
from camwarp._native import InputError
from camwarp.bus import CalibrationPublisher, running_rig
from camwarp.recordings import is_ready_made
from camwarp.rig import Rig
from camwarp.tensor import Pose

try:
    from camwarp._mount_pose import Mount, MountFinder, UnsettledError
    from camwarp._mount_steps import Array, Tracker
except ModuleNotFoundError as missing:
    raise SystemExit(f"camwarp.mount needs OpenCV: pip install 'camwarp[mount]' ({missing})") from None

# Live, it goes on until it is this sure, of this much straight driving.
LIVE_ERROR_DEG, LIVE_STRAIGHT_S = 0.2, 20
DAEMON_WAIT_S = 10


class Watcher:
    """Follows one camera."""

    def __init__(self, rig: Rig, name: str) -> None:
        self._rays = _native.CameraRays(rig._rig, name)
        self._camera = rig.cameras[name]
        self._source_size = rig.sources[self._camera.source].size
        self.source = self._camera.source
        self.finder = MountFinder(name, self._rays.rpy_deg(), self._rays.position_m())
        self._tracker = Tracker(self._camera.size, self._rays_of, self.finder.rough_up)

    def _rays_of(self, pixels: Array) -> Array:
        return self._rays.of(np.asarray(pixels, float)).reshape(-1, 3)

    def see(self, source: str, capture_ns: int, grey: Array) -> None:
        if source != self.source:
            return
        (x, y), (width, height) = self._camera.origin, self._camera.size
        tile = grey.reshape(self._source_size[::-1])[y : y + height, x : x + width]
        if step := self._tracker.step(capture_ns / 1e9, tile):
            self.finder.add(step)

    def is_sure(self) -> bool:
        with contextlib.suppress(UnsettledError):
            return self.finder.straight_s >= LIVE_STRAIGHT_S and self.finder.mount().error_deg <= LIVE_ERROR_DEG
        return False


def make_watchers(rig: Rig, names: Sequence[str], sources: Sequence[str]) -> dict[str, Watcher]:
    rig._warn()
    watchers = {
        name: Watcher(rig, name) for name in names or rig.cameras if names or rig.cameras[name].source in sources
    }
    for name, watcher in watchers.items():
        if watcher.source not in sources:
            raise InputError(f'there are no frames of camera "{name}"; give them with --input {watcher.source}=FILE')
    if not watchers:
        raise InputError("there are no camera frames to look at")
    return watchers


def split_camera(word: str) -> tuple[str, str]:
    """CAMERA=VALUE, or a bare value, which may have an equals sign of its own."""
    camera, equals, value = word.partition("=")
    return (camera, value) if equals and not set(camera) & set("/:.") else ("", word)


def inputs_of(args: argparse.Namespace) -> list[tuple[str, list[bytes], int | None]]:
    files: list[tuple[str, list[bytes]]] = []
    for camera, file in map(split_camera, args.input):
        if camera or not files:  # Bare names go with the one before them, as a shell leaves *.jpg.
            files.append((camera, []))
        files[-1][1].append(os.fsencode(file))
    tracks = {}
    for word in args.track:
        camera, number = split_camera(word)
        camera = files[0][0] if len(files) == 1 and not (camera and files[0][0]) else camera
        if camera not in dict(files) or not number.isdecimal() or len(number) > 6:
            raise InputError(f"--track {word} must name the camera of an --input and a number from 0")
        tracks[camera] = int(number)
    return [(camera, names, tracks.get(camera)) for camera, names in files]


def watch_recording(args: argparse.Namespace) -> dict[str, Watcher]:
    # A ready-made rig goes by name, so that a route can fit it to the videos that it has.
    config = args.config if is_ready_made(args.config) else ""
    options = _native.ReadOptions(
        path=os.fsencode(args.recording),
        inputs=inputs_of(args),
        rig=_native.load_rig(os.fsencode(args.config)) if args.config and not config else None,
        config=config,
        scale=args.scale,
        rate_hz=args.rate,
        segment=None,
        start_frame=0,
        start_ns=0,
        frames=None,
        outputs=[],
    )
    footage = _native.RecordedFootage(options)
    watchers = make_watchers(Rig._of(footage.rig()), args.camera, footage.sources())
    first_ns = None
    while picture := footage.next():
        first_ns = picture[1] if first_ns is None else first_ns
        if picture[1] - first_ns > args.seconds * 1e9:
            break
        for watcher in watchers.values():
            watcher.see(*picture)
    return watchers


def watch_bus(args: argparse.Namespace) -> dict[str, Watcher]:
    try:
        rig = running_rig(args.bus or None, min(args.seconds, DAEMON_WAIT_S))
    except TimeoutError:
        raise InputError("no daemon is on the bus; start camwarpd, or give files with --config and --input") from None
    watchers = make_watchers(rig, args.camera, list(rig.sources))
    waiting = list(watchers.values())
    footage = {each.source: _native.LiveFootage(os.fsencode(args.bus), rig._rig, each.source) for each in waiting}
    print(f"watching {', '.join(watchers)}: drive straight ahead for a while", file=sys.stderr, flush=True)
    deadline = time.monotonic() + args.seconds
    while waiting and time.monotonic() < deadline:
        sources = {watcher.source for watcher in waiting}
        for source in sources:
            if picture := footage[source].next(max(1, 10 // len(sources))):
                for watcher in waiting:
                    watcher.see(*picture)
        waiting = [watcher for watcher in waiting if not (watcher.is_sure() or footage[watcher.source].ended())]
    with contextlib.suppress(TimeoutError):  # The pose then waits on the bus for the next daemon.
        if running_rig(args.bus or None, 1)._rig.text() != rig._rig.text():
            raise InputError("the daemon changed its rig meanwhile; run this again")
    return watchers


def describe(name: str, mount: Mount) -> str:
    def listed(numbers: Sequence[float]) -> str:
        return ", ".join(f"{number:g}" for number in numbers)

    position = f", position_m: [{listed(mount.position_m)}]" if any(mount.position_m) else ""
    kept = f"; {mount.kept} does not show, and is the rig's" if mount.kept else ""
    return (
        f"# {name}: within {mount.error_deg:g} degrees, from {mount.straight_s:.0f} s of straight driving{kept}\n"
        f"pose: {{rpy_deg: [{listed(mount.rpy_deg)}]{position}}}"
    )


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m camwarp.mount", description=__doc__)
    add = parser.add_argument
    add("recording", nargs="?", default="", metavar="LOG_OR_ROUTE", help="a log with frames, or an openpilot route")
    add("--config", default="", metavar="RIG", help="the rig file; a log, a route or the daemon brings its own")
    add("--input", nargs="+", action="extend", default=[], metavar="CAMERA=FILE", help="as for `camwarp warp`")
    add("--track", nargs="+", action="extend", default=[], metavar="CAMERA=N", help="which of a file's video tracks")
    add("--scale", action="store_true", help="scale video of another size to the camera's")
    add("--rate", type=float, metavar="HZ", help="the frame rate of files that have no times (default: 20)")
    add("--camera", nargs="+", action="extend", default=[], metavar="NAME", help="only these cameras")
    add("--seconds", type=float, default=300, metavar="S", help="look at no more than this (default: 300)")
    add("--json", action="store_true", help="print one JSON object")
    add("--live", action="store_true", help="watch the running daemon's cameras, and publish their poses")
    add("--bus", default="", metavar="DIR", help="the daemon's bus")
    args = parser.parse_args(argv)
    if args.live == bool(args.recording or args.input):
        parser.error("give one of --input CAMERA=FILE, a log or route, and --live")
    if not 0 < args.seconds < math.inf:
        parser.error("--seconds must be above 0")
    return args


def run(args: argparse.Namespace) -> int:
    watchers = watch_bus(args) if args.live else watch_recording(args)
    mounts = {}
    for name, watcher in watchers.items():
        try:
            mounts[name] = watcher.finder.mount()
        except UnsettledError as error:
            print(f"error: {error}", file=sys.stderr)
    if args.live and mounts:
        with CalibrationPublisher(args.bus or None) as publisher:
            for name, mount in mounts.items():
                calibration_id = publisher.publish(name, Pose.from_degrees(mount.rpy_deg))
                print(f"published the pose of {name} as calibration {calibration_id}", file=sys.stderr)
    if mounts and args.json:
        print(json.dumps({name: dataclasses.asdict(mount) for name, mount in mounts.items()}))
    elif mounts:
        print("\n".join(describe(name, mount) for name, mount in mounts.items()))
    return 0 if len(mounts) == len(watchers) else 2


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return run(parse(argv))
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 1


if __name__ == "__main__":
    sys.exit(main())
