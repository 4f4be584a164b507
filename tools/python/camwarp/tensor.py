"""Poses, and tensors with their metadata."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from camwarp import _native
from camwarp._native import InputError

Vector = tuple[float, float, float]


def _vector(values: Iterable[float], what: str) -> Vector:
    try:
        x, y, z = values
        if math.isfinite(x) and math.isfinite(y) and math.isfinite(z):
            return float(x), float(y), float(z)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must be three finite numbers, not {values!r}")


@dataclass(frozen=True, init=False)
class Pose:
    """A camera's pose, in place of the rig's: vehicle_from_body = Rz(yaw) Ry(pitch) Rx(roll).

    Positive pitch looks down and positive yaw left. Without a position, the rig's holds.
    """

    rpy_rad: Vector
    position_m: Vector | None

    def __init__(self, rpy_rad: Iterable[float], position_m: Iterable[float] | None = None) -> None:
        object.__setattr__(self, "rpy_rad", _vector(rpy_rad, "roll, pitch and yaw"))
        object.__setattr__(self, "position_m", None if position_m is None else _vector(position_m, "a position"))

    @classmethod
    def from_degrees(cls, rpy_deg: Iterable[float], position_m: Iterable[float] | None = None) -> Self:
        """As a rig's `rpy_deg`."""
        return cls([math.radians(angle) for angle in _vector(rpy_deg, "roll, pitch and yaw")], position_m)

    @classmethod
    def from_openpilot(cls, rpy_calib: Iterable[float], position_m: Iterable[float] | None = None) -> Self:
        """From openpilot's rpyCalib, in radians."""
        return cls(_native.rpy_from_openpilot(_vector(rpy_calib, "rpyCalib")), position_m)


def checked_poses(poses: Mapping[str, Pose] | None) -> dict[str, Pose]:
    if poses is None:
        return {}
    if not isinstance(poses, Mapping) or not all(
        isinstance(camera, str) and isinstance(pose, Pose) for camera, pose in poses.items()
    ):
        raise TypeError(f'expected poses by camera, as in {{"road": camwarp.Pose((0, 0.02, 0))}}, not {poses!r}')
    return dict(poses)


class SourceFrame(NamedTuple):
    """A frame that went into a tensor."""

    camera: str
    history: int  # 0 for the newest frame, -4 for four frames earlier. Entries that are still zero have no frame.
    frame_id: int
    capture_ns: int
    publish_ns: int
    calibration_id: int


class Calibration(NamedTuple):
    id: int  # 0 for the rig's own pose.
    pose: Pose


@dataclass(frozen=True, eq=False)
class Tensor:
    """`data` is the caller's own: nothing else will write to it."""

    data: NDArray[Any] = field(repr=False)
    output: str
    layout: str
    sources: tuple[SourceFrame, ...]
    calibrations: dict[str, Calibration]  # What each camera's newest frame was warped with.
    missing_cameras: list[str]
    set: str  # Empty outside a set.
    set_number: int  # The same in tensors of a set that were made together.
    skew_ns: int
    sequence: int
    publish_ns: int  # On CLOCK_BOOTTIME; 0 offline.
    run_id: int

    @property
    def frame_id(self) -> int:
        """Of the newest frame of the first camera."""
        return self._newest().frame_id

    @property
    def capture_ns(self) -> int:
        """Of the newest frame of the first camera."""
        return self._newest().capture_ns

    def _newest(self) -> SourceFrame:
        return max(self.sources, key=lambda source: source.history)


def to_tensor(fields: dict[str, Any], flat_bytes: NDArray[Any]) -> Tensor:
    data = flat_bytes.view(fields.pop("dtype")).reshape(fields.pop("shape"))
    sources = tuple(SourceFrame(*source) for source in fields.pop("sources"))
    calibrations = {camera: Calibration(id, Pose(*pose)) for camera, id, *pose in fields.pop("calibrations")}
    return Tensor(data, sources=sources, calibrations=calibrations, **fields)
