"""Runs an ONNX model on the newest tensors of the bus. Each input is fed from the rig's tensor of that name."""

import argparse
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import camwarp

# Its official builds report to Microsoft unless this is set first.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

Arrays = dict[str, NDArray[Any]]
DTYPES = {"tensor(uint8)": "uint8", "tensor(int8)": "int8", "tensor(float16)": "float16", "tensor(float)": "float32"}
SIDE_KINDS = {(3, 3): "intrinsics", (4, 4): "image_from_vehicle or vehicle_from_camera"}
# This one sends the model's inputs to a server.
REMOTE_PROVIDER = "AzureExecutionProvider"


def batched(shape: tuple[int, ...], wanted: Any) -> tuple[int, ...]:
    return (1,) * (len(wanted.shape) - len(shape)) + shape


def check_fit(rig: camwarp.Rig, inputs: list[Any]) -> None:
    if missing := [f'"{wanted.name}"' for wanted in inputs if wanted.name not in rig.outputs]:
        raise camwarp.InputError(f"the model wants {', '.join(missing)}, but the daemon makes only {list(rig.outputs)}")
    for wanted in inputs:
        made = rig.outputs[wanted.name]
        check_tensor(made.shape, made.dtype.name, wanted)


def check_tensor(shape: tuple[int, ...], dtype: str, wanted: Any) -> None:
    sides = itertools.zip_longest(batched(shape, wanted), wanted.shape, fillvalue=-1)
    if dtype != DTYPES.get(wanted.type) or any(isinstance(needs, int) and has != needs for has, needs in sides):
        raise camwarp.InputError(
            f'the model wants "{wanted.name}" as {wanted.type} {wanted.shape}, '
            f"but the daemon makes {dtype} {list(shape)}"
        )


def side_kinds(wanted: Any) -> str | None:
    """The side tensors of the input's shape."""
    return SIDE_KINDS.get(tuple(wanted.shape[-2:])) if wanted.type == "tensor(float)" else None


def rig_lines(wanted: Any) -> str | None:
    """An output that would fit the input, if its shape is a picture's. The view and the scaling are guesses."""
    shape = list(wanted.shape[-3:])
    if wanted.type not in DTYPES or len(shape) < 2 or any(isinstance(n, int) and n != 1 for n in wanted.shape[:-3]):
        return None
    channels_last = len(shape) == 3 and shape[2] in (3, 6, 9, 12) and shape[0] not in (1, 3, 6, 9, 12)
    channels, *sides = [shape[2], *shape[:2]] if channels_last else [1, *shape][-3:]
    height, width = (side if isinstance(side, int) else 256 for side in sides)
    if not isinstance(channels, int) or 1 in (height, width):
        return None
    if channels % 6 == 0 and not channels_last:
        layout, frames, width, height = "yuv6", channels // 6, 2 * width, 2 * height
    elif channels % 3 == 0:
        layout, frames = "rgb_hwc" if channels_last else "rgb_chw", channels // 3
    else:
        layout, frames = "y", channels
    lines = ["camera: road", f"size: [{width}, {height}]", "view: {type: resize}", f"layout: {layout}"]
    lines += [f"dtype: {DTYPES[wanted.type]}"]
    if frames > 1:
        lines += [f"history: {list(range(1 - frames, 1))}"]
    if layout.startswith("rgb") and "float" in wanted.type:
        lines += ["normalize: {divisor: 255}"]
    return f"  {wanted.name}:\n" + "".join(f"    {line}\n" for line in lines)


def advice(inputs: list[Any]) -> str:
    pictures = {wanted.name: lines for wanted in inputs if not side_kinds(wanted) and (lines := rig_lines(wanted))}
    text = "These rig lines would fit; take the camera, view, history and scaling from the model's training:\n\n"
    text += "outputs:\n" + "".join(pictures.values())
    if len(pictures) > 1:
        text += f"sets:\n  model: {{outputs: [{', '.join(pictures)}]}}\n"
    for wanted in inputs:
        if kinds := side_kinds(wanted):
            text += f"# For {wanted.name}, give its output or set `side: {{KIND: {wanted.name}}}`; KIND is {kinds}.\n"
        elif wanted.name not in pictures:
            text += f"# No one picture fits {wanted.name}: make it a set's `stack`, or give --zeros {wanted.name}.\n"
    return text


