import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import camwarp
from tests.tools.recordings import PAIRED_RIG, noise

PLAIN = """
cameras:
  road: {size: [64, 48], lens: {model: pinhole, focal: 60}, pose: {rpy_deg: [%s]}}
outputs:
  img: {camera: road, size: [32, 16], view: {type: pinhole, focal: 40}, layout: y}
"""


def plain(rpy_deg="0, 0, 0"):
    return camwarp.Pipeline(camwarp.Rig.from_text(PLAIN % rpy_deg))


def paired(settings=""):
    return camwarp.Pipeline(camwarp.Rig.from_text(PAIRED_RIG + settings))


def pair(index):
    return dict(zip(("road", "wide"), noise(2, index), strict=True))


def test_a_tensor_is_opencvs_remap_of_the_rigs_map():
    pipeline, (frame,) = plain("3, 5, -20"), noise(1)
    _, x, y = pipeline.rig.map("img")
    fixed_point = cv2.convertMaps(x, y, cv2.CV_16SC2)
    wanted = cv2.remap(frame[:48], *fixed_point, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    assert np.abs(pipeline.process({"road": frame})["img"] - wanted.astype(int)).max() <= 1


def test_the_caller_owns_the_arrays():
    pipeline, frames = plain(), noise(2)
    first = pipeline.process({"road": frames[0]})["img"]
    kept = first.copy()
    second = pipeline.process({"road": frames[1]})["img"]
    del pipeline
    assert first.flags.owndata and first.flags.writeable
    assert (first == kept).all() and (first != second).any()


def test_any_strides_give_the_same_bytes():
    pipeline, (frame,) = plain(), noise(1)
    wanted = pipeline.process({"road": frame})["img"]
    views = [
        np.pad(frame, ((3, 0), (5, 11)))[3:, 5:69],
        np.repeat(frame, 2, axis=0)[::2],
        np.repeat(frame, 2, axis=1)[:, ::2],
        frame[::-1].copy()[::-1],
        np.asfortranarray(frame),
        np.frombuffer(frame.tobytes(), np.uint8).reshape(frame.shape),
        memoryview(frame),
    ]
    for view in views:
        np.testing.assert_array_equal(pipeline.process({"road": view})["img"], wanted)
    assert (pipeline.process({"road": np.broadcast_to(np.uint8(7), frame.shape)})["img"] == 7).all()


def test_a_pose_holds_for_its_call_alone():
    pipeline, frames = plain(), {"road": noise(1)[0]}
    level, turned = pipeline.process(frames)["img"], plain("1, 2, 3").process(frames)["img"]
    assert (level != turned).any()
    for _ in range(2):
        posed = pipeline.process(frames, {"road": camwarp.Pose.from_degrees((1, 2, 3))})
        np.testing.assert_array_equal(posed["img"], turned)
    np.testing.assert_array_equal(pipeline.process(frames)["img"], level)


def test_an_openpilot_pose_is_the_rigs_openpilot_rpy():
    text, frames = (PLAIN % "0.01, 0.04, -0.02").replace("rpy_deg", "openpilot_rpy"), {"road": noise(1)[0]}
    posed = plain().process(frames, {"road": camwarp.Pose.from_openpilot(np.array([0.01, 0.04, -0.02]))})
    np.testing.assert_array_equal(posed["img"], camwarp.Pipeline(camwarp.Rig.from_text(text)).process(frames)["img"])


def test_history_counts_calls_until_reset():
    pipeline = paired()
    made = [pipeline.process(pair(index))["big_img"] for index in range(4)]
    assert not made[1][:6].any()
    np.testing.assert_array_equal(made[3][:6], made[1][6:])
    pipeline.reset()
    np.testing.assert_array_equal(pipeline.process(pair(0))["big_img"], made[0])


def test_tiles_stacks_odd_sizes_and_unrelated_cameras():
    rig = camwarp.Rig.from_text("""
cameras:
  left: {source: both, region: [0, 0, 32, 48]}
  right: {source: both, region: [32, 0, 32, 48]}
  odd: {size: [5, 3]}
outputs:
  a: {camera: left, size: [32, 48], view: {type: resize}, layout: y}
  b: {camera: right, size: [32, 48], view: {type: resize}, layout: y}
  c: {camera: odd, size: [5, 3], view: {type: resize}, layout: y, dtype: float16}
sets:
  stereo: {outputs: [a, b], stack: ab}
""")
    pipeline, (frame,) = camwarp.Pipeline(rig), noise(1)
    made = pipeline.process({"both": frame})
    assert list(made) == ["a", "b", "ab"]
    np.testing.assert_array_equal(made["ab"], [frame[:48, :32], frame[:48, 32:]])
    made = pipeline.process({"odd": np.arange(27, dtype=np.uint8)})
    assert list(made) == ["c"] and made["c"].dtype == np.float16
    np.testing.assert_array_equal(made["c"], np.arange(15).reshape(3, 5))


@pytest.mark.parametrize(
    ("change", "poses", "error", "words"),
    [
        ({"road": np.zeros((48, 64), np.uint8)}, None, ValueError, r'"road".*uint8 of shape \(72, 64\).*\(48, 64\)'),
        ({"wide": np.zeros((72, 64), np.float32)}, None, TypeError, r'"wide".*uint8 of shape \(72, 64\).*float32'),
        ({"road": "frame.png"}, None, TypeError, "got str"),
        ({"raod": 0}, None, ValueError, "'raod'; it has road, wide"),
        ({}, {"road": (0, 0, 0)}, TypeError, "camwarp.Pose"),
        ({}, {"road": camwarp.Pose((0, 0, 1)), "rear": camwarp.Pose((0, 0, 0))}, ValueError, "rear.*road"),
    ],
)
def test_a_bad_call_names_what_was_expected_and_leaves_no_trace(change, poses, error, words):
    pipeline, undisturbed = paired(), paired()
    for index in range(3):
        with pytest.raises(error, match=words):
            pipeline.process(pair(9) | change, poses)
        np.testing.assert_array_equal(pipeline.process(pair(index))["img"], undisturbed.process(pair(index))["img"])


def test_bad_set_up_is_refused(tmp_path):
    with pytest.raises(camwarp.InputError, match='set "driving" also needs a frame of wide'):
        paired().process({"road": noise(1)[0]})
    with pytest.raises(TypeError, match="frames by name"):
        plain().process(noise(1)[0])
    with pytest.raises(camwarp.InputError, match="finite"):
        camwarp.Pose((0, float("nan"), 0))
    with pytest.raises(camwarp.InputError, match=r"absent\.yaml"):
        camwarp.Pipeline(tmp_path / "absent.yaml")
    with pytest.raises(camwarp.InputError, match="choose cpu"):
        camwarp.Pipeline(plain().rig, backend="gpu")


def test_a_pickle_needs_none_of_the_rigs_files(tmp_path):
    lens = "image_width: 64\nimage_height: 48\ndistortion_model: plumb_bob\n"
    lens += "camera_matrix: {rows: 3, cols: 3, data: [60, 0, 31, 0, 60, 23, 0, 0, 1]}\n"
    lens += "distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0, 0, 0, 0]}\n"
    files = {"lens.yaml": lens, "rig.yaml": (PLAIN % "0, 0, 0").replace("model: pinhole, focal: 60", "file: lens.yaml")}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    pipeline, frames = camwarp.Pipeline(tmp_path / "rig.yaml"), {"road": noise(1)[0]}
    for name in files:
        (tmp_path / name).unlink()
    copy = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(copy.process(frames)["img"], pipeline.process(frames)["img"])
    for content in lens, lens.encode():
        rig = camwarp.Rig.from_text(files["rig.yaml"], {"lens.yaml": content})
        np.testing.assert_array_equal(rig.map("img").x, pipeline.rig.map("img").x)
    with pytest.raises(TypeError, match="text or bytes, not int"):
        camwarp.Rig.from_text(files["rig.yaml"], {"lens.yaml": 3})


def test_forked_workers_get_the_same_bytes_while_the_parent_is_warping():
    pipeline, stop = paired("settings: {threads: 2}\n"), threading.Event()
    wanted = pipeline.process(pair(0))["img"]

    def keep_busy():
        while not stop.is_set():
            pipeline.process(pair(1))

    def work():
        sys.exit(0 if (pipeline.process(pair(0))["img"] == wanted).all() else 3)

    with ThreadPoolExecutor() as pool:
        busy = pool.submit(keep_busy)
        workers = [multiprocessing.get_context("fork").Process(target=work, daemon=True) for _ in range(4)]
        for worker in workers:
            worker.start()
        stop.set()
        busy.result()
    for worker in workers:
        worker.join(60)
    assert [worker.exitcode for worker in workers] == [0] * 4


def test_threads_may_share_a_pipeline():
    pipeline, frames = plain(), noise(200)
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda frame: pipeline.process({"road": frame})["img"], frames))
    np.testing.assert_array_equal(made, camwarp.warp_frames(pipeline.rig, "img", frames)[:, 0])


