"""A rig file, and the geometry of its outputs."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from camwarp import _native
from camwarp._arrays import ArrayIn, FrameShape, as_array
from camwarp._checks import Array, PathLike, look_up, path_bytes
from camwarp._native import InputError
from camwarp.tensor import Poses, checked_poses

R = TypeVar("R", bound="Rig")
# By output or stack, keys of its view as the rig file has them.
Views = Mapping[str, Mapping[str, Any]]
ViewKeys = dict[str, bool | str | list[float]]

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
    """A tensor that the rig makes: an output's picture, a set's stack, or a side tensor."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: str  # Of a side tensor, what it holds: "intrinsics"...
    size: tuple[int, int]  # Of the picture.
    frame_shape: tuple[int, ...]  # Of one entry of the picture's history.
    cameras: tuple[str, ...]
    set: str
    kind: Literal["picture", "stack", "side"]
    parts: tuple[str, ...]  # The outputs that it is made of or describes, in their order on its first axis.
    blanks: bool  # Its set goes on without a lost camera.


class Map(NamedTuple):
    """Where each pixel of an output reads. All three have the shape (height, width), after a stack's first axis."""

    camera: NDArray[np.int32]  # An index into Output.cameras, or -1 where none sees the pixel.
    x: NDArray[np.float32]  # In that camera's pixels, to 1/32; NaN where there is none.
    y: NDArray[np.float32]


