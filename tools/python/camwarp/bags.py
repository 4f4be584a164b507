"""ROS 1 and ROS 2 bags: `python -m camwarp.bags rig|warp|replay BAG`. camwarp.read() takes them too."""

import argparse
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from camwarp import _native
from camwarp._checks import PathLike, path_bytes
from camwarp._native import InputError
from camwarp.bus import running_rig
from camwarp.recordings import read
from camwarp.rig import Rig

if TYPE_CHECKING:
    from camwarp import _native_bags
    from camwarp._bag import Bag
else:
    _native_bags = _native.bags

STATIC_TRANSFORMS = "/tf_static"
# Of each topic, before it is given up as unreadable.
MOST_TRIES = 10


def _open(path: PathLike) -> "Bag":
    try:
        from camwarp._bag import Bag
    except ImportError as error:
        raise InputError(f"bags need the extra: pip install 'camwarp[ros]' ({error})") from error
    return Bag(path)


def starting_rig(path: PathLike, vehicle_frame: str = "") -> str:
    """A rig's text, with a camera and an output for each topic of pictures. Warns of what is left out or guessed.

    Lenses come from CameraInfo, and poses from /tf_static: in `vehicle_frame`, by default base_footprint or base_link.
    """
    return _survey(_open(path), vehicle_frame)


def _survey(bag: "Bag", vehicle_frame: str) -> str:
    survey = _native_bags.Survey()
    for topic, kind in bag.topics.items():
        survey.expect(topic, kind)
    unheard = {topic for topic, kind in bag.topics.items() if kind.startswith("sensor_msgs/")}
    tries: Counter[str] = Counter()
    damage: dict[str, None] = {}
    for topics in filter(None, [set(unheard), {STATIC_TRANSFORMS} & bag.topics.keys()]):
        for item in bag.read(topics):
            if isinstance(item, str):
                damage[item] = None
            elif item.topic == STATIC_TRANSFORMS:
                survey.hear(item)
            elif item.topic in unheard:
                survey.hear(item)
                tries[item.topic] += 1
                if not survey.wants(item.topic) or tries[item.topic] == MOST_TRIES:
                    unheard.remove(item.topic)
                if not unheard:
                    break
    try:
        text, doubts = survey.rig(vehicle_frame)
    except InputError as error:
        raise InputError(". ".join([f"{bag.name.decode(errors='replace')}: {error}", *damage])) from None
    for doubt in [*damage, *doubts]:
        warnings.warn(doubt, stacklevel=3)
    return text


def prepare(options: _native.ReadOptions, path: PathLike, rig: Rig | None) -> None:
    """For camwarp.read(): points `options` at the bag and, without a rig, at its starting one."""
    bag = _open(path)
    _native_bags.read_from_bag(options, bag, None if rig else Rig.from_text(_survey(bag, ""))._rig)


def _write_rig(given: argparse.Namespace) -> None:
    if given.out and given.out.exists():
        raise InputError(f"{given.out} exists, and is not replaced. Name a new file.")
    text = starting_rig(given.bag, given.vehicle_frame)
    if given.out:
        given.out.write_text(text)
    else:
        print(text, end="")


def _warp(given: argparse.Namespace) -> None:
    path = _bag_file_or_folder(given.bag)
    part = {"start_s": given.start_s, "frames": given.frames}
    with read(path, given.config, outputs=given.output, scale=given.scale, **part) as reader:
        counts = reader.save(given.out)
    if not any(counts.values()):
        raise InputError(f"{path} gave no tensor")
    for output, count in counts.items():
        print(f"{output}: {count} in {given.out}")


def _bag_file_or_folder(path: Path) -> Path:
    path = path.parent if path.name == "metadata.yaml" else path
    if _native.kind_of_recording(path_bytes(path)) != "bag":
        raise InputError(f"{path} is no ROS bag" if path.exists() else f"there is no bag at {path}")
    return path


def _replay(given: argparse.Namespace) -> None:
    path = _bag_file_or_folder(given.bag)
    rig = Rig(given.config) if given.config else running_rig(given.bus, given.timeout)
    start_ns = round((given.start_s or 0) * 1e9)
    options = _native.ReadOptions(b"", [], rig._rig, "", given.scale, None, None, 0, start_ns, given.frames, [])
    prepare(options, path, rig)
    count = _native_bags.replay(path_bytes(given.bus), options, given.speed, given.lossless, given.loop, given.timeout)
    print(f"published {count} frame{'' if count == 1 else 's'}")


def _parser() -> argparse.ArgumentParser:
    def number(lowest: float, highest: float, kind: type = float) -> Callable[[str], float]:
        def parse(text: str) -> float:
            value: float = kind(text)
            if not lowest <= value <= highest:
                raise argparse.ArgumentTypeError(f"must be from {lowest} to {highest}")
            return value

        parse.__name__ = "number"
        return parse

    parser = argparse.ArgumentParser("python -m camwarp.bags", description="Read ROS 1 and ROS 2 bags")
    commands = parser.add_subparsers(required=True, dest="command")
    rig = commands.add_parser("rig", help="Write a rig to start from")
    warp = commands.add_parser("warp", help="Write the tensors, as `camwarp warp` does")
    replay = commands.add_parser("replay", help="Publish the frames to a daemon")
    for command, run in (rig, _write_rig), (warp, _warp), (replay, _replay):
        command.add_argument("bag", type=Path, metavar="BAG", help="A .bag, .db3 or .mcap file, or a bag's folder")
        command.set_defaults(run=run)
    rig.add_argument("--out", type=Path, metavar="FILE", help="In place of standard output")
    rig.add_argument("--vehicle-frame", default="", metavar="FRAME", help="The tf frame that poses are to be in")
    for command, default in (warp, "the one that `rig` writes"), (replay, "the daemon's"):
        command.add_argument("--config", metavar="RIG", help=f"The rig file (default: {default})")
        command.add_argument("--start-s", type=number(0, 10**9), metavar="SECONDS", help="Begin this far in")
        command.add_argument("--frames", type=number(1, 10**15, int), metavar="N", help="At most N of each camera")
        command.add_argument("--scale", action="store_true", help="Scale pictures of another size than the camera's")
    warp.add_argument("--out", required=True, metavar="DIR", help="Where to write OUTPUT.npy and OUTPUT.jsonl")
    warp.add_argument("--output", nargs="+", action="extend", metavar="NAME", help="Write only these")
    replay.add_argument("--bus", metavar="DIR", help="The bus directory (default: as for the daemon)")
    replay.add_argument("--speed", type=number(1e-3, 10**6), metavar="FACTOR", help="Play this many times as fast")
    replay.add_argument("--lossless", action="store_true", help="Wait for the daemon, so that it takes every frame")
    replay.add_argument("--loop", action="store_true", help="Begin again at the end")
    replay.add_argument("--timeout", type=number(1e-3, 10**6), default=60, metavar="SECONDS", help="Of each wait")
    return parser


def main() -> int:
    given = _parser().parse_args()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        given.run(given)
    except (InputError, OSError, RuntimeError) as error:
        print(f"camwarp.bags: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
