"""Many images at once, and images that are not camera frames: labels, depth, RGB."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np

from camwarp import _native
from camwarp._arrays import ArrayIn, as_array
from camwarp._checks import Array, PathLike, pixel_size, whole_number
from camwarp._native import InputError
from camwarp.rig import Rig, Views, as_rig
from camwarp.tensor import Pose, Poses

Interpolation = Literal["bilinear", "nearest", "lower", "area"]
Border = Literal["replicate", "constant", "reflect", "reflect101", "wrap"]

IMAGE_TYPES = ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64", "float32")


def warp_frames(
    rig: Rig | PathLike,
    output: str,
    frames: ArrayIn,
    poses: Iterable[Pose | ArrayIn | None] = (None,),
    backend: str = "cpu",
    *,
    views: Views | None = None,
) -> Array:
    """N frames of an output's one camera, each at T poses: (N, T, *frame_shape), with no history.

    None stands for the rig's pose. Each pose is planned once for all the frames. A stack's axis follows T.
    """
    rig = as_rig(rig)
    spec = rig._picture(output)
    if len(spec.cameras) != 1:
        raise InputError(f'"{output}" has several cameras; use a Pipeline for it')
    (camera,) = spec.cameras
    source = rig.sources[rig.cameras[camera].source]
    array = as_array(frames)
    if array.dtype != np.uint8 or array.shape[1:] != source.shape:
        error = InputError if array.dtype == np.uint8 else TypeError
        wanted = f"{source.format.upper()} frames as uint8 of shape (N, {', '.join(map(str, source.shape))})"
        raise error(f"expected {wanted}; got {array.dtype} of shape {array.shape}")
    posed = [rig._geometries(output, None if pose is None else {camera: pose}, views) for pose in poses]
    stacked = (len(spec.parts),) if spec.kind == "stack" else ()
    out = np.empty((len(array), len(posed), *stacked, *spec.frame_shape), spec.dtype)
    _native.warp_frames(rig._rig, np.ascontiguousarray(array), [part for row in posed for part in row], backend, out)
    return out


def warp_labels(
    rig: Rig | PathLike,
    output: str,
    images: Mapping[str, ArrayIn],
    poses: Poses | None = None,
    fill: float = 0,
    *,
    views: Views | None = None,
) -> Array:
    """Sends each camera's labels or depths, (N, H, W) or (N, H, W, C), through an output's map, never mixing values.

    Returns (N, height, width[, C]), with `fill` where the output has its border value. A stack's axis follows N.
    """
    rig = as_rig(rig)
    spec = rig._picture(output)
    if not isinstance(images, Mapping) or set(images) != set(spec.cameras):
        raise InputError(f'expected a dict with images for each camera of "{output}": {", ".join(spec.cameras)}')
    arrays = {camera: _images(images[camera], batched=True) for camera in spec.cameras}
    first = arrays[spec.cameras[0]]
    for camera, array in arrays.items():
        shape = (len(first), *rig.cameras[camera].size[::-1], *first.shape[3:])
        if (array.dtype, array.shape) != (first.dtype, shape):
            raise InputError(
                f'"{camera}": expected {first.dtype} of shape {shape}; got {array.dtype} of shape {array.shape}'
            )
    channels = first.shape[3] if first.ndim == 4 else 1
    parts = [np.empty((len(first), *spec.size[::-1], *first.shape[3:]), first.dtype) for _ in spec.parts]
    for name, geometry, out in zip(spec.parts, rig._geometries(output, poses, views), parts, strict=True):
        inputs = [arrays[camera] for camera in rig.outputs[name].cameras]
        geometry.labels(inputs, len(first), channels, _fill(fill, first), out)
    return rig._joined(output, parts, axis=1)


def warp_images(
    images: ArrayIn,
    image_from_output: ArrayIn,
    size: Iterable[int],
    interpolation: Interpolation = "bilinear",
    border: Border = "replicate",
    fill: float = 0,
) -> Array:
    """N images, (N, H, W) or (N, H, W, C), each through T matrices (T, 3, 3): (N, T, height, width[, C])."""
    array = _images(images, batched=True)
    matrices = np.require(as_array(image_from_output), np.float64, ["C", "A"])
    if matrices.shape[1:] != (3, 3) or not np.isfinite(matrices).all():
        raise InputError(f"expected finite matrices of shape (T, 3, 3); got shape {matrices.shape}")
    size = pixel_size(size)
    count, height, width, *channels = array.shape
    out = np.empty((count, len(matrices), *size[::-1], *channels), array.dtype)
    if array.dtype.kind == "i" and interpolation not in ("nearest", "lower"):
        raise InputError(f"{array.dtype} images are labels, which cannot be mixed; use `nearest` or `lower`")
    sampling = interpolation, border, _fill(fill, array)
    _native.warp_images(array, count, (width, height), (channels or [1])[0], matrices, size, *sampling, out)
    return out


def untile(image: ArrayIn, size: Iterable[int], count: int | None = None, bottom_up: bool = False) -> Array:
    """Cuts one image, (H, W) or (H, W, C), into tiles: (count, height, width[, C]). By default, all that fit.

    They run left to right, then down from the top or up from the bottom.
    """
    array = _images(image, batched=False)
    size = pixel_size(size)
    height, width, *channels = array.shape
    most = (width // size[0]) * (height // size[1])
    count = most if count is None else whole_number(count, "the count of tiles", 0, most)
    out = np.empty((count, *size[::-1], *channels), array.dtype)
    _native.untile(array, (width, height), count, size, (channels or [1])[0], bottom_up, _fill(0, array), out)
    return out


def _images(images: ArrayIn, batched: bool) -> Array:
    array = np.require(as_array(images), requirements=["C", "A", "E"])
    if array.dtype not in IMAGE_TYPES:
        raise TypeError(f"expected integers or float32, in this machine's byte order; got {array.dtype}")
    if array.ndim - batched not in (2, 3):
        axes = "N, H, W" if batched else "H, W"
        raise InputError(f"expected the shape ({axes}) or ({axes}, C); got {array.shape}")
    return array


def _fill(fill: float, array: Array) -> Array:
    """As an array of one value of the images' type."""
    if array.dtype != np.float32:
        limits = np.iinfo(array.dtype)
        if not (limits.min <= fill <= limits.max and fill == int(fill)):
            raise InputError(f"{array.dtype} cannot hold the fill {fill}")
    return np.array([fill], array.dtype)
