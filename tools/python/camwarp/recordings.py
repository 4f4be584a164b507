"""Tensors from videos, images, logs, bags and openpilot routes: those that `camwarp warp` writes."""

import importlib
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from camwarp import _native
from camwarp._checks import PathLike, look_up, path_bytes, whole_number
from camwarp._handle import Closing, Handle
from camwarp._native import InputError
from camwarp.rig import Rig, as_rig
from camwarp.tensor import Tensor, to_tensor

Files = PathLike | Sequence[PathLike]
Recording = Files | Mapping[str, Files]
Track = int | Mapping[str, int] | None

MAX_INDEX = 2**62
MAX_START_S = 1e9
MAX_TRACK = 1023
MAX_WAITING_SETS = 64


class Reader(Closing):
    """An iterator over tensors, from read(). Decoding runs ahead on a thread of its own.

    `rig` is the one that made the latest tensor. It changes only where a log's daemon was given another.
    """

    _handle: Handle[_native.Reader]

    def __init__(self, native: _native.Reader, outputs: list[str]) -> None:
        self.rig = Rig._of(native.rig())
        self._asked = outputs
        self._rig_may_change, self._rig_changes = native.rig_may_change(), 0
        # A log's later rig may bring an output.
        for name in () if self._rig_may_change else outputs:
            look_up(self.rig.outputs, name, "output")
        self._unknown = [name for name in outputs if name not in self.rig.outputs]
        self._handle = Handle(native, "reader")
        self._last_problems: list[str] = []
        self._last_dropped: dict[str, dict[str, int]] = {}

    @property
    def outputs(self) -> list[str]:
        return self._asked or list(self.rig.outputs)

    def __iter__(self) -> "Reader":
        return self

    def __next__(self) -> Tensor:
        with self._handle as native:
            while made := native.next():
                self._follow_rig(native)
                if made[0]["output"] in (self._asked or self.rig.outputs):
                    return to_tensor(*made)
        for name in self._unknown:
            look_up(self.rig.outputs, name, "output")
        self._warn_of_drops()
        raise StopIteration

    def _follow_rig(self, native: _native.Reader) -> None:
        if self._rig_may_change and native.rig_changes() != self._rig_changes:
            self.rig, self._rig_changes = Rig._of(native.rig()), native.rig_changes()
            self._unknown = [name for name in self._unknown if name not in self.rig.outputs]

    def sets(self) -> Iterator[dict[str, Tensor]]:
        """The same tensors, with those that were made from paired frames together."""
        self._check_one_set()
        return self._sets()

    def _check_one_set(self) -> None:
        outputs = [self.rig.outputs[name] for name in self.outputs if name in self.rig.outputs]
        # Outside a set, a picture and its side tensors are still made together.
        if len({output.set or output.parts for output in outputs}) > 1:
            raise InputError(f"{', '.join(self.outputs)} are not of one set; name those that are, with outputs=[...]")

    def _sets(self) -> Iterator[dict[str, Tensor]]:
        # A log holds tensors as they arrived: some late, some not at all.
        waiting: dict[tuple[int, int], dict[str, Tensor]] = {}
        rig = self.rig
        for tensor in self:
            if self.rig is not rig:
                rig = self.rig
                waiting.clear()
                self._check_one_set()
            key = tensor.run_id, tensor.set_number
            members = waiting.setdefault(key, {})
            members[tensor.output] = tensor
            if len(members) == len(self.outputs):
                del waiting[key]
                yield {name: members[name] for name in self.outputs}
            elif len(waiting) > MAX_WAITING_SETS:
                del waiting[next(iter(waiting))]

    def save(self, folder: PathLike) -> dict[str, int]:
        """Writes the rest as OUTPUT.npy and OUTPUT.jsonl, as `camwarp warp` does. Returns the count of each."""
        counts: dict[str, int] = {}
        with self._handle as native:
            for name, count in native.save(path_bytes(folder)):
                counts[name] = counts.get(name, 0) + count
            self._follow_rig(native)
        self._warn_of_drops()
        return counts

    @property
    def problems(self) -> list[str]:
        """What was missing or damaged, and passed over, so far. Each is also printed as a warning."""
        if self._handle.is_open:
            with self._handle as native:
                self._last_problems = native.problems()
        return self._last_problems

    @property
    def dropped(self) -> dict[str, dict[str, int]]:
        """How many whole frames went into no tensor so far, by source and reason: {"road": {"unpaired": 2}}."""
        if self._handle.is_open:
            self._last_dropped = {}
            with self._handle as native:
                for source, reason, count in native.dropped():
                    self._last_dropped.setdefault(source, {})[reason] = count
        return self._last_dropped

    def _warn_of_drops(self) -> None:
        for source, counts in self.dropped.items():
            for reason, count in counts.items():
                warnings.warn(f'camera "{source}": {count} frames were {reason}', stacklevel=3)

    def close(self) -> None:
        self._last_problems, self._last_dropped = self.problems, self.dropped
        super().close()


