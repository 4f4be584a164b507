"""Tensors from videos, logs and openpilot routes: those that `camwarp warp` writes."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from camwarp import _native
from camwarp._checks import PathLike, look_up, path_bytes, whole_number
from camwarp._handle import Closing, Handle
from camwarp._native import InputError
from camwarp.rig import Rig, as_rig
from camwarp.tensor import Tensor, to_tensor

Recording = PathLike | Mapping[str, PathLike]

MAX_INDEX = 2**62
MAX_WAITING_SETS = 64
ROUTE_FILE = re.compile(r"(.*--)?([fed]camera\.hevc|qcamera\.ts|[rq]log(\.bz2|\.zst)?)")


class Reader(Closing):
    """An iterator over tensors, from read(). Decoding runs ahead on a thread of its own."""

    _handle: Handle[_native.Reader]

    def __init__(self, native: _native.Reader, outputs: Iterable[str] | None) -> None:
        self.rig = Rig._of(native.rig())
        self.outputs = list(dict.fromkeys([outputs] if isinstance(outputs, str) else outputs or self.rig.outputs))
        for name in self.outputs:
            look_up(self.rig.outputs, name, "output")
        self._handle = Handle(native, "reader")
        self._last_problems: list[str] = []
        self._last_dropped: dict[str, dict[str, int]] = {}

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Tensor:
        with self._handle as native:
            while made := native.next():
                if made[0]["output"] in self.outputs:
                    return to_tensor(*made)
        self._warn_of_drops()
        raise StopIteration

    def sets(self) -> Iterator[dict[str, Tensor]]:
        """The same tensors, with those that were made from paired frames together."""
        sets = {self.rig.outputs[name].set for name in self.outputs}
        if len(self.outputs) > 1 and (len(sets) > 1 or "" in sets):
            raise InputError(f"{', '.join(self.outputs)} are not of one set; name those that are, with outputs=[...]")
        return self._sets()

    def _sets(self) -> Iterator[dict[str, Tensor]]:
        # A log holds tensors as they arrived: some late, some not at all.
        waiting: dict[tuple[int, int], dict[str, Tensor]] = {}
        for tensor in self:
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
        with self._handle as native:
            counts = native.save(path_bytes(folder), self.outputs)
        self._warn_of_drops()
        return dict(zip(self.outputs, counts, strict=True))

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
    recorded: bool = False,
) -> Reader:
    """Opens a log, a route, a video, or videos by camera. Videos need a rig; logs and routes bring their own.

    The options are those of `camwarp warp`. `start` is a frame's index, and `recorded` is its --tensors.
    """
    path, inputs = b"", []
    if not recording:
        raise InputError("there is no video, log or route to read")
    if rig is None and (isinstance(recording, Mapping) or is_video(recording)):
        raise InputError(f"{recording} is not a log or a route, and video needs a rig")
    if isinstance(recording, Mapping):
        inputs = [name.encode() + b"=" + path_bytes(file) for name, file in recording.items()]
    elif rig is None or not is_video(recording):
        path = path_bytes(recording)
    else:
        rig = as_rig(rig)
        if len(rig.sources) > 1:
            raise InputError(f'the rig has {", ".join(rig.sources)}: say which this is, as in {{"CAMERA": "FILE"}}')
        inputs = [next(iter(rig.sources)).encode() + b"=" + path_bytes(recording)]
    if start is not None and start_s is not None:
        raise InputError("give start or start_s, not both")
    since = f"{start_s:f}s" if start_s is not None else str(whole_number(start, "start", 0, MAX_INDEX)) if start else ""
    # A ready-made rig goes by name, so that a route can fit it to the videos that it has.
    config = str(rig) if is_ready_made(rig) else ""
    native = _native.Reader(
        path=path,
        inputs=inputs,
        rig=None if rig is None or config else as_rig(rig)._rig,
        config=config,
        scale=bool(scale),
        rate_hz=rate_hz,
        segment=None if segment is None else whole_number(segment, "segment", 0, MAX_INDEX),
        start=since,
        frames=None if frames is None else whole_number(frames, "frames", 1, MAX_INDEX),
        recorded=bool(recorded),
    )
    return Reader(native, outputs)


def segments(route: PathLike) -> list[int]:
    """The numbers of a route's segments, for read(route, segment=...)."""
    return _native.route_segments(path_bytes(route))[1]


def is_ready_made(rig: Rig | PathLike | None) -> bool:
    return isinstance(rig, str) and _native.is_ready_made(path_bytes(rig))


def is_video(path: PathLike) -> bool:
    """Anything but a log or a route. A file of a route stands for its segment, as it does for the command."""
    if "://" in os.fspath(path) or os.fspath(path) == "-":
        return True
    if Path(path).is_file():
        return not (ROUTE_FILE.fullmatch(Path(path).name.lower()) or _native.is_log(path_bytes(path)))
    # A route may be named by a path that does not exist, but that has no extension.
    return not Path(path).is_dir() and (Path(path).exists() or bool(Path(path).suffix))
