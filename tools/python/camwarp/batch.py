"""Many images at once, and images that are not camera frames: labels, depth, RGB."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from camwarp import _native
from camwarp._checks import Array, PathLike, look_up, pixel_size, whole_number
from camwarp._native import InputError
from camwarp.rig import Rig, as_rig
from camwarp.tensor import Pose

Interpolation = Literal["bilinear", "nearest", "lower", "area"]
Border = Literal["replicate", "constant", "reflect", "reflect101", "wrap"]


def warp_frames(
    rig: Rig | PathLike, output: str, frames: ArrayLike, poses: Iterable[Pose | None] = (None,), backend: str = "cpu"
) -> Array:
    """N frames of an output's one camera, each at T poses: (N, T, *frame_shape), with no history.

    None stands for the rig's pose. Each pose is planned once for all the frames.
    """
    rig = as_rig(rig)
    spec = look_up(rig.outputs, output, "output")
    if len(spec.cameras) != 1:
        raise InputError(f'"{output}" has several cameras; use a Pipeline for it')
    (camera,) = spec.cameras
    shape = rig.sources[rig.cameras[camera].source].shape
    array = np.ascontiguousarray(frames)
    if array.dtype != np.uint8 or array.shape[1:] != shape:
        error = InputError if array.dtype == np.uint8 else TypeError
        wanted = ", ".join(map(str, shape))
        raise error(f"expected frames as uint8 of shape (N, {wanted}); got {array.dtype} of shape {array.shape}")
    posed = [rig._geometry(output, None if pose is None else {camera: pose}) for pose in poses]
    out = np.empty((len(array), len(posed), *spec.frame_shape), spec.dtype)
    _native.warp_frames(rig._rig, output, array, len(array), posed, backend, out)
    return out


def warp_labels(
    rig: Rig | PathLike,
    output: str,
    images: Mapping[str, ArrayLike],
    poses: Mapping[str, Pose] | None = None,
    fill: float = 0,
) -> Array:
    """Sends each camera's labels or depths, (N, H, W) or (N, H, W, C), through an output's map, never mixing values.

    Returns (N, height, width[, C]), with `fill` where the output has its border value.
    """
    rig = as_rig(rig)
    spec = look_up(rig.outputs, output, "output")
    if not isinstance(images, Mapping) or set(images) != set(spec.cameras):
        raise InputError(f'expected a dict with images for each camera of "{output}": {", ".join(spec.cameras)}')
    arrays = [_images(images[camera], batched=True) for camera in spec.cameras]
    first = arrays[0]
    for camera, array in zip(spec.cameras, arrays, strict=True):
        shape = (len(first), *rig.cameras[camera].size[::-1], *first.shape[3:])
        if (array.dtype, array.shape) != (first.dtype, shape):
            raise InputError(
                f'"{camera}": expected {first.dtype} of shape {shape}; got {array.dtype} of shape {array.shape}'
            )
    out = np.empty((len(first), *spec.size[::-1], *first.shape[3:]), first.dtype)
    channels = first.shape[3] if first.ndim == 4 else 1
    rig._geometry(output, poses).labels(arrays, len(first), channels, first.dtype.char, _fill(fill, first), out)
    return out


def warp_images(
    images: ArrayLike,
    image_from_output: ArrayLike,
    size: Iterable[int],
    interpolation: Interpolation = "bilinear",
    border: Border = "replicate",
    fill: float = 0,
) -> Array:
    """N images, (N, H, W) or (N, H, W, C), each through T matrices (T, 3, 3): (N, T, height, width[, C])."""
    array = _images(images, batched=True)
    matrices = np.require(image_from_output, np.float64, ["C", "A"])
    if matrices.shape[1:] != (3, 3) or not np.isfinite(matrices).all():
        raise InputError(f"expected finite matrices of shape (T, 3, 3); got shape {matrices.shape}")
    size = pixel_size(size)
    count, height, width, *channels = array.shape
    out = np.empty((count, len(matrices), *size[::-1], *channels), array.dtype)
    sampling = interpolation, border, array.dtype.char, _fill(fill, array)
    _native.warp_images(array, count, (width, height), (channels or [1])[0], matrices, size, *sampling, out)
    return out


def untile(image: ArrayLike, size: Iterable[int], count: int | None = None, bottom_up: bool = False) -> Array:
    """Cuts one image, (H, W) or (H, W, C), into tiles: (count, height, width[, C]). By default, all that fit.

    They run left to right, then down from the top or up from the bottom.
    """
    array = _images(image, batched=False)
    size = pixel_size(size)
    height, width, *channels = array.shape
    most = (width // size[0]) * (height // size[1])
    count = most if count is None else whole_number(count, "the count of tiles", 0, most)
    out = np.empty((count, *size[::-1], *channels), array.dtype)
    _native.untile(array, (width, height), count, size, (channels or [1])[0], bottom_up, array.dtype.char, out)
    return out


def _images(images: ArrayLike, batched: bool) -> Array:
    array = np.require(images, requirements=["C", "A", "E"])
    if array.dtype not in (np.uint8, np.uint32, np.float32):
        raise TypeError(f"expected uint8, uint32 or float32; got {array.dtype}")
    if array.ndim - batched not in (2, 3):
        axes = "N, H, W" if batched else "H, W"
        raise InputError(f"expected the shape ({axes}) or ({axes}, C); got {array.shape}")
    return array


def _fill(fill: float, array: Array) -> float:
    if array.dtype != np.float32 and not (0 <= fill <= np.iinfo(array.dtype).max and fill == int(fill)):
        raise InputError(f"{array.dtype} cannot hold the fill {fill}")
    return float(fill)
