"""The driving case and the exact resizes from Python, beside their peers: one thread, cold frames, ratios from one run.

Build `scons python bench` first, and run it with PYTHONPATH=build/python.
"""

import argparse
import itertools
import json
import mmap
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import cykooz_resizer as fir
import numpy as np
import PIL
from numpy.typing import NDArray
from PIL import Image

import camwarp

Frames = dict[str, NDArray[np.uint8]]
Method = Callable[[Frames], dict[str, NDArray[Any]]]

CPP_BENCH = Path(__file__).resolve().parents[2] / "build/bin/camwarp_bench"
WIDTH, HEIGHT, STRIDE = 1928, 1208, 2048
FRAME_MEMORY_BYTES = 768 << 20  # As in the C++ benchmark.
TIMED_S = 0.1
RPY_CALIB = [0.003, 0.04, -0.02]
RIG = """
cameras:
  road: {size: [1928, 1208], lens: {model: pinhole, focal: 2648, center: [964, 604]}, pose: {openpilot_rpy: RPY}}
  wide: {size: [1928, 1208], lens: {model: pinhole, focal: 567, center: [964, 604]}, pose: {openpilot_rpy: RPY}}
outputs:
  img: {camera: road, size: [512, 256], view: {type: pinhole, focal: 910, center: [256, 47.6]}, layout: yuv6}
  big_img: {camera: wide, size: [512, 256], view: {type: pinhole, focal: 455, center: [256, 151.8]}, layout: yuv6}
sets:
  driving: {outputs: [img, big_img]}
""".replace("RPY", str(RPY_CALIB))
PHOTO, RESIZED = (1600, 900), (704, 396)
RESIZE_RIG = """
cameras:
  photo: {size: [1600, 900], format: rgb}
outputs:
  small: {camera: photo, size: [704, 396], view: {type: resize, fit: stretch}, interpolation: FILTER, layout: rgb_hwc}
"""


def small_pages(size: int) -> mmap.mmap:
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)  # Camera buffers come in small pages.
    return memory