def parser(description: str | None) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("model", type=Path)
    flags.add_argument("--bus", help="the bus directory")
    flags.add_argument("--zeros", action="append", default=[], metavar="INPUT", help="feed this input zeros")
    flags.add_argument("--frames", type=int, metavar="N", help="stop after N results")
    flags.add_argument("--timeout", type=float, default=30, metavar="S", help="give up after S seconds with no tensor")
    return flags


def open_session(model: Path) -> Any:
    if not model.is_file():
        raise camwarp.InputError(f"there is no file {model}")
    settings = onnxruntime.SessionOptions()
    # Threads that spin between runs would take the daemon's cores.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # They are listed best first. One that cannot start, as CUDA without a GPU, gives way to the next.
    providers = [name for name in onnxruntime.get_available_providers() if name != REMOTE_PROVIDER]
    session = onnxruntime.InferenceSession(model, settings, providers=providers)
    print(f"running on {session.get_providers()[0]}", file=sys.stderr)
    return session


def results(
    options: argparse.Namespace, also: tuple[str, ...] = ()
) -> Iterator[tuple[dict[str, camwarp.Tensor], Arrays]]:
    """Each set of tensors, with the outputs in `also`, and what the model made of it."""
    session = open_session(options.model)
    inputs = [wanted for wanted in session.get_inputs() if wanted.name not in options.zeros]
    zeros = {
        wanted.name: np.zeros(
            [n if isinstance(n, int) else 1 for n in wanted.shape], DTYPES.get(wanted.type) or wanted.type[7:-1]
        )
        for wanted in session.get_inputs()
        if wanted.name in options.zeros
    }
    names = [output.name for output in session.get_outputs()]
    has_run = False
    try:
        # A subscriber hands out the newest tensor and skips the rest, so a slow model builds no backlog.
        with camwarp.SetSubscriber([*(i.name for i in inputs), *also], options.bus, timeout_s=options.timeout) as bus:
            print(f"waiting for {', '.join(bus.outputs)}", file=sys.stderr)
            check_fit(camwarp.running_rig(options.bus, options.timeout), inputs)
            for tensors in itertools.islice(bus, options.frames):
                feed = {}
                for wanted in inputs:
                    data = tensors[wanted.name].data
                    check_tensor(data.shape, data.dtype.name, wanted)  # A reload may have changed it.
                    feed[wanted.name] = data.reshape(batched(data.shape, wanted))
                has_run = True
                yield tensors, dict(zip(names, session.run(names, feed | zeros), strict=True))
    except (camwarp.InputError, TimeoutError) as error:
        if has_run:
            raise
        raise type(error)(f"{error}\n{advice(inputs)}") from None


def run_main(body: Callable[[], None]) -> None:
    try:
        body()
    except (camwarp.InputError, TimeoutError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, camwarp.InputError) else 1)
    except KeyboardInterrupt:
        pass


def report(tensors: dict[str, camwarp.Tensor], summary: str) -> None:
    tensor = next(iter(tensors.values()))
    published_ns = max((source.publish_ns for source in tensor.sources), default=tensor.publish_ns)
    latency_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME) - published_ns
    print(f"frame {tensor.frame_id}: done {latency_ns / 1e6:.0f} ms after it was published; {summary}", flush=True)


def main() -> None:
    for tensors, outputs in results(parser(__doc__).parse_args()):
        report(tensors, ", ".join(f"{name} has mean {np.mean(value):.6g}" for name, value in outputs.items()))


if __name__ == "__main__":
    run_main(main)
