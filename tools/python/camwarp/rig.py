"""A rig file, and the geometry of its outputs."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from camwarp import _native
from camwarp._checks import PathLike, frame_shape, look_up, path_bytes
from camwarp._native import InputError
from camwarp.tensor import Pose, checked_poses

NO_CAMERA = 255


@dataclass(frozen=True)
class Source:
    """A stream of frames. It has its camera's name, unless several cameras are tiles of it."""

    size: tuple[int, int]
    format: str
    shape: tuple[int, ...]  # Of the array that holds one frame.


@dataclass(frozen=True)
class Camera:
    source: str
    origin: tuple[int, int]  # In its source's frame.
    size: tuple[int, int]


@dataclass(frozen=True)
class Output:
    """An output, or a set's stack."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: str
    size: tuple[int, int]  # Of the picture.
    frame_shape: tuple[int, ...]  # Of one entry of the history.
    cameras: tuple[str, ...]
    set: str


class Map(NamedTuple):
    """Where each pixel of an output reads. All three have the shape (height, width)."""

    camera: NDArray[np.int32]  # An index into Output.cameras, or -1 where none sees the pixel.
    x: NDArray[np.float32]  # In that camera's pixels, to 1/32; NaN where there is none.
    y: NDArray[np.float32]


class Rig:
    """A rig file, or the name of a ready-made rig. It pickles whole, with its calibration files."""

    def __init__(self, path: PathLike) -> None:
        self._adopt(_native.load_rig(path_bytes(path)))
        self._warn()

    @classmethod
    def from_text(cls, yaml: str, files: Mapping[str, bytes] | None = None) -> Self:
        """`files` has the contents of the calibration files that the text names."""
        contents = {os.fsencode(name): content for name, content in (files or {}).items()}
        rig = cls._of(_native.parse_rig(b"rig", yaml.encode(), contents))
        rig._warn()
        return rig

    @classmethod
    def _of(cls, native: _native.Rig) -> Self:
        rig = cls.__new__(cls)
        rig._adopt(native)
        return rig

    def _adopt(self, native: _native.Rig) -> None:
        self._rig = native
        self.sources = {name: Source((w, h), kind, frame_shape((w, h))) for name, w, h, kind in native.sources()}
        self.cameras = {name: Camera(source, (x, y), (w, h)) for name, source, x, y, w, h in native.cameras()}
        self.outputs: dict[str, Output] = {}
        pictures = {name: ((w, h), tuple(shape), tuple(cameras)) for name, w, h, shape, cameras in native.outputs()}
        for info in native.tensors():
            name, shape = info["output"], tuple(info["shape"])
            if name not in pictures:
                stacked = [output for output in self.outputs.values() if output.set == info["set"]]
                cameras = dict.fromkeys(camera for output in stacked for camera in output.cameras)
                pictures[name] = stacked[0].size, stacked[0].frame_shape, tuple(cameras)
            self.outputs[name] = Output(shape, np.dtype(info["dtype"]), info["layout"], *pictures[name], info["set"])

    def _warn(self) -> None:
        for warning in self._rig.warnings():
            warnings.warn(warning, stacklevel=3)

    def __getstate__(self) -> tuple[bytes, bytes, dict[bytes, bytes]]:
        return self._rig.text()

    def __setstate__(self, text: tuple[bytes, bytes, dict[bytes, bytes]]) -> None:
        self._adopt(_native.parse_rig(*text))

    def __repr__(self) -> str:
        return f"<camwarp.Rig: {', '.join(self.cameras)} -> {', '.join(self.outputs)}>"

    @property
    def text(self) -> str:
        return self._rig.text()[1].decode(errors="replace")

    def map(self, output: str, poses: Mapping[str, Pose] | None = None) -> Map:
        """The luma map: `x` and `y` are as cv2.remap takes them."""
        camera, x32, y32 = (self._as_picture(output, flat) for flat in self._geometry(output, poses).map())
        seen = camera != NO_CAMERA
        x, y = (np.where(seen, position32 / 32, np.nan).astype(np.float32) for position32 in (x32, y32))
        return Map(np.where(seen, camera.astype(np.int32), -1), x, y)

    def valid_mask(self, output: str, poses: Mapping[str, Pose] | None = None) -> NDArray[np.bool_]:
        """(height, width): true where the output shows a point inside a camera's image, and not the border."""
        return self._as_picture(output, self._geometry(output, poses).mask()).view(np.bool_)

    def to_camera(
        self, output: str, points: ArrayLike, poses: Mapping[str, Pose] | None = None
    ) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Takes output pixels (..., 2) back to indices into Output.cameras (...) and their pixels (..., 2).

        They are -1 and NaN where no camera sees the point.
        """
        array = np.ascontiguousarray(points, np.float64)
        if array.shape[-1] != 2:
            raise InputError(f"expected points (x, y) of shape (..., 2); got {array.shape}")
        cameras, pixels = self._geometry(output, poses).to_camera(array)
        return cameras.reshape(array.shape[:-1]), pixels.reshape(array.shape)

    def _geometry(self, output: str, poses: Mapping[str, Pose] | None) -> _native.Geometry:
        look_up(self.outputs, output, "output")
        return _native.Geometry(self._rig, output, checked_poses(poses))

    def _as_picture(self, output: str, flat: NDArray[Any]) -> NDArray[Any]:
        return flat.reshape(self.outputs[output].size[::-1])


def as_rig(rig: Rig | PathLike) -> Rig:
    return rig if isinstance(rig, Rig) else Rig(rig)
