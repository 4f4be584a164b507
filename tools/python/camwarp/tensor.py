"""Poses, and tensors with their metadata."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from camwarp import _native
from camwarp._arrays import ArrayIn, as_array
from camwarp._native import InputError

P = TypeVar("P", bound="Pose")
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

    Positive pitch looks down and positive yaw left. Without a position, the rig's holds, or on the bus the
    camera's last.
    """

    rpy_rad: Vector
    position_m: Vector | None

    def __init__(self, rpy_rad: Iterable[float], position_m: Iterable[float] | None = None) -> None:
        object.__setattr__(self, "rpy_rad", _vector(rpy_rad, "roll, pitch and yaw"))
        object.__setattr__(self, "position_m", None if position_m is None else _vector(position_m, "a position"))

    @classmethod
    def from_degrees(cls: type[P], rpy_deg: Iterable[float], position_m: Iterable[float] | None = None) -> P:
        """As a rig's `rpy_deg`."""
        return cls([math.radians(angle) for angle in _vector(rpy_deg, "roll, pitch and yaw")], position_m)

    @classmethod
    def from_openpilot(cls: type[P], rpy_calib: Iterable[float], position_m: Iterable[float] | None = None) -> P:
        """From openpilot's rpyCalib, in radians."""
        return cls(_native.rpy_from_openpilot(_vector(rpy_calib, "rpyCalib")), position_m)

    @classmethod
    def from_quaternion(
        cls: type[P], xyzw: ArrayIn, position_m: Iterable[float] | None = None, *, optical: bool = False
    ) -> P:
        """As a rig's `quaternion_xyzw`: the body's axes (x forward, y left, z up) in the vehicle frame.

        With `optical`, they are the optical axes (x right, y down, z forward), as data sets and ROS give them.
        """
        return cls(_native.rpy_from_quaternion(_numbers(xyzw, (4,), "a quaternion"), bool(optical)), position_m)

    @classmethod
    def from_matrix(cls: type[P], matrix: ArrayIn, *, optical: bool = False) -> P:
        """As a rig's `matrix`: vehicle_from_body, 4x4. With `optical`, it is vehicle_from_camera."""
        numbers = _numbers(matrix, (4, 4), "a pose's matrix")
        return cls(_native.rpy_from_matrix(numbers, bool(optical)), numbers[3:12:4])


# By camera: a Pose, or its vehicle_from_body as a 4x4 array.
Poses = Mapping[str, Pose | ArrayIn]


def _numbers(values: ArrayIn, shape: tuple[int, ...], what: str) -> list[float]:
    array = as_array(values)
    if array.dtype.kind not in "iuf" or array.shape not in (shape, (math.prod(shape),)) or not np.isfinite(array).all():
        raise InputError(f"{what} must be finite numbers of shape {shape}, not {values!r}")
    return [float(number) for number in array.flat]


def checked_poses(poses: Poses | None) -> dict[str, Pose]:
    if poses is None:
        return {}
    if not isinstance(poses, Mapping) or not all(
        isinstance(camera, str) and (isinstance(pose, Pose) or as_array(pose).shape == (4, 4))
        for camera, pose in poses.items()
    ):
        example = '{"road": camwarp.Pose((0, 0.02, 0))}'
        raise TypeError(f"expected poses by camera, as in {example}, or 4x4 matrices; not {poses!r}")
    return {camera: pose if isinstance(pose, Pose) else Pose.from_matrix(pose) for camera, pose in poses.items()}


class SourceFrame(NamedTuple):
    """A frame that went into a tensor."""

    camera: str
    history: int  # 0 for the newest frame, -4 for four frames earlier. An absent entry is zeros, and has no frame.
    frame_id: int
    capture_ns: int
    publish_ns: int
    calibration_id: int
    end_ns: int  # When its last row was exposed, on the clock of capture_ns; 0 if its source does not say.
    frozen: bool  # Its camera had been showing this very picture for a while.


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
    missing_cameras: list[str]  # From the newest entry.
    missing_sources: tuple[SourceFrame, ...]  # From any entry. They have only camera, history and calibration_id.
    set: str  # Empty outside a set.
    set_number: int  # The same in tensors of a set that were made together.
    skew_ns: int
    sequence: int
    publish_ns: int  # On CLOCK_BOOTTIME; 0 offline.
    run_id: int

    @property
    def frame_id(self) -> int | None:
        """Of the newest frame of the first camera. None, like the times, if it shows no frame: see `sources`."""
        return self._newest().frame_id if self.sources else None

    @property
    def capture_ns(self) -> int | None:
        return self._newest().capture_ns if self.sources else None

    @property
    def end_ns(self) -> int | None:
        return self._newest().end_ns if self.sources else None

    @property
    def frozen(self) -> bool:
        """Whether any of its pictures is from a camera that had frozen."""
        return any(source.frozen for source in self.sources)

    def _newest(self) -> SourceFrame:
        return max(self.sources, key=lambda source: source.history)


def to_tensor(fields: dict[str, Any], flat_bytes: NDArray[Any]) -> Tensor:
    data = flat_bytes.view(fields.pop("dtype")).reshape(fields.pop("shape"))
    for key in "sources", "missing_sources":
        fields[key] = tuple(SourceFrame(*source) for source in fields[key])
    calibrations = {camera: Calibration(id, Pose(*pose)) for camera, id, *pose in fields.pop("calibrations")}
    return Tensor(data, calibrations=calibrations, **fields)
