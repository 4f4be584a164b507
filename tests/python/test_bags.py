"""Bags that rosbags wrote, in every container, and real ones."""

import io
import shutil
import sqlite3

import cv2
import numpy as np
import pytest
from PIL import Image as Pillow
from rosbags.highlevel import AnyReader

import camwarp
from camwarp import _bag, bags
from tests.conftest import camwarp as run_camwarp
from tests.selfdrive.bridges import ros_messages as ros

SIZE = 64, 48
FRONT, REAR = "/front/image_raw", "/rear/image_raw/compressed"
CONTAINERS = [
    *(("ros1", compression) for compression in (None, "bz2", "lz4")),
    *(("sqlite3", compression) for compression in (None, "file", "message")),
    *(("mcap", compression) for compression in (None, "file", "message", "storage")),
]
COPY = "size: [64, 48], view: {type: resize}, layout: rgb_hwc"
RIG = camwarp.Rig.from_text(
    f"cameras: {{front: {{size: [64, 48], format: rgb, ros: {{topic: {FRONT}}}}}}}\n"
    f"outputs: {{img: {{camera: front, {COPY}}}}}"
)


def picture(index):
    return np.random.default_rng(index).integers(0, 256, (48, 64, 3), np.uint8)


def stamp(index):
    return ros.START_NS + index * ros.PERIOD_NS


def drive(indices):
    """Each frame is logged later than it was stamped, and by no fixed time."""
    for index in indices:
        logged_ns = stamp(index) + 20_000_000 + index % 3 * 1_000_000
        yield "/other/camera_info", ros.camera_info(SIZE), logged_ns - 1
        yield FRONT, ros.image(picture(index), "rgb8", SIZE, stamp(index), padding=4), logged_ns


def played(bag, **options):
    """The indices of the frames, each checked, and the problems."""
    with camwarp.read(bag, RIG, **options) as reader:
        indices = []
        for tensor in reader:
            index, rest = divmod(tensor.capture_ns - ros.START_NS, ros.PERIOD_NS)
            assert rest == 0 and np.array_equal(tensor.data, picture(index))
            indices.append(index)
        return indices, " ".join(reader.problems)


def storage_file(bag):
    return bag if bag.is_file() else next(file for file in bag.iterdir() if file.name != "metadata.yaml")


@pytest.mark.parametrize(("storage", "compression"), CONTAINERS)
def test_every_container_gives_the_frames_with_their_headers_times(tmp_path, monkeypatch, storage, compression):
    bag = ros.write_bag(tmp_path / "drive", drive(range(8)), storage, compression)
    assert played(bag) == played(storage_file(bag)) == (list(range(8)), "")
    assert played(bag, start=2, frames=3) == ([2, 3, 4], "")
    monkeypatch.setattr(_bag, "MOST_INDEXED_ROS1_MESSAGES", 0)
    monkeypatch.setattr(_bag, "MOST_INDEXED_MCAP_BYTES", 0)
    assert played(bag) == (list(range(8)), "")


@pytest.mark.parametrize(("storage", "compression"), [each for each in CONTAINERS if each[1] != "message"])
def test_a_cut_bag_plays_what_it_has_and_says_so(tmp_path, storage, compression):
    count = 40 if storage == "ros1" else 300
    file = storage_file(ros.write_bag(tmp_path / "drive", drive(range(count)), storage, compression))
    (tmp_path / "drive/metadata.yaml").unlink(missing_ok=True)
    whole = file.read_bytes()
    for size in len(whole) * 9 // 10, len(whole) * 6 // 10 // 4096 * 4096:
        file.write_bytes(whole[:size])
        indices, problems = played(file if storage == "ros1" else file.parent)
        assert count // 3 < len(indices) < count and indices == list(range(len(indices)))
        assert file.name in problems


