"""Runs TwinLiteNet on the bus, draws its lanes and drivable area onto the camera's frame, and writes a video.

The daemon runs lanes.yaml.
"""

import contextlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

import camwarp
from run_onnx import parser, report, results, run_main

# By the network's output: the colour as BGR, and how much of the picture it covers.
PAINT = {"da": ((0, 200, 0), 0.35), "ll": ((0, 0, 255), 0.8)}
VIDEO_HZ = 25
MAX_PAUSE_S = 2


def draw(picture: NDArray[np.uint8], masks: dict[str, NDArray[Any]]) -> None:
    height, width = picture.shape[:2]
    for name, (colour, opacity) in PAINT.items():
        # The view is a plain resize. For any other, Rig.to_camera() takes points back to the frame.
        mask = cv2.resize(masks[name].astype(np.float32), (width, height)) > 0.5
        picture[mask] = (1 - opacity) * picture[mask] + opacity * np.array(colour)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--out", type=Path, required=True, metavar="VIDEO", help="such as lanes.mp4")
    options = flags.parse_args()
    with contextlib.ExitStack() as cleanup:
        video = None
        for tensors, scores in results(options, also=("picture",)):
            picture = tensors["picture"].data
            slot = round(tensors["picture"].sources[0].capture_ns * VIDEO_HZ / 1e9)
            masks = {name: scores[name][0].argmax(axis=0) for name in PAINT}
            draw(picture, masks)
            if video is None:
                video = cv2.VideoWriter(
                    str(options.out), cv2.VideoWriter.fourcc(*"mp4v"), VIDEO_HZ, picture.shape[1::-1]
                )
                if not video.isOpened():
                    raise camwarp.InputError(f"cannot write a video to {options.out}")
                cleanup.callback(video.release)
                last_slot = slot - 1
            # Repeats stand for the frames that were skipped, so that the video keeps the camera's pace.
            for _ in range(np.clip(slot - last_slot, 1, MAX_PAUSE_S * VIDEO_HZ)):
                video.write(picture)
            last_slot = slot
            report(tensors, f"{masks['da'].mean():.1%} drivable, {masks['ll'].mean():.1%} lane")


if __name__ == "__main__":
    run_main(main)
