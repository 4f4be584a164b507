"""What camwarp.read() and load_image() take."""

import signal

import numpy as np
import pytest
from PIL import Image, ImageOps

import camwarp
from tests.conftest import wait_until
from tests.tools.recordings import copying_rig, encode, ffmpeg, noise, start_daemon, start_recording, write_rig

RGB_RIG = """
cameras: {road: {size: [64, 48], format: rgb}}
outputs: {copy: {camera: road, size: [64, 48], view: {type: resize}, layout: rgb_hwc}}
"""
PICTURES = np.random.default_rng(0).integers(0, 256, (3, 48, 64, 3), np.uint8)


def data_of(reader, output="copy"):
    return [tensor.data for tensor in reader if tensor.output == output]


def test_images_as_a_folder_a_glob_or_a_list(tmp_path):
    (folder := tmp_path / "day=1").mkdir()
    files, rig = [folder / f"{number}.png" for number in (8, 9, 10)], camwarp.Rig.from_text(RGB_RIG)
    for file, picture in zip(files, PICTURES, strict=True):
        Image.fromarray(picture).save(file)
    for given in folder, f"{folder}/*.png", folder / "*", files, {"road": tuple(files)}, {"road": folder}:
        np.testing.assert_array_equal(data_of(camwarp.read(given, rig)), PICTURES)
    with pytest.raises(camwarp.InputError, match="video needs a rig"):
        camwarp.read(folder)


def test_a_track_is_picked_by_number_and_by_camera(tmp_path):
    front, rear = (encode(noise(3, seed), tmp_path / f"{seed}.mkv", "-c:v", "ffv1") for seed in (1, 2))
    ffmpeg("-i", front, "-i", rear, "-map", 0, "-map", 1, "-c", "copy", both := tmp_path / "both.mkv")
    rig = copying_rig(tmp_path)
    np.testing.assert_array_equal(data_of(camwarp.read(both, rig, track=1)), noise(3, 2))
    np.testing.assert_array_equal(data_of(camwarp.read({"road": both}, rig, track={"road": 0})), noise(3, 1))
    for track, words in (None, "track"), (2, "track"), (-1, "track is -1"), ({"rear": 1}, "the inputs are road"):
        with pytest.raises(camwarp.InputError, match=words):
            camwarp.read(both, rig, track=track)


def test_load_image_gives_pillows_bytes(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PICTURES[0]).save(file := tmp_path / "turned.jpg", exif=exif)
    stored = Image.open(file)
    np.testing.assert_array_equal(camwarp.load_image(file, keep_orientation=True), stored)
    np.testing.assert_array_equal(camwarp.load_image(file), ImageOps.exif_transpose(stored))
    np.testing.assert_array_equal(camwarp.load_image(file, "bgr"), camwarp.load_image(file)[..., ::-1])
    np.testing.assert_array_equal(camwarp.load_image(file.read_bytes()), camwarp.load_image(file))
    shapes = {name: camwarp.load_image(file, name).shape for name in ("nv12", "uyvy", "bgra", "mono")}
    assert shapes == {"nv12": (96, 48), "uyvy": (64, 48, 2), "bgra": (64, 48, 4), "mono": (64, 48)}

    (tmp_path / "cut.jpg").write_bytes(file.read_bytes()[:1200])
    for name, pixel_format, words in ("cut.jpg", "rgb", "cut.jpg"), ("none.jpg", "rgb", "none"), (file, "yuv", "nv12"):
        with pytest.raises(camwarp.InputError, match=words):
            camwarp.load_image(tmp_path / name, pixel_format)


def test_load_image_takes_a_cameras_colours_and_bits(tmp_path):
    Image.new("RGB", (4, 2), (255, 0, 0)).save(red := tmp_path / "red.png")
    for keys, luma in ({}, 81.5), ({"matrix": "bt709"}, 62.6), ({"range": "full"}, 76.2):
        assert camwarp.load_image(red, "nv12", **keys)[0, 0] == pytest.approx(luma, abs=0.6)
    Image.fromarray(np.full((2, 4), 2048, np.uint16)).save(deep := tmp_path / "deep.png")
    assert (camwarp.load_image(deep, "mono", bits=12) == 128).all()
    with pytest.raises(camwarp.InputError, match="bits"):
        camwarp.load_image(deep, "mono")


def test_a_tensor_that_shows_no_frame_has_no_id(tmp_path):
    rig = camwarp.Rig.from_text(copying_rig(tmp_path).read_text().replace("layout: nv12", "layout: y, history: [-2]"))
    noise(4).tofile(tmp_path / "clip.nv12")
    tensors = list(camwarp.read(tmp_path / "clip.nv12", rig))
    assert [tensor.frame_id for tensor in tensors] == [None, None, 0, 1]
    assert [tensor.capture_ns for tensor in tensors] == [None, None, 0, 50_000_000]


def test_a_reader_follows_a_logs_rig(tmp_path, spawn, bus):
    rig = copying_rig(tmp_path)
    daemon, recorder = start_daemon(spawn, bus, rig), start_recording(spawn, bus, tmp_path / "log")
    camera = camwarp.FramePublisher("road", (64, 48), bus, replayed=True)

    def is_logged(output):
        camera.publish(noise(1)[0])
        try:
            return any(tensor.output == output for tensor in camwarp.read(tmp_path / "log"))
        except camwarp.InputError:
            return False

    wait_until(lambda: is_logged("copy"), "the first rig's tensors")
    write_rig(tmp_path, rig.read_text().replace("copy:", "later:"))
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: is_logged("later"), "the second rig's tensors")
    recorder.terminate()
    assert recorder.wait(30) == 0

    reader = camwarp.read(tmp_path / "log")
    assert {(tensor.output, *reader.rig.outputs) for tensor in reader} == {("copy", "copy"), ("later", "later")}
    assert data_of(camwarp.read(tmp_path / "log", outputs="later"), "later")
    with pytest.raises(camwarp.InputError, match="never"):
        list(camwarp.read(tmp_path / "log", outputs="never"))
