"""What the bridges' tests share: frames of noise, the tensors that files of them give, and GStreamer."""

import contextlib
import os
import shlex
import shutil

import numpy as np

import camwarp
from tests.conftest import BIN, wait_until

# A width that GStreamer would pad.
WIDTH, HEIGHT = SIZE = 66, 48
BYTES_A_PIXEL = {"uyvy": 2, "yuyv": 2, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "mono": 1}
GST_FORMATS = {
    **{"nv12": "nv12", "nv21": "nv21", "i420": "i420", "uyvy": "uyvy", "yuy2": "yuyv", "gray8": "mono"},
    **{"rgb": "rgb", "bgr": "bgr", "rgba": "rgba", "rgbx": "rgba", "bgra": "bgra", "bgrx": "bgra"},
}


def rig_text(keys="", size=SIZE, outputs=""):
    return (
        f"cameras:\n  front: {{size: {list(size)}, max_age_ms: 5000, {keys}}}\n"
        f"outputs:\n  img: {{camera: front, size: [40, 30], view: {{type: resize}}, layout: rgb_hwc}}\n{outputs}"
    )


def noise(pixel_format, count=3, size=SIZE, seed=1):
    """Frames as rows of bytes."""
    width, height = size
    shape = (height, width * BYTES_A_PIXEL[pixel_format]) if pixel_format in BYTES_A_PIXEL else (height * 3 // 2, width)
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def from_file(folder, frames, pixel_format, size=SIZE):
    """The tensors of rig_text() for a raw file of these frames."""
    frames.tofile(file := folder / f"frames.{pixel_format}")
    with camwarp.read(file, camwarp.Rig.from_text(rig_text(f"format: {pixel_format}", size))) as tensors:
        return np.stack([tensor.data for tensor in tensors])


def subscriber(bus, **options):
    return camwarp.Subscriber("img", bus, timeout_s=30, max_age_ms=0, **options)


def next_where(tensors, condition, meanwhile=lambda: None):
    """For streams that may lose messages: does `meanwhile` again and again, until such a tensor comes."""

    def attempt():
        meanwhile()
        with contextlib.suppress(TimeoutError, EOFError):
            while not condition(tensor := tensors.receive()):
                pass
            return tensor

    tensors.timeout_s = 0.2
    return wait_until(attempt, "a tensor")


def gst_launch(spawn, pipeline, registry):
    variables = {"GST_PLUGIN_PATH": str(BIN.parent / "lib/gstreamer-1.0"), "GST_REGISTRY": str(registry)}
    variables["GST_DEBUG"] = "camwarpsink:4"
    return spawn(shutil.which("gst-launch-1.0"), *shlex.split(pipeline), env=os.environ | variables)


def raw_file_source(file, gst_format):
    """Its rows are packed, which is not GStreamer's default at this width, so only GstVideoMeta tells the strides."""
    pixel_format, area = GST_FORMATS[gst_format], WIDTH * HEIGHT
    strides, offsets = [WIDTH * BYTES_A_PIXEL.get(pixel_format, 1)], [0]
    if pixel_format not in BYTES_A_PIXEL:
        is_planar = pixel_format == "i420"
        strides += [WIDTH // 2] * 2 if is_planar else [WIDTH]
        offsets += [area, area * 5 // 4] if is_planar else [area]
    lists = [f"<{','.join(map(str, numbers))}>" for numbers in (strides, offsets)]
    return (
        f"filesrc location={file} ! rawvideoparse format={gst_format} width={WIDTH} height={HEIGHT} framerate=20/1 "
        f"plane-strides={lists[0]} plane-offsets={lists[1]} colorimetry=bt601"
    )