def cold_pairs() -> list[Frames]:
    """Smooth pictures, so that methods which round differently still agree."""
    rows, columns = np.mgrid[: HEIGHT * 3 // 2, :STRIDE]
    picture = (88 + abs((columns // 4 + rows // 3 + 30 * (columns % 2) * (rows >= HEIGHT)) % 160 - 80)).astype(np.uint8)
    count = FRAME_MEMORY_BYTES // picture.size // 2
    pairs = np.frombuffer(small_pages(2 * count * picture.size), np.uint8).reshape(count, 2, *picture.shape)
    pairs[:] = picture
    return [{"road": road[:, :WIDTH], "wide": wide[:, :WIDTH]} for road, wide in pairs]


def opencv_method(rig: camwarp.Rig, how: str, split_chroma: bool) -> Method:
    """Maps and scratch images are made beforehand."""
    steps = {name: opencv_output(rig, name, how, split_chroma) for name in rig.outputs}
    return lambda frames: {name: step(frames[rig.outputs[name].cameras[0]]) for name, step in steps.items()}


def opencv_output(rig: camwarp.Rig, output: str, how: str, split_chroma: bool) -> Callable[[Any], NDArray[Any]]:
    _, x, y = rig.map(output)
    chroma_x, chroma_y = ((cv2.resize(axis, (256, 128), interpolation=cv2.INTER_AREA) - 0.5) / 2 for axis in (x, y))
    # Only the chroma that is read is split.
    left, top = max(int(chroma_x.min()) - 1, 0), max(int(chroma_y.min()) - 1, 0)
    region = np.s_[top : int(chroma_y.max()) + 3, left : int(chroma_x.max()) + 3]
    warp_luma, warp_chroma = resampler(x, y, how), resampler(chroma_x - left, chroma_y - top, how)
    luma, pairs = np.empty((256, 512), np.uint8), np.empty((128, 256, 2), np.uint8)
    planes = [np.empty((HEIGHT // 2, WIDTH // 2), np.uint8)[region].copy() for _ in "uv"]
    even_rows, odd_rows = (luma[row::2].reshape(128, 256, 2) for row in (0, 1))

    def step(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
        tensor = np.empty((6, 128, 256), np.uint8)
        warp_luma(frame[:HEIGHT], luma)
        cv2.split(even_rows, [tensor[0], tensor[2]])
        cv2.split(odd_rows, [tensor[1], tensor[3]])
        chroma = frame[HEIGHT:].reshape(HEIGHT // 2, WIDTH // 2, 2)[region]
        if split_chroma:
            cv2.split(chroma, planes)
            warp_chroma(planes[0], tensor[4])
            warp_chroma(planes[1], tensor[5])
        else:
            warp_chroma(chroma, pairs)
            cv2.split(pairs, [tensor[4], tensor[5]])
        return tensor

    return step


def resampler(x: NDArray[Any], y: NDArray[Any], how: str) -> Callable[[Any, Any], object]:
    if how == "warpPerspective":
        corners = np.array([(0, 0), (x.shape[1] - 1, 0), (0, x.shape[0] - 1), (x.shape[1] - 1, x.shape[0] - 1)])
        seen = np.array([(x[row, column], y[row, column]) for column, row in corners], np.float32)
        matrix = cv2.getPerspectiveTransform(corners.astype(np.float32), seen)
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, x.shape[::-1]
        return lambda source, out: cv2.warpPerspective(source, matrix, size, out, flags, cv2.BORDER_REPLICATE)
    first, second = cv2.convertMaps(x, y, cv2.CV_16SC2) if how == "remap fixed-point" else (x, y)
    return lambda source, out: cv2.remap(source, first, second, cv2.INTER_LINEAR, out, cv2.BORDER_REPLICATE)


def time_us(method: Callable[[Any], object], inputs: Iterator[Any]) -> float:
    method(next(inputs))
    start = time.thread_time()
    for count, frames in enumerate(inputs, 1):
        method(frames)
        # Reading this clock is a system call, so it is done rarely.
        if count % 16 == 0 and (elapsed_s := time.thread_time() - start) > TIMED_S:
            break
    return elapsed_s / count * 1e6


def cpp_us() -> float:
    with tempfile.NamedTemporaryFile() as results:
        flags = ["filter=^driving/cpu(/|$)", "repetitions=3", f"min_time={TIMED_S}", f"out={results.name}"]
        subprocess.run([CPP_BENCH, *(f"--benchmark_{flag}" for flag in flags)], check=True, capture_output=True)
        (median,) = (run for run in json.load(results)["benchmarks"] if run.get("aggregate_name") == "median")
    return float(median["cpu_time"]) * {"ns": 1e-3, "us": 1, "ms": 1e3}[median["time_unit"]]


def report(times: list[dict[str, float]], ratios: Mapping[str, tuple[str, str]]) -> None:
    """`times` has an entry for each round. A ratio is of the fastest methods whose names begin with its two words."""
    medians = {name: statistics.median(each[name] for each in times) for name in times[0]}
    print()
    for name, median_us in medians.items():
        print(f"{name:44} {median_us:7.0f} us")
    for title, words in ratios.items():
        over, under = (min((name for name in medians if name.startswith(w)), key=medians.__getitem__) for w in words)
        each = [one[over] / one[under] for one in times]
        print(f"{title:68}{statistics.median(each):8.2f} ({min(each):.2f} to {max(each):.2f})")


def time_driving(rounds: int) -> None:
    rig = camwarp.Rig.from_text(RIG)
    pipeline, posed = camwarp.Pipeline(rig), camwarp.Pipeline(rig)
    poses = itertools.cycle([camwarp.Pose.from_openpilot(np.add(RPY_CALIB, 1e-6 * step)) for step in range(10)])
    methods: dict[str, Method] = {"Python": pipeline.process}
    for how, split in itertools.product(("remap", "remap fixed-point", "warpPerspective"), (False, True)):
        methods[f"cv2 {how}{', U and V split' * split}"] = opencv_method(rig, how, split)
    methods["a new pose each call"] = lambda frames: posed.process(frames, dict.fromkeys(frames, next(poses)))

    pairs = itertools.cycle(cold_pairs())
    wanted = camwarp.Pipeline(rig, "reference").process(frames := next(pairs))
    for name, method in methods.items():
        if any(np.abs(tensor - wanted[key].astype(int)).mean() > 0.5 for key, tensor in method(frames).items()):
            raise SystemExit(f"{name} does not do the same work")

    # Taking turns spreads the machine's moods over the methods.
    times = [{"C++": cpp_us()} | {name: time_us(each, pairs) for name, each in methods.items()} for _ in range(rounds)]
    ratios = {
        "driving from Python, times the cost from C++": ("Python", "C++"),
        "driving from Python, times as fast as cv2": ("cv2", "Python"),
        "a new pose each call, times as fast as cv2.warpPerspective": ("cv2 warpPerspective", "a new pose"),
    }
    report(times, ratios)


def resize_methods(photo: NDArray[np.uint8]) -> dict[str, tuple[Callable[[Any], Any], Iterator[Any]]]:
    """Each with cold copies of `photo` in its own library's type, so that none is timed converting."""
    count = FRAME_MEMORY_BYTES // 2 // photo.size
    stack = np.frombuffer(small_pages(count * photo.size), np.uint8).reshape(count, *photo.shape)
    stack[:] = photo
    arrays = itertools.cycle(stack)
    images = itertools.cycle([Image.fromarray(photo) for _ in range(count)])
    buffers = itertools.cycle([fir.ImageData(*PHOTO, fir.PixelType.U8x3, photo.tobytes()) for _ in range(count)])

    def ours(interpolation: str) -> Callable[[Any], Any]:
        pipeline = camwarp.Pipeline(camwarp.Rig.from_text(RESIZE_RIG.replace("FILTER", interpolation)))
        return lambda array: pipeline.process({"photo": array})["small"]

    def fast_image_resize(kind: fir.FilterType) -> Callable[[Any], Any]:
        resizer, options = fir.Resizer(), fir.ResizeOptions(fir.ResizeAlg.convolution(kind))
        small = fir.ImageData(*RESIZED, fir.PixelType.U8x3)
        return lambda buffer: resizer.resize(buffer, small, options) or small

    return {
        "opencv_linear": (ours("opencv_linear"), arrays),
        "cv2.resize": (lambda array: cv2.resize(array, RESIZED), arrays),
        "pillow_bilinear": (ours("pillow_bilinear"), arrays),
        "Pillow, bilinear": (lambda image: image.resize(RESIZED, Image.Resampling.BILINEAR), images),
        "fast_image_resize, bilinear": (fast_image_resize(fir.FilterType.bilinear), buffers),
        "pillow_bicubic": (ours("pillow_bicubic"), arrays),
        "Pillow, bicubic": (lambda image: image.resize(RESIZED, Image.Resampling.BICUBIC), images),
        "fast_image_resize, bicubic": (fast_image_resize(fir.FilterType.catmull_rom), buffers),
    }


def time_resizes(rounds: int) -> None:
    methods = resize_methods(np.random.default_rng(1).integers(0, 256, (*PHOTO[::-1], 3), np.uint8))
    ratios = {"opencv_linear, times as fast as cv2.resize": ("cv2.resize", "opencv_linear")}
    for kind, peer in itertools.product(("bilinear", "bicubic"), ("Pillow", "fast_image_resize")):
        ratios[f"pillow_{kind}, times as fast as {peer}"] = (f"{peer}, {kind}", f"pillow_{kind}")

    def result_of(name: str) -> NDArray[Any]:
        method, inputs = methods[name]
        made = method(next(inputs))
        return np.frombuffer(made.get_buffer(), np.uint8) if isinstance(made, fir.ImageData) else np.ravel(made)

    for peer, name in ratios.values():
        # fast_image_resize has coarser weights, and OpenCV on ARM rounds otherwise.
        if np.abs(result_of(peer) - result_of(name).astype(int)).mean() > (0 if peer.startswith("Pillow") else 0.5):
            raise SystemExit(f"{name} and {peer} do not do the same work")
    report([{name: time_us(*each) for name, each in methods.items()} for _ in range(rounds)], ratios)


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--rounds", type=int, default=9)
    flags.add_argument("--all", action="store_true", help="run the C++ benchmark first, which has the other ratios")
    options = flags.parse_args()
    if options.all:
        subprocess.run([CPP_BENCH], check=True)
    cv2.setNumThreads(0)
    print(f"\nFrom Python, with cv2 {cv2.__version__} and Pillow {PIL.__version__}")
    print(f"CPU time, medians of {options.rounds} rounds")
    time_driving(options.rounds)
    time_resizes(options.rounds)


if __name__ == "__main__":
    main()
