"""Frames in every format and wherever they lie, and tensors in the caller's memory."""

import array
import mmap

import cv2
import numpy as np
import pytest

import camwarp
from tests.tools.recordings import start_daemon, write_rig

WIDTH, HEIGHT = 40, 24
SHAPES = {
    **dict.fromkeys(["nv12", "nv21", "i420"], (36, 40)),
    **dict.fromkeys(["uyvy", "yuyv"], (24, 40, 2)),
    **dict.fromkeys(["rgb", "bgr"], (24, 40, 3)),
    **dict.fromkeys(["rgba", "bgra"], (24, 40, 4)),
    "mono": (24, 40),
}
TO_RGB = {"rgb": None, "bgr": "BGR2RGB", "rgba": "RGBA2RGB", "bgra": "BGRA2RGB", "mono": "GRAY2RGB"}


def rig_text(pixel_format="nv12", size=(WIDTH, HEIGHT), keys="interpolation: opencv_linear, layout: rgb_hwc"):
    return (
        f"cameras:\n  road: {{size: {list(size)}, format: {pixel_format}, max_age_ms: 5000}}\n"
        f"outputs:\n  img: {{camera: road, size: [26, 14], view: {{type: resize}}, {keys}}}\n"
    )


def pipeline_of(*args, **options):
    return camwarp.Pipeline(camwarp.Rig.from_text(rig_text(*args, **options)))


