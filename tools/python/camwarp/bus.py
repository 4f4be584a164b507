"""The bus's clients. `bus` is its directory; by default $CAMWARP_BUS, or else the one that the daemon would choose."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from camwarp import _native
from camwarp._arrays import ArrayIn, FrameIn, FrameShape
from camwarp._checks import PathLike, path_bytes, pixel_size, whole_number
from camwarp._handle import Closing, Handle
from camwarp._native import InputError
from camwarp.rig import Rig
from camwarp.tensor import Pose, Tensor, checked_poses, to_tensor

T = TypeVar("T")

MAX_INT64 = 2**63 - 1
# Python runs signal handlers, and other threads get the lock, only between native waits.
SLICE_S = 0.1


def _slices_ms(timeout_s: float | None) -> Iterator[int]:
    """Short waits that add up to the timeout. There is always one."""
    if timeout_s is not None and not timeout_s >= 0:
        raise InputError(f"the timeout is {timeout_s}; it must be 0 or more seconds, or None for no limit")
    deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
    while True:
        yield math.ceil(1000 * min(SLICE_S, max(0, deadline - time.monotonic())))
        if time.monotonic() >= deadline:
            return


def _time_ns(value: int, what: str) -> int:
    return whole_number(value, what, -MAX_INT64, MAX_INT64)


class FramePublisher(Closing):
    """Publishes one source's frames. It never waits, unless it is `lossless`: the daemon then takes every frame."""

    _handle: Handle[_native.FrameWriter]

    def __init__(
        self,
        name: str,
        size: Iterable[int],
        bus: PathLike | None = None,
        *,
        format: str = "nv12",
        slots: int = 8,
        lossless: bool = False,
        replayed: bool = False,
        timeout_s: float | None = 30,
    ) -> None:
        """`format` is any of a rig's. `replayed` frames are from a recording, so none counts as late or frozen."""
        size = pixel_size(size)
        slots = whole_number(slots, "slots", 2, 64)
        native = _native.FrameWriter(path_bytes(bus), name, *size, format, slots, bool(lossless), bool(replayed))
        self._handle = Handle(native, "frame publisher")
        self._name, self._size, self._shape = name, size, FrameShape.of(size, format)
        self._lossless, self._timeout_s = lossless, timeout_s
        self._next_id = 0

    def publish(
        self, frame: FrameIn, capture_ns: int | None = None, frame_id: int | None = None, *, end_ns: int = 0
    ) -> None:
        """Copies a frame, as Pipeline.process() takes it, to the bus.

        By default it was captured now, on CLOCK_BOOTTIME, and ids count up. `end_ns` is when its exposure ended.
        """
        arrays = self._shape.readable(frame, self._name)
        now_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        capture_ns = now_ns if capture_ns is None else _time_ns(capture_ns, "capture_ns")
        frame_id = self._next_id if frame_id is None else whole_number(frame_id, "frame_id", 0, MAX_INT64)
        if self._lossless:
            self._wait(_native.FrameWriter.wait_for_room, self._timeout_s, "take the next frame of")
        with self._handle as native:
            native.publish(arrays, frame_id, capture_ns, _time_ns(end_ns, "end_ns"))
            self._next_id = frame_id + 1

    def restart(self, size: Iterable[int] | None = None, format: str | None = None) -> None:
        """Begins a new stream, for a camera that has restarted or changed its frames. That clears the history."""
        size, format = pixel_size(self._size if size is None else size), format or self._shape.format
        if self._lossless:
            self._wait(_native.FrameWriter.wait_until_read, self._timeout_s, "take the last frames of")
        with self._handle as native:
            native.restart(*size, format)
            self._size, self._shape = size, FrameShape.of(size, format)

    def promise_nothing_before(self, capture_ns: int) -> None:
        """Lossless: no earlier frame follows, so other cameras' frames need not wait for one."""
        with self._handle as native:
            native.promise_nothing_before(_time_ns(capture_ns, "capture_ns"))

    def attach_calibration(self, camera: str, pose: Pose | ArrayIn) -> int:
        """Sends a pose with the frames: it holds from exactly the next one, and ends with them. Returns its id."""
        with self._handle as native:
            return native.attach(camera, checked_poses({camera: pose})[camera])

    def wait_for_daemon(self, timeout_s: float | None = None) -> None:
        """Frames published before a daemon has subscribed are lost. Raises TimeoutError."""
        self._wait(_native.FrameWriter.wait_for_daemon, timeout_s, "subscribe to")

    def finish(self) -> None:
        """Ends the stream, and with it the consumers' loops, once the daemon has taken the rest."""
        self._wait(_native.FrameWriter.finish, self._timeout_s, "see the end of")

    def _wait(self, wait: Callable[[_native.FrameWriter, int], bool], timeout_s: float | None, what: str) -> None:
        for ms in _slices_ms(timeout_s):
            with self._handle as native:
                if wait(native, ms):
                    return
        raise TimeoutError(f'waited {timeout_s} s for a daemon to {what} "{self._name}"')


