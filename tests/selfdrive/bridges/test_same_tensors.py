"""The same frames give the same tensors from a file, from GStreamer, over DDS and from a bag."""

import os
import sys

import numpy as np

import camwarp
from tests.conftest import ROOT
from tests.conftest import camwarp as run_camwarp
from tests.selfdrive.bridges import ros_messages as ros
from tests.selfdrive.bridges.harness import HEIGHT, SIZE, WIDTH, next_where, noise, raw_file_source, subscriber

RIG = f"""
cameras:
  front:
    size: [{WIDTH}, {HEIGHT}]
    format: uyvy
    max_age_ms: 5000
    ros: {{topic: /front/image_raw}}
    lens: {{model: radtan, focal: 50, coefficients: [-0.2, 0.05, 0, 0]}}
    pose: {{rpy_deg: [1, 4, -2]}}
outputs:
  img: {{camera: front, size: [32, 24], view: {{type: pinhole, focal: 30}}, layout: rgb_chw, dtype: float32}}
"""


def test_every_way_in_gives_the_same_tensors(world, gst, network, spawn, bus, tmp_path):
    frames = noise("uyvy", 5)
    frames.tofile(file := tmp_path / "frames.uyvy")
    stamps = [ros.START_NS + index * ros.PERIOD_NS for index in range(len(frames))]
    messages = [ros.image(frame, "yuv422", SIZE, stamp) for frame, stamp in zip(frames, stamps, strict=True)]
    bag = ros.write_bag(tmp_path / "bag", [("/front/image_raw", each, ros.stamp_of(each)) for each in messages], "mcap")
    world.daemon(RIG)
    run_camwarp("warp", "--config", world.rig, "--input", f"front={file}", "--out", tmp_path / "out")
    expected = np.load(tmp_path / "out/img.npy")
    assert len({tensor.tobytes() for tensor in expected}) == len(frames)

    tensors, ways = subscriber(bus, every=True), {"bag": list(camwarp.read(bag, world.rig))}
    pipeline = gst(f"{raw_file_source(file, 'uyvy')} ! camwarpsink camera=front bus={bus} lossless=true")
    ways["GStreamer"] = list(tensors)
    assert pipeline.wait(30) == 0

    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/python")}
    replay = spawn(sys.executable, "-m", "camwarp.bags", "replay", bag, "--bus", bus, "--lossless", env=environment)
    ways["replayed bag"] = list(tensors)
    assert replay.wait(30) == 0

    network.start("camwarp-ros", "--config", world.rig, "--bus", bus)
    peer = network.peer()
    peer.advertise("/front/image_raw", ros.IMAGE)
    ways["DDS"] = [
        next_where(
            tensors,
            lambda tensor, sent=message: tensor.capture_ns == ros.stamp_of(sent),
            lambda sent=message: peer.send("/front/image_raw", sent),
        )
        for message in messages
    ]

    for way, received in ways.items():
        assert np.stack([tensor.data for tensor in received]).tobytes() == expected.tobytes(), way
        assert way == "GStreamer" or [tensor.capture_ns for tensor in received] == stamps, way