def noise(shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def padded(frame):
    return np.pad(frame, [(2, 1), (4, 8), *[(0, 0)] * (frame.ndim - 2)])[2:-1, 4:-8]


def by_opencv(frame, pixel_format):
    conversion = TO_RGB.get(pixel_format, f"YUV2RGB_{pixel_format.upper()}")
    return cv2.resize(cv2.cvtColor(frame, getattr(cv2, f"COLOR_{conversion}")) if conversion else frame, (26, 14))


class OnlyDlpack:
    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.values.__dlpack_device__()


@pytest.mark.parametrize("pixel_format", SHAPES)
def test_each_format_is_an_array_of_its_own_shape(pixel_format):
    pipeline, frame = pipeline_of(pixel_format), noise(SHAPES[pixel_format])
    wanted = by_opencv(frame, pixel_format)
    assert pipeline.rig.sources["road"].shape == frame.shape
    for given in frame, padded(frame), np.asfortranarray(frame), frame.tobytes(), OnlyDlpack(padded(frame)):
        np.testing.assert_array_equal(pipeline.process({"road": given})["img"], wanted)
    np.testing.assert_array_equal(camwarp.warp_frames(pipeline.rig, "img", [frame, frame])[1, 0], wanted)
    with pytest.raises(camwarp.InputError, match=f"{pixel_format.upper()} as uint8 of shape"):
        pipeline.process({"road": frame[:, 2:]})


def test_a_publisher_takes_each_format_and_end_times(tmp_path, spawn, bus):
    subscriber = camwarp.Subscriber("img", bus, every=True, timeout_s=30)
    start_daemon(spawn, bus, write_rig(tmp_path, rig_text()))
    assert list(camwarp.running_rig(bus, 30).outputs) == ["img"]
    with camwarp.FramePublisher("road", (WIDTH, HEIGHT), bus, lossless=True) as camera:
        for index, (pixel_format, shape) in enumerate(SHAPES.items(), 1):
            camera.restart(format=pixel_format)
            camera.publish(padded(noise(shape, index)), 1000 * index, end_ns=1000 * index + 7)
            tensor = subscriber.receive()
            np.testing.assert_array_equal(tensor.data, by_opencv(noise(shape, index), pixel_format))
            assert (tensor.capture_ns, tensor.end_ns, tensor.frozen) == (1000 * index, 1000 * index + 7, False)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_planes_may_lie_anywhere(backend):
    frame = noise((36, 40))
    luma, chroma = frame[:24], frame[24:]
    far_apart = np.zeros((2, 4000, 40), np.uint8)
    far_apart[1, :24], far_apart[0, :12] = luma, chroma
    swapped = np.concatenate([chroma, luma])
    pipeline = camwarp.Pipeline(camwarp.Rig.from_text(rig_text()), backend)
    for planes in [
        (luma, chroma),
        [padded(luma), padded(chroma.reshape(12, 20, 2))],
        (far_apart[1, :24], far_apart[0, :12]),
        (swapped[12:], swapped[:12]),
        (OnlyDlpack(luma), memoryview(chroma)),
        (luma[::-1].copy()[::-1], np.asfortranarray(chroma.reshape(12, 20, 2))),
    ]:
        np.testing.assert_array_equal(pipeline.process({"road": planes})["img"], by_opencv(frame, "nv12"))
    u, v = chroma.reshape(2, 12, 20)
    made = pipeline_of("i420").process({"road": (padded(luma), padded(u), padded(v))})
    np.testing.assert_array_equal(made["img"], by_opencv(frame, "i420"))
    with pytest.raises(camwarp.InputError, match=r"plane 1 is uint8 of shape \(12, 20\)"):
        pipeline.process({"road": (luma, u)})
    with pytest.raises(camwarp.InputError, match="got 3 planes"):
        pipeline.process({"road": (luma, u, v)})


@pytest.mark.parametrize(
    ("size", "stride", "uv_offset", "length"),
    [
        ((1928, 1208), 2048, 2490368, 4804608),
        ((1344, 760), 1408, 1081344, 2428928),
        ((1344, 760), 1408, 1081344, 4083200),
    ],
)
def test_camerads_buffer_is_read_by_planes_and_refused_as_one_array(size, stride, uv_offset, length):
    (width, height), pipeline = size, pipeline_of(size=size, keys="layout: nv12")
    buffer = np.frombuffer(mmap.mmap(-1, length), np.uint8)
    rows = buffer[: length // stride * stride].reshape(-1, stride)
    luma, chroma = rows[:height, :width], rows[uv_offset // stride :][: height // 2, :width]
    luma[:], chroma[:] = noise(luma.shape, 1), noise(chroma.shape, 2)
    wanted = pipeline.process({"road": np.concatenate([luma, chroma])})["img"]
    np.testing.assert_array_equal(pipeline.process({"road": (luma, chroma)})["img"], wanted)

    obvious = rows[: height * 3 // 2, :width]
    for view in obvious, np.lib.stride_tricks.as_strided(buffer, obvious.shape, (stride, 1)), OnlyDlpack(obvious):
        with pytest.raises(
            camwarp.InputError, match=f"camerad's buffer, whose chroma begins at row {uv_offset // stride}"
        ):
            pipeline.process({"road": view})
    # Frames with padded rows and nothing between their planes are still taken.
    clip = np.zeros((3, height * 3 // 2, stride), np.uint8)
    clip[1, :, :width] = np.concatenate([luma, chroma])
    np.testing.assert_array_equal(pipeline.process({"road": clip[1, :, :width]})["img"], wanted)


def test_a_matrix_for_each_call_replaces_a_pinhole_view():
    text = rig_text(keys="layout: y, interpolation: nearest").replace("type: resize", "type: pinhole, focal: 30")
    pipeline = camwarp.Pipeline(
        camwarp.Rig.from_text(text.replace("format", "lens: {model: pinhole, focal: 40}, format"))
    )
    frame = noise((36, 40))
    own = pipeline.process({"road": frame})["img"]
    for left, top in (3, 5), (9, 0):
        views = {"img": {"camera_from_output": np.array([[1, 0, left], [0, 1, top], [0, 0, 1]], np.float32)}}
        made = pipeline.process({"road": frame}, views=views)["img"]
        np.testing.assert_array_equal(made, frame[top : top + 14, left : left + 26])
    np.testing.assert_array_equal(pipeline.process({"road": frame})["img"], own)


def test_out_is_filled_where_it_lies():
    pipeline, frames = pipeline_of(keys="layout: y, dtype: float32"), {"road": noise((36, 40))}
    wanted = pipeline.process(frames)["img"]
    batch, by_dlpack = np.zeros((2, 1, 14, 26), np.float32), np.zeros((14, 26), np.float32)
    target = batch[1]
    assert pipeline.process(frames, out={"img": target})["img"] is target
    assert (batch[1, 0] == wanted).all() and not batch[0].any()
    pipeline.process(frames, out={"img": OnlyDlpack(by_dlpack)})
    np.testing.assert_array_equal(by_dlpack, wanted)
    for buffer in bytearray(wanted.nbytes), mmap.mmap(-1, wanted.nbytes):
        np.testing.assert_array_equal(pipeline.process(frames, out={"img": buffer})["img"], wanted)
        assert bytes(buffer) == wanted.tobytes()

    shared = np.zeros(2000, np.uint8)
    for target, words in [
        (np.zeros((26, 14), np.float32), r"float32 of shape \(14, 26\)"),
        (np.zeros((14, 26), np.int32), "got int32"),
        (array.array("d", [0] * 182), "got float64"),
        (np.zeros((14, 52), np.float32)[:, ::2], "writable and contiguous"),
        (OnlyDlpack(np.zeros((26, 14), np.float32).T), "writable and contiguous"),
        (bytes(wanted.nbytes), "writable and contiguous"),
        (shared[1 : wanted.nbytes + 1], "multiple of 4"),
        (wanted.tolist(), "an array or a buffer"),
    ]:
        with pytest.raises((camwarp.InputError, TypeError), match=words):
            pipeline.process(frames, out={"img": target})
    with pytest.raises(camwarp.InputError, match='shares memory with the frame of "road"'):
        pipeline.process({"road": shared[:1440]}, out={"img": shared[400 : 400 + wanted.nbytes]})


def test_a_stacks_members_are_views_of_it_unless_they_are_given():
    other = "  other: {camera: road, size: [26, 14], view: {type: resize, flip: true}, layout: y}\n"
    text = rig_text(keys="layout: y") + other + "sets:\n  both: {outputs: [img, other], stack: all}\n"
    pipeline, frames = camwarp.Pipeline(camwarp.Rig.from_text(text)), {"road": noise((36, 40))}
    made = pipeline.process(frames)
    assert np.shares_memory(made["other"], made["all"][1])
    own = np.zeros((14, 26), np.uint8)
    again = pipeline.process(frames, out={"other": own})
    assert (own == made["other"]).all() and (again["all"] == made["all"]).all()
    pipeline.process({"road": np.full((36, 40), 9, np.uint8)}, out=made)
    assert (made["all"] == 9).all()
    with pytest.raises(camwarp.InputError, match="share memory"):
        pipeline.process(frames, out={"img": own, "other": own})
