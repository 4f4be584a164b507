"""The caller's memory as frames to read and tensors to fill, with no copy."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from camwarp import _native
from camwarp._checks import Array
from camwarp._native import InputError

# A NumPy array, or anything that offers DLPack or the buffer protocol.
ArrayIn = Any
FrameIn = ArrayIn | tuple[ArrayIn, ...]

MAX_FRAME_BYTES = 1 << 30
DLPACK_HOST_DEVICES = (1, 3, 11)  # Ordinary memory, and the pinned memory of CUDA and ROCm.
CAMERAD_STRIDE_STEP, CAMERAD_ROW_STEP = 128, 32


def as_array(value: ArrayIn) -> Array:
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__dlpack__"):
        if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] not in DLPACK_HOST_DEVICES:
            raise TypeError(f"this {type(value).__name__} is in a device's memory; camwarp takes the host's")
        return np.from_dlpack(value)
    return np.asarray(memoryview(value) if isinstance(value, bytes) else value)


def _described(value: ArrayIn, array: Array) -> str:
    return f"{array.dtype} of shape {array.shape}" if array.ndim else type(value).__name__


@dataclass(frozen=True)
class FrameShape:
    """The arrays that hold a frame of one size and pixel format."""

    format: str
    shape: tuple[int, ...]  # Of the whole frame.
    planes: tuple[tuple[int, ...], ...]  # (rows, samples), or (rows, samples, bytes) where a sample has several.

    @staticmethod
    @functools.lru_cache
    def of(size: tuple[int, int], pixel_format: str) -> "FrameShape":
        planes = tuple(
            (rows, row_bytes // step, step) if step > 1 else (rows, row_bytes)
            for rows, row_bytes, step in _native.frame_planes(*size, pixel_format)
        )
        count = sum(int(np.prod(plane)) for plane in planes)
        # Planes with an odd side do not make a rectangle.
        joined = (count,) if size[0] % 2 or size[1] % 2 else (count // size[0], size[0])
        return FrameShape(pixel_format, joined if len(planes) > 1 else planes[0], planes)

    def readable(self, frame: FrameIn, name: str) -> list[Array]:
        """The whole frame or each plane: itself if the kernels can read it where it lies, otherwise a packed copy."""
        if isinstance(frame, tuple) or (isinstance(frame, list) and frame and np.ndim(frame[0]) > 1):
            return self._readable_planes(frame, name)
        array = as_array(frame)
        if array.dtype != np.uint8 or array.shape != self.shape:
            array = self._reshaped(frame, array, name)
        if array.flags.c_contiguous:
            return [array]
        if len(self.planes) == 2:
            self._refuse_camerads_buffer(array, name)
        # Nothing says how the rows of I420's small planes are padded.
        return [_in_rows(array) if array.ndim > 1 and len(self.planes) < 3 else np.ascontiguousarray(array)]

    def _reshaped(self, frame: ArrayIn, array: Array, name: str) -> Array:
        if array.dtype == np.uint8 and array.shape in ((np.prod(self.shape),), *self._spellings(self.shape)):
            return array.reshape(self.shape)
        rule = ", which is (height * 3 / 2, width)," if len(self.planes) > 1 and len(self.shape) == 2 else ""
        planes = f" or as a tuple of planes {', '.join(map(str, self.planes))}" if len(self.planes) > 1 else ""
        hint = ". Its `format` in the rig says which" if array.ndim == 3 else ""
        raise (InputError if array.dtype == np.uint8 else TypeError)(
            f'"{name}": expected a frame in {self.format.upper()} as uint8 of shape {self.shape}{rule}{planes}; '
            f"got {_described(frame, array)}{hint}"
        )

    @staticmethod
    def _spellings(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [shape, (shape[0], shape[1] * shape[2]) if len(shape) == 3 else (*shape, 1)]

    def _readable_planes(self, planes: Sequence[ArrayIn], name: str) -> list[Array]:
        expected = f'"{name}": expected the planes of {self.format.upper()} as uint8 of shapes {self.planes}'
        if len(planes) != len(self.planes):
            raise InputError(f"{expected}; got {len(planes)} planes")
        arrays = [as_array(plane) for plane in planes]
        for index, (array, shape) in enumerate(zip(arrays, self.planes, strict=True)):
            if array.dtype != np.uint8 or array.shape not in self._spellings(shape):
                error = InputError if array.dtype == np.uint8 else TypeError
                raise error(f"{expected}; plane {index} is {_described(planes[index], array)}")
        return [_in_rows(array) for array in arrays]

    def _refuse_camerads_buffer(self, array: Array, name: str) -> None:
        """camerad leaves rows between luma and chroma, which one array of padded rows would take for chroma."""
        height, width = self.planes[0]
        stride, luma_rows = _round_up(width, CAMERAD_STRIDE_STEP), _round_up(height, CAMERAD_ROW_STEP)
        if array.strides != (stride, 1) or luma_rows == height:
            return
        owned = _owner_bytes(array)
        if owned and (owned % (stride * len(array)) == 0 or owned < stride * (luma_rows + height // 2 - 1) + width):
            return
        raise InputError(
            f'"{name}": this looks like a view of camerad\'s buffer, whose chroma begins at row {luma_rows}, not '
            f"{height}. Give the planes where they lie: with rows = buffer.reshape(-1, {stride}), that is "
            f"(rows[:{height}, :{width}], rows[uv_offset // {stride} :][:{height // 2}, :{width}]). If its chroma does "
            f"begin at row {height}, give (frame[:{height}], frame[{height}:])"
        )


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def _owner_bytes(array: Array) -> int:
    """The length of the memory that an array is a view of; 0 if that is unknown."""
    owner: Any = array
    while (base := owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)) is not None:
        owner = base
    try:
        with memoryview(owner) as view:
            return view.nbytes if view.contiguous else 0
    except (TypeError, ValueError, BufferError):
        return 0


def _in_rows(array: Array) -> Array:
    row = array[0]
    if row.flags.c_contiguous and row.size <= array.strides[0] <= MAX_FRAME_BYTES // len(array):
        return array
    return np.ascontiguousarray(array)


def fillable(target: ArrayIn, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """The target's own memory as an array. It has this shape, but for axes of one, or else is just as many bytes."""
    if isinstance(target, np.ndarray):
        array = target
    elif hasattr(target, "__dlpack__"):
        # Most versions of NumPy make what comes by DLPack read-only.
        given = as_array(target)
        array = _native.writable_bytes(target).view(given.dtype).reshape(given.shape)
    else:
        try:
            array = np.asarray(memoryview(target))
        except TypeError:
            raise TypeError(f'out["{name}"] must be an array or a buffer, not {type(target).__name__}') from None
    if not (array.flags.writeable and array.flags.c_contiguous):
        raise InputError(f'out["{name}"] must be writable and contiguous')
    if array.shape != shape or array.dtype != dtype:
        if array.dtype == np.uint8 and array.shape == (np.prod(shape) * dtype.itemsize,):
            array = array.view(dtype).reshape(shape)
        elif array.dtype != dtype or array.squeeze().shape != tuple(side for side in shape if side != 1):
            error = InputError if array.dtype == dtype else TypeError
            raise error(f'out["{name}"] must be {dtype} of shape {shape}; got {_described(target, array)}')
    if not array.flags.aligned:
        raise InputError(f'out["{name}"] must begin at a multiple of {dtype.itemsize} bytes')
    return array
