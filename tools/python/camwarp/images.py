"""Image files as frames."""

import os
from typing import Literal

from camwarp import _native
from camwarp._arrays import FrameShape
from camwarp._checks import Array, PathLike, path_bytes, whole_number


def load_image(
    path: PathLike | bytes | bytearray | memoryview,
    format: str = "rgb",
    *,
    keep_orientation: bool = False,
    bits: int | None = None,
    matrix: Literal["bt601", "bt709"] = "bt601",
    range: Literal["limited", "full"] = "limited",
) -> Array:
    """One image file, or its bytes, as a frame of its own size. It is turned as its EXIF says.

    The options are a camera's keys in the rig: `bits` are those in use of a 16-bit image, and `matrix` and `range` are
    the `color` of a YUV format. A damaged image raises InputError.
    """
    is_content = not isinstance(path, str | os.PathLike)
    image = path_bytes(path) if isinstance(path, str | os.PathLike) else path
    bits = None if bits is None else whole_number(bits, "bits", 8, 16)
    width, height, flat = _native.read_image(image, is_content, format, bool(keep_orientation), bits, matrix, range)
    return flat.reshape(FrameShape.of((width, height), format).shape)