def test_a_damaged_chunk_costs_only_its_own_frames(tmp_path):
    bag = ros.write_bag(tmp_path / "drive", drive(range(40)), "ros1", "bz2")
    content = bytearray(bag.read_bytes())
    content[len(content) // 2] ^= 0xFF
    bag.write_bytes(content)
    indices, problems = played(bag)
    assert 35 <= len(indices) < 40 and indices == sorted(set(indices)) and indices[-1] == 39 and "damaged" in problems


def test_a_killed_recorders_write_ahead_log_is_read(tmp_path):
    file = storage_file(ros.write_bag(tmp_path / "drive", drive(range(2)), "sqlite3"))
    recorder = sqlite3.connect(file)
    recorder.execute("PRAGMA journal_mode = WAL")
    row = stamp(3), ros.cdr(ros.image(picture(2), "rgb8", SIZE, stamp(2))), FRONT
    recorder.execute("INSERT INTO messages (timestamp, data, topic_id) SELECT ?, ?, id FROM topics WHERE name = ?", row)
    recorder.commit()
    assert played(shutil.copytree(file.parent, tmp_path / "why? 100%")) == ([0, 1, 2], "")
    recorder.close()


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_a_split_bag_plays_in_order(tmp_path, storage):
    (folder := tmp_path / "split").mkdir()
    for part in range(12):
        file = storage_file(ros.write_bag(tmp_path / f"drive_{part}", drive([2 * part, 2 * part + 1]), storage))
        file.rename(folder / f"drive_{part}{file.suffix}")
    assert played(folder) == (list(range(24)), "")
    shutil.copy(folder / f"drive_0{file.suffix}", folder / f"another_0{file.suffix}")
    with pytest.raises(camwarp.InputError, match="several bags"):
        played(folder)


@pytest.mark.parametrize(
    ("names", "is_one_bag"),
    [
        ("run1 run2", False),
        ("2024-01-31-12-00-00 2024-01-31-13-00-00", False),
        ("2024-01-31-12-00-00_0 2024-01-31-13-00-00_0", False),
        ("car_2024-01-31-12-00-00_0 car_2024-01-31-12-01-00_1", True),
    ],
)
def test_separate_bags_in_a_folder_are_not_joined(tmp_path, names, is_one_bag):
    (folder := tmp_path / "bags").mkdir()
    for part, name in enumerate(names.split()):
        ros.write_bag(tmp_path / f"drive{part}", drive([2 * part, 2 * part + 1]), "ros1").rename(folder / f"{name}.bag")
    if is_one_bag:
        assert played(folder) == ([0, 1, 2, 3], "")
    else:
        with pytest.raises(camwarp.InputError, match="several bags"):
            played(folder)


def test_an_mcap_that_is_cut_within_its_only_chunk_keeps_the_frames_before(tmp_path):
    file = storage_file(ros.write_bag(tmp_path / "drive", drive(range(10)), "mcap"))
    whole = file.read_bytes()
    file.write_bytes(whole[: whole.index(picture(6)[0].tobytes())])
    indices, problems = played(file)
    assert indices == list(range(6)) and "cut short" in problems
    file.write_bytes(whole[:50])
    with pytest.raises(camwarp.InputError, match="cut short"):
        played(file)


@pytest.mark.parametrize("unstamped", [{0}, {2}, {0, 1}, {0, 1, 2, 3}])
def test_each_message_without_a_stamp_gets_the_time_of_its_logging(tmp_path, unstamped):
    entries = [
        (FRONT, ros.image(picture(i), "rgb8", SIZE, 0), stamp(i))
        if i in unstamped
        else (FRONT, ros.image(picture(i), "rgb8", SIZE, stamp(i)), stamp(i) + 1000)
        for i in range(4)
    ]
    indices, problems = played(ros.write_bag(tmp_path / "drive", entries, "mcap"))
    assert indices == [0, 1, 2, 3] and "no stamps" in problems


def test_bad_messages_are_left_out_and_named(tmp_path):
    entries = list(drive(range(4)))
    entries[3] = FRONT, (ros.IMAGE, ros.cdr(entries[3][1])[:-9]), entries[3][2]
    indices, problems = played(ros.write_bag(tmp_path / "drive", entries, "mcap"))
    assert indices == [0, 2, 3] and f"frame 1 on {FRONT} is left out" in problems


def test_cameras_are_paired_by_their_stamps_however_late_one_was_logged(tmp_path):
    jpegs = [ros.encoded(picture(100 + index), "jpeg") for index in range(12)]
    late = [(REAR, ros.compressed(jpeg, "jpeg", stamp(index)), stamp(index + 5)) for index, jpeg in enumerate(jpegs)]
    bag = ros.write_bag(tmp_path / "drive", sorted([*drive(range(12)), *late], key=lambda entry: entry[2]), "mcap")
    cameras = [f"{name}: {{size: [64, 48], format: rgb, ros: {topic}}}" for name, topic in (("a", FRONT), ("b", REAR))]
    rig = camwarp.Rig.from_text(
        f"cameras: {{{', '.join(cameras)}}}\noutputs: {{x: {{camera: a, {COPY}}}, y: {{camera: b, {COPY}}}}}\n"
        "sets: {both: {outputs: [x, y]}}"
    )
    pairs = list(camwarp.read(bag, rig).sets())
    assert len(pairs) == 12
    for index, pair in enumerate(pairs):
        assert np.array_equal(pair["x"].data, picture(index))
        assert np.array_equal(pair["y"].data, Pillow.open(io.BytesIO(jpegs[index])))


@pytest.mark.parametrize(
    ("storage", "model", "d"),
    [("ros1", "plumb_bob", (-0.2, 0.05, 0.001, -0.002, 0)), ("mcap", "equidistant", (0.05, -0.01, 0.002, 0))],
)
def test_the_starting_rig_rectifies_as_opencv_does(tmp_path, python, storage, model, d):
    smooth = cv2.resize(picture(0)[:6, :8], SIZE, interpolation=cv2.INTER_CUBIC)
    info = ros.camera_info(SIZE, d=d, model=model, r=cv2.Rodrigues(np.array([0.02, -0.03, 0.01]))[0])
    entries = [(FRONT, ros.image(smooth, "rgb8", SIZE), 1), ("/front/camera_info", info, 2)]
    entries += [("/tf_static", ros.transforms(link), 3) for link in ros.mount(12, (1.5, 0.25, 1.25))]
    bag = ros.write_bag(tmp_path / "drive", entries, storage)
    python("-m", "camwarp.bags", "rig", bag, "--out", rig := tmp_path / "rig.yaml")
    assert "pose: {rpy_deg: [0, 12, 0], position_m: [1.5, 0.25, 1.25]}" in rig.read_text()
    assert "not replaced" in python("-m", "camwarp.bags", "rig", bag, "--out", rig, status=2).stderr
    python("-m", "camwarp.bags", "warp", bag, "--config", rig, "--out", tmp_path / "out")

    make_maps = (cv2.fisheye if model == "equidistant" else cv2).initUndistortRectifyMap
    maps = make_maps(info.k.reshape(3, 3), info.d, info.r.reshape(3, 3), info.p.reshape(3, 4), SIZE, cv2.CV_32FC1)
    error = np.load(tmp_path / "out/front_image.npy")[0].astype(int) - cv2.remap(smooth, *maps, cv2.INTER_LINEAR)
    assert np.abs(error[8:-8, 8:-8]).max() <= 2


@pytest.mark.parametrize("name", ["raw.bag", "ros2_sqlite3", "compressed.bag"])
def test_real_bags_give_their_pictures(data, name):
    with pytest.warns(UserWarning) as said:
        tensors = list(camwarp.read(data / "bags/spot" / name))
    assert any("16UC1" in str(warning.message) for warning in said)
    expected = []
    with AnyReader([data / "bags/spot" / name], default_typestore=ros.HUMBLE) as reader:
        for connection, _, raw in reader.messages():
            message = reader.deserialize(raw, connection.msgtype)
            if connection.msgtype == ros.IMAGE and message.encoding != "16UC1":
                expected.append((ros.stamp_of(message), message.data.tobytes()))
            elif connection.msgtype == ros.COMPRESSED and "16UC1" not in message.format:
                expected.append((ros.stamp_of(message), Pillow.open(io.BytesIO(message.data)).tobytes()))
    assert len(expected) >= 3
    assert sorted((tensor.capture_ns, tensor.data.tobytes()) for tensor in tensors) == sorted(expected)


@pytest.mark.parametrize("name", ["db3", "db3_zstd", "mcap", "mcap_zstd"])
def test_real_containers_without_pictures_say_so(data, name):
    with pytest.raises(camwarp.InputError, match="no Image or CompressedImage"):
        bags.starting_rig(data / "bags/containers" / name)


def test_what_cannot_be_read_is_explained(tmp_path, python):
    bag = ros.write_bag(tmp_path / "drive", drive(range(2)), "mcap")
    with pytest.raises(camwarp.InputError, match=f"has the topic /cam, .* are on {FRONT}"):
        camwarp.read(bag, camwarp.Rig.from_text(RIG.text.replace(FRONT, "/cam")))
    with pytest.raises(camwarp.InputError, match="64x48"):
        list(camwarp.read(bag, camwarp.Rig.from_text(RIG.text.replace("[64, 48]", "[32, 24]"))))
    assert "python -m camwarp.bags" in run_camwarp("warp", bag, "--out", tmp_path / "out", status=2).stderr
    assert "there is no bag" in python("-m", "camwarp.bags", "rig", tmp_path / "gone", status=2).stderr
    without = f"import sys; sys.modules['rosbags'] = None; import camwarp; camwarp.read({str(bag)!r})"
    assert "camwarp[ros]" in python("-c", without, status=1).stderr


@pytest.mark.parametrize("storage", ["ros1", "sqlite3", "mcap"])
def test_memory_does_not_grow_with_the_bag(tmp_path, python, storage):
    frame = np.zeros((480, 640 * 3), np.uint8)
    entries = ((FRONT, ros.image(frame, "rgb8", (640, 480), stamp(index)), stamp(index)) for index in range(100))
    script = """if True:
        import sys, camwarp
        for tensor in camwarp.read(sys.argv[1]):
            print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])"""
    peaks_kb = python("-c", script, ros.write_bag(tmp_path / "drive", entries, storage)).stdout.split()
    assert len(peaks_kb) == 100 and int(peaks_kb[-1]) - int(peaks_kb[20]) < 10_000
