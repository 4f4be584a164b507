"""Checks of arguments that several modules take."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from numpy.typing import NDArray

from camwarp._native import InputError

T = TypeVar("T")
Array = NDArray[Any]
PathLike = str | os.PathLike[str]

MAX_SIDE_PX = 16384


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