def read(
    recording: Recording,
    rig: Rig | PathLike | None = None,
    *,
    outputs: Iterable[str] | None = None,
    segment: int | None = None,
    start: int | None = None,
    start_s: float | None = None,
    frames: int | None = None,
    rate_hz: float | None = None,
    scale: bool = False,
    track: Track = None,
    recorded: bool = False,
) -> Reader:
    """Opens a log, a route, a ROS bag, one camera's frames, or a dict of frames by camera.

    Frames are a video, a raw file, or images as a folder, a glob or a list. They need a rig; the rest bring their own.
    The options are those of `camwarp warp`: `start` is a frame's index, `track` picks among a file's video tracks,
    from 0 and by camera if need be, and `recorded` is its --tensors.
    """
    if not recording:
        raise InputError("there is no video, log or route to read")
    kind = kind_of(recording)
    if kind == "video" and rig is None:
        raise InputError(f"{recording} is not a log, a route or a bag, and video needs a rig")
    if kind != "video" and track is not None:
        raise InputError(f"`track` is for video files, and {recording} is a {kind}")
    if start is not None and start_s is not None:
        raise InputError("give start or start_s, not both")
    if start_s is not None and not 0 <= start_s < MAX_START_S:
        raise InputError(f"start_s is {start_s}; it must be 0 or more seconds")
    loaded = None if rig is None else as_rig(rig)
    names = list(dict.fromkeys([outputs] if isinstance(outputs, str) else outputs or ()))
    # A ready-made rig goes by name, so that a route can fit it to the videos that it has.
    config = str(rig) if is_ready_made(rig) else ""
    options = _native.ReadOptions(
        path=path_bytes(str_path(recording)) if kind in ("log", "route") else b"",
        inputs=_inputs(recording, loaded, track) if loaded and kind == "video" else [],
        rig=loaded._rig if loaded and not config else None,
        config=config,
        scale=bool(scale),
        rate_hz=rate_hz,
        segment=None if segment is None else whole_number(segment, "segment", 0, MAX_INDEX),
        start_frame=whole_number(start or 0, "start", 0, MAX_INDEX),
        start_ns=round((start_s or 0) * 1e9),
        frames=None if frames is None else whole_number(frames, "frames", 1, MAX_INDEX),
        outputs=names,
    )
    if kind == "bag":
        # It needs the [ros] extra.
        importlib.import_module("camwarp.bags").prepare(options, recording, loaded)
    return Reader(_native.Reader(options, bool(recorded)), names)


def _inputs(recording: Recording, rig: Rig, track: Track) -> list[tuple[str, list[bytes], int | None]]:
    if not isinstance(recording, Mapping):
        if len(rig.sources) > 1:
            raise InputError(f'the rig has {", ".join(rig.sources)}: say which this is, as in {{"CAMERA": "FILE"}}')
        recording = dict.fromkeys(rig.sources, recording)
    by_camera = track if isinstance(track, Mapping) else {} if track is None else dict.fromkeys(recording, track)
    if strangers := by_camera.keys() - recording.keys():
        raise InputError(f"`track` names {', '.join(map(repr, strangers))}; the inputs are {', '.join(recording)}")
    tracks = {camera: whole_number(number, "track", 0, MAX_TRACK) for camera, number in by_camera.items()}
    return [(name, list(map(path_bytes, listed(files))), tracks.get(name)) for name, files in recording.items()]


def segments(route: PathLike) -> list[int]:
    """The numbers of a route's segments, for read(route, segment=...)."""
    if (kind := kind_of(route)) in ("log", "bag"):
        raise InputError(f"{route} is a {kind}; only a route is read by segment")
    return [number for number, _ in _native.route_segments(path_bytes(route))[1]]


def is_ready_made(rig: Rig | PathLike | None) -> bool:
    return isinstance(rig, str) and _native.is_ready_made(path_bytes(rig))


def listed(files: Files) -> list[PathLike]:
    return [files] if isinstance(files, str | bytes | os.PathLike) else list(files)


def str_path(recording: Recording) -> str:
    """Empty for a list or a dict."""
    return os.fsdecode(recording) if isinstance(recording, str | bytes | os.PathLike) else ""


def kind_of(recording: Recording) -> Literal["log", "bag", "route", "video"]:
    """Video is all that the command takes by --input. A file of a route stands for its segment, as it does there."""
    name = str_path(recording)
    if name in ("", "-") or "://" in name:
        return "video"
    path, kind = Path(name), _native.kind_of_recording(path_bytes(name))
    if kind != "route" or path.is_file():
        return kind
    if path.is_dir():
        files = itertools.chain(path.glob("*"), path.glob("*/*"))
        return "route" if any(_native.is_route_file(path_bytes(file)) for file in files) else "video"
    # A route may be named by a path that does not exist, but that has no extension and is no glob.
    return "video" if path.exists() or path.suffix or set(path.name) & set("*?[") else "route"