def test_the_gil_is_released():
    """With this switch interval, the other thread runs only where this one lets go of the GIL."""
    pipeline, frames, go, ran = plain(), {"road": noise(1)[0]}, threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        assert any(pipeline.process(frames) and ran for _ in range(200_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_opencl_gives_the_same_bytes_and_is_refused_after_fork(python):
    done = python(
        "-c",
        f"""
import os, camwarp, numpy as np
rig = camwarp.Rig.from_text({PLAIN % "1, 2, 3"!r})
frames = {{"road": np.random.default_rng(0).integers(0, 256, (72, 64), np.uint8)}}
pipeline = camwarp.Pipeline(rig, "opencl")
assert (pipeline.process(frames)["img"] == camwarp.Pipeline(rig).process(frames)["img"]).all()
if os.fork() == 0:
    pipeline.process(frames)
os.wait()
""",
    )
    assert "OpenCL does not survive fork()" in done.stderr


@pytest.mark.parametrize("layout", ["yuv6", "nv12", "i420", "rgb_chw"])
def test_a_grey_cameras_first_tensor_has_its_coloured_border(layout):
    rig = camwarp.Rig.from_text(
        "cameras: {a: {size: [20, 36], format: mono}}\n"
        f"outputs: {{o: {{camera: a, size: [72, 604], layout: {layout}, border: constant, border_value: [160, 25, 241],"
        " view: {type: matrix, camera_from_output: [1, 0, 5, 0, 1, 0]}}}"
    )
    frames = {"a": np.random.default_rng(0).integers(0, 256, (36, 20), np.uint8)}
    made, wanted = (camwarp.Pipeline(rig, backend=name).process(frames)["o"] for name in ("cpu", "reference"))
    np.testing.assert_array_equal(made, wanted)
