"""Checks of arguments that several modules take."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from camwarp._native import InputError

T = TypeVar("T")
Array = NDArray[Any]
PathLike = str | os.PathLike[str]

MAX_SIDE_PX = 16384
MAX_FRAME_BYTES = 1 << 30


def look_up(things: Mapping[str, T], name: str, kind: str) -> T:
    if name not in things:
        raise InputError(f"the rig has no {kind} {name!r}; it has {', '.join(things)}")
    return things[name]


def path_bytes(path: PathLike | None) -> bytes:
    encoded = b"" if path is None else os.fsencode(path)
    if b"\0" in encoded:
        raise InputError(f"the path {path!r} holds a null byte")
    return encoded


def whole_number(value: int, what: str, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be a whole number, not {value!r}") from None
    if not least <= number <= most:
        raise InputError(f"{what} is {number}; it must be from {least} to {most}")
    return number


def pixel_size(size: Iterable[int]) -> tuple[int, int]:
    try:
        width, height = size
    except (TypeError, ValueError):
        raise TypeError(f"expected a size as (width, height), not {size!r}") from None
    return whole_number(width, "the width", 1, MAX_SIDE_PX), whole_number(height, "the height", 1, MAX_SIDE_PX)


def frame_shape(size: tuple[int, int]) -> tuple[int, ...]:
    """Frames with an odd side do not make a rectangle, and are flat."""
    width, height = size
    if width % 2 or height % 2:
        return (width * height + 2 * ((width + 1) // 2) * ((height + 1) // 2),)
    return height * 3 // 2, width


def frame_array(frame: object, name: str, shape: tuple[int, ...], pixel_format: str) -> Array:
    """The frame itself if the kernels can read it where it lies, otherwise a packed copy."""
    array = np.asarray(frame)
    if array.dtype != np.uint8 or array.shape != shape:
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else type(frame).__name__
        rule = ", which is (height * 3 / 2, width)" if len(shape) == 2 else ""
        error = InputError if array.dtype == np.uint8 else TypeError
        raise error(f'"{name}": expected an {pixel_format.upper()} frame as uint8 of shape {shape}{rule}; got {found}')
    if len(shape) == 2 and pixel_format != "i420":
        row_step, step = array.strides
        if step == 1 and shape[1] <= row_step <= MAX_FRAME_BYTES // shape[0]:
            return array
    return np.ascontiguousarray(array)