class Rig:
    """A rig file, or the name of a ready-made rig. It pickles whole, with its calibration files.

    Its methods take `poses` and `views` as Pipeline.process() does. For a stack, their results gain its first axis.
    """

    def __init__(self, path: PathLike) -> None:
        self._adopt(_native.load_rig(path_bytes(path)))
        self._warn()

    @classmethod
    def from_text(cls: type[R], yaml: str | bytes, files: Mapping[str, str | bytes] | None = None) -> R:
        """`files` has the contents of the calibration and model files that the text names."""
        contents = {os.fsencode(name): _content(content, f"files[{name!r}]") for name, content in (files or {}).items()}
        rig = cls._of(_native.parse_rig(b"rig", _content(yaml, "the rig"), contents, _native.RIG_EDITION))
        rig._warn()
        return rig

    @classmethod
    def _of(cls: type[R], native: _native.Rig) -> R:
        rig = cls.__new__(cls)
        rig._adopt(native)
        return rig

    def _adopt(self, native: _native.Rig) -> None:
        self._rig = native
        self.sources = {
            name: Source((w, h), kind, FrameShape.of((w, h), kind).shape) for name, w, h, kind in native.sources()
        }
        self.cameras = {name: Camera(source, (x, y), (w, h)) for name, source, x, y, w, h in native.cameras()}
        self.outputs: dict[str, Output] = {}
        pictures = {picture[0]: picture for picture in native.outputs()}
        for info, kind, parts in native.tensors():
            _, width, height, frame_shape, _, blanks = pictures[parts[0]]
            self.outputs[info["output"]] = Output(
                shape=tuple(info["shape"]),
                dtype=np.dtype(info["dtype"]),
                layout=info["layout"],
                size=(width, height),
                frame_shape=tuple(frame_shape),
                cameras=tuple(dict.fromkeys(camera for part in parts for camera in pictures[part][4])),
                set=info["set"],
                kind=kind,
                parts=tuple(parts),
                blanks=blanks,
            )

    def _warn(self) -> None:
        for warning in self._rig.warnings():
            warnings.warn(warning, stacklevel=3)

    def __getstate__(self) -> tuple[bytes, bytes, dict[bytes, bytes], int]:
        return self._rig.text()

    def __setstate__(self, text: tuple[bytes, bytes, dict[bytes, bytes], int]) -> None:
        # A pickle from before there were editions is of the first.
        self._adopt(_native.parse_rig(*(*text, 0)[:4]))

    def __repr__(self) -> str:
        return f"<camwarp.Rig: {', '.join(self.cameras)} -> {', '.join(self.outputs)}>"

    @property
    def text(self) -> str:
        return self._rig.portable_yaml().decode(errors="replace")

    def map(self, output: str, poses: Poses | None = None, views: Views | None = None) -> Map:
        """The luma map: `x` and `y` are as cv2.remap takes them. An exact resize's is to the nearest pixel."""
        maps = [geometry.map() for geometry in self._geometries(output, poses, views)]
        places = [np.where(camera == NO_CAMERA, -1, camera.astype(np.int32)) for camera, _, _ in maps]
        camera = self._as_pictures(output, self._as_cameras(output, places))
        x, y = (self._as_pictures(output, [each[axis] for each in maps]) for axis in (1, 2))
        return Map(camera, *(np.where(camera < 0, np.nan, axis32 / 32).astype(np.float32) for axis32 in (x, y)))

    def valid_mask(self, output: str, poses: Poses | None = None, views: Views | None = None) -> NDArray[np.bool_]:
        """(height, width): true where the output shows a point inside a camera's image, and not the border."""
        masks = [geometry.mask() for geometry in self._geometries(output, poses, views)]
        return self._as_pictures(output, masks).view(np.bool_)

    def project(
        self, output: str, points_m: ArrayIn, poses: Poses | None = None, views: Views | None = None
    ) -> NDArray[np.float64]:
        """Takes points in the vehicle frame (..., 3) to where the output shows them: u, v and depth in metres.

        All three are NaN where it does not show the point.
        """
        array = _points(points_m, "x, y, z")
        found = [geometry.project(array).reshape(array.shape) for geometry in self._geometries(output, poses, views)]
        return self._joined(output, found)

    def to_camera(
        self, output: str, points: ArrayIn, poses: Poses | None = None, views: Views | None = None
    ) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
        """Takes output pixels (..., 2) back to indices into Output.cameras (...) and their pixels (..., 2).

        They are -1 and NaN where no camera sees the point. A stack's points have its first axis.
        """
        array, geometries = _points(points, "x, y"), self._geometries(output, poses, views)
        if self.outputs[output].kind == "stack" and (array.ndim < 2 or len(array) != len(geometries)):
            raise InputError(f'"{output}" is a stack: expected points ({len(geometries)}, ..., 2); got {array.shape}')
        parts = array.reshape(len(geometries), -1 if array.size else 0, 2)
        places, pixels = zip(*(each.to_camera(part) for each, part in zip(geometries, parts, strict=True)), strict=True)
        return np.reshape(self._as_cameras(output, places), array.shape[:-1]), np.reshape(pixels, array.shape)

    def _picture(self, name: str) -> Output:
        output = look_up(self.outputs, name, "output")
        if output.kind == "side":
            raise InputError(f'"{name}" is a side tensor; name its picture instead: {", ".join(output.parts)}')
        return output

    def _view_keys(self, views: Views | None) -> dict[str, ViewKeys]:
        """By output. An output's own keys come after its stack's."""
        if views is None:
            return {}
        if not isinstance(views, Mapping) or not all(isinstance(keys, Mapping) for keys in views.values()):
            raise TypeError(f'expected keys by output, as in views={{"img": {{"flip": True}}}}, not {views!r}')
        by_output: dict[str, ViewKeys] = {}
        for name in sorted(views, key=lambda name: self._picture(name).kind != "stack"):
            keys = {str(key): _view_value(value, name, key) for key, value in views[name].items()}
            for part in self.outputs[name].parts:
                by_output[part] = by_output.get(part, {}) | keys
        return by_output

    def _geometries(self, output: str, poses: Poses | None, views: Views | None) -> list[_native.Geometry]:
        posed, keys = checked_poses(poses), self._view_keys(views)
        return [_native.Geometry(self._rig, part, posed, keys.get(part, {})) for part in self._picture(output).parts]

    def _joined(self, output: str, parts: Sequence[Array], axis: int = 0) -> Array:
        return np.stack(parts, axis) if self.outputs[output].kind == "stack" else parts[0]

    def _as_pictures(self, output: str, flat_parts: Sequence[Array]) -> Array:
        return self._joined(output, [flat.reshape(self.outputs[output].size[::-1]) for flat in flat_parts])

    def _as_cameras(self, output: str, places: Sequence[Array]) -> list[Array]:
        """From places among each part's cameras to places among the whole's; -1 stays."""
        whole = self.outputs[output]
        tables = [[*map(whole.cameras.index, self.outputs[part].cameras), -1] for part in whole.parts]
        return [np.array(table, np.int32)[each] for table, each in zip(tables, places, strict=True)]


def as_rig(rig: Rig | PathLike) -> Rig:
    return rig if isinstance(rig, Rig) else Rig(rig)


def _content(content: str | bytes, what: str) -> bytes:
    if isinstance(content, str):
        return content.encode()
    try:
        return bytes(memoryview(content))
    except TypeError:
        raise TypeError(f"{what} must be a file's text or bytes, not {type(content).__name__}") from None


def _points(points: ArrayIn, axes: str) -> Array:
    array = np.require(as_array(points), np.float64, ["C", "A", "E"])
    count = len(axes.split())
    if array.shape[-1:] != (count,):
        raise InputError(f"expected points ({axes}) of shape (..., {count}); got {array.shape}")
    return array


def _view_value(value: object, output: str, key: str) -> bool | str | list[float]:
    if isinstance(value, bool | str):
        return value
    array = as_array(value)
    if array.dtype == np.bool_ and array.size == 1:
        return bool(array)
    if array.dtype.kind not in "iuf":
        raise TypeError(f'the view of "{output}": `{key}` must be numbers, a bool or a str, not {value!r}')
    return [float(number) for number in array.flat]