class CalibrationPublisher(Closing):
    """Sends poses. Each camera's latest stays on the bus, for a daemon that starts later."""

    _handle: Handle[_native.PoseWriter]

    def __init__(self, bus: PathLike | None = None) -> None:
        self._handle = Handle(_native.PoseWriter(path_bytes(bus)), "calibration publisher")

    def publish(self, camera: str, pose: Pose | ArrayIn, from_capture_ns: int | None = None) -> int:
        """Returns the id that tensors will name. The pose holds at once, or from a capture time."""
        if from_capture_ns is not None:
            from_capture_ns = _time_ns(from_capture_ns, "from_capture_ns")
        with self._handle as native:
            return native.publish(camera, checked_poses({camera: pose})[camera], from_capture_ns)

    def reset(self, camera: str) -> None:
        """Puts the camera back to its pose in the rig."""
        with self._handle as native:
            native.reset(camera)


def running_rig(bus: PathLike | None = None, timeout_s: float | None = None) -> Rig:
    """The rig of the daemon on the bus, as soon as there is one. Raises TimeoutError."""
    reader = _native.RigReader(path_bytes(bus))
    for ms in _slices_ms(timeout_s):
        if (native := reader.wait(ms)) is not None:
            return Rig._of(native)
    raise TimeoutError(f"no daemon answered on this bus in {timeout_s} s")


class _Subscriber(Closing):
    _handle: Handle[_native.SetReader]

    def __init__(
        self,
        outputs: str | Iterable[str],
        bus: PathLike | None = None,
        *,
        timeout_s: float | None = None,
        every: bool = False,
        max_age_ms: int = 1000,
        remote: str | None = None,
        server_key: PathLike | None = None,
        client_key: PathLike | None = None,
    ) -> None:
        """`timeout_s` limits each wait. `every` takes tensors in order, not the newest, and paces a lossless replay.

        Tensors older than `max_age_ms` are dropped; 0 for no limit. `remote` is a `camwarp serve`'s HOST:PORT.
        """
        self.outputs = [outputs] if isinstance(outputs, str) else list(dict.fromkeys(outputs))
        if not self.outputs or (isinstance(self, Subscriber) and len(self.outputs) > 1):
            raise InputError("name one output for a Subscriber, or one or more for a SetSubscriber")
        if remote and bus is not None:
            raise InputError("give bus or remote, not both")
        self.timeout_s = timeout_s
        max_age_ms = whole_number(max_age_ms, "max_age_ms", 0, 2**31)
        keys = path_bytes(server_key), path_bytes(client_key)
        native = _native.SetReader(path_bytes(bus), self.outputs, bool(every), max_age_ms, remote or "", *keys)
        self._handle = Handle(native, "subscriber")
        self._told_of_end = False

    @property
    def dropped(self) -> dict[str, int]:
        """How many tensors were not handed out, by reason."""
        with self._handle as native:
            return native.dropped()

    def _receive(self) -> dict[str, Tensor]:
        for ms in _slices_ms(self.timeout_s):
            with self._handle as native:
                if received := native.receive(ms):
                    self._told_of_end = False
                    return {name: to_tensor(*tensor) for name, tensor in zip(self.outputs, received, strict=True)}
                if native.ended() and not self._told_of_end:
                    self._told_of_end = True
                    raise EOFError(f"the stream of {', '.join(self.outputs)} has ended")
        with self._handle as native:
            cause = "see `camwarp status`" if native.has_publisher() else "no daemon on this bus has that output"
        raise TimeoutError(f"no tensor of {', '.join(self.outputs)} came in {self.timeout_s} s: {cause}")


def _until_end(receive: Callable[[], T]) -> Iterator[T]:
    while True:
        try:
            received = receive()
        except EOFError:
            return
        yield received


class Subscriber(_Subscriber):
    """An output's tensors, through the daemon's restarts. Each is a checked copy, so none is ever torn."""

    def receive(self) -> Tensor:
        """Raises TimeoutError, or EOFError at the end of a replay."""
        return self._receive()[self.outputs[0]]

    def __iter__(self) -> Iterator[Tensor]:
        return _until_end(self.receive)


class SetSubscriber(_Subscriber):
    """Several outputs of one set, handed out only together."""

    def receive(self) -> dict[str, Tensor]:
        """Raises TimeoutError, or EOFError at the end of a replay."""
        return self._receive()

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        return _until_end(self.receive)
