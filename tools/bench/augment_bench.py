"""Six decoded 1600x900 pictures under BEVDet's augmentation, beside Pillow: one thread, planning included.

Build `scons python` first, and run it with PYTHONPATH=build/python.
"""

import argparse
import random
import statistics
import time
from typing import Any

import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

import camwarp

View = dict[str, Any]

WIDTH, HEIGHT = 1600, 900
OUTPUT_WIDTH, OUTPUT_HEIGHT = 704, 256
NAMES = [f"cam{number}" for number in range(6)]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BYTES = "layout: rgb_hwc"
NORMALISED = f"layout: rgb_chw, dtype: float32, normalize: {{divisor: 255, mean: {MEAN}, std: {STD}}}"


def pipeline_of(tensor_keys: str) -> camwarp.Pipeline:
    keys = f"size: [{OUTPUT_WIDTH}, {OUTPUT_HEIGHT}], view: {{type: resize}}, interpolation: pillow_bicubic"
    lines = ["settings: {threads: 1}", "cameras:"]
    lines += [f"  {name}: {{size: [{WIDTH}, {HEIGHT}], format: rgb}}" for name in NAMES]
    lines += ["outputs:", *(f"  {name}: {{camera: {name}, {keys}, border: constant, {tensor_keys}}}" for name in NAMES)]
    lines += ["sets:", f"  six: {{outputs: [{', '.join(NAMES)}], stack: imgs}}"]
    return camwarp.Pipeline(camwarp.Rig.from_text("\n".join(lines)))


def random_view(draw: random.Random) -> View:
    scale = draw.uniform(0.38, 0.55)
    width, height = int(WIDTH * scale), int(HEIGHT * scale)
    return {
        "scaled_size": (width, height),
        "offset": (-draw.randint(0, max(0, width - OUTPUT_WIDTH)), OUTPUT_HEIGHT - height),
        "flip": draw.random() < 0.5,
        "rotate_deg": draw.uniform(-5.4, 5.4),
    }


def by_pillow(image: Image.Image, view: View, normalises: bool) -> NDArray[Any]:
    left, top = (-side for side in view["offset"])
    image = image.resize(view["scaled_size"], Image.Resampling.BICUBIC)
    image = image.crop((left, top, left + OUTPUT_WIDTH, top + OUTPUT_HEIGHT))
    if view["flip"]:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    rgb = np.asarray(image.rotate(view["rotate_deg"]))
    if not normalises:
        return rgb
    mean, std = (np.array(each, np.float32)[:, None, None] for each in (MEAN, STD))
    return (np.ascontiguousarray(rgb.transpose(2, 0, 1), np.float32) / 255 - mean) / std


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--samples", type=int, default=25)
    samples = flags.parse_args().samples
    frames = dict(zip(NAMES, np.random.default_rng(0).integers(0, 256, (6, HEIGHT, WIDTH, 3), np.uint8), strict=True))
    images = {name: Image.fromarray(frame) for name, frame in frames.items()}

    for title, keys in ("uint8", BYTES), ("normalised float32", NORMALISED):
        pipeline, draw, times_ms = pipeline_of(keys), random.Random(0), []
        for _ in range(samples):
            views = {name: random_view(draw) for name in NAMES}
            start_s = time.process_time()
            ours = pipeline.process(frames, views=views)["imgs"]
            middle_s = time.process_time()
            theirs = np.stack([by_pillow(images[name], views[name], keys == NORMALISED) for name in NAMES])
            times_ms.append((1e3 * (middle_s - start_s), 1e3 * (time.process_time() - middle_s)))
            if not np.allclose(ours, theirs, rtol=0, atol=1e-5):
                raise SystemExit(f"they do not do the same work: {camwarp.compare(ours, theirs)}")
        ours_ms, pillow_ms = map(statistics.median, zip(*times_ms, strict=True))
        shares = [one / other for one, other in times_ms]
        print(
            f"{title}: {pipeline.backend} {ours_ms:.1f} ms, Pillow {PIL.__version__} {pillow_ms:.1f} ms; "
            f"{statistics.median(shares):.3f} of its time ({min(shares):.3f} to {max(shares):.3f})"
        )


if __name__ == "__main__":
    main()
