"""camwarp-ros, with Fast DDS as the other node and rosbags as the judge of its messages."""

import io
import itertools
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image as Pillow
from rosbags.typesys import Stores, get_typestore

import camwarp
from tests.conftest import wait_until
from tests.selfdrive.bridges import ros_messages as ros
from tests.selfdrive.bridges.harness import HEIGHT, SIZE, WIDTH, from_file, next_where, noise, rig_text, subscriber
from tests.selfdrive.daemon.harness import end, stop

TOPIC, INFO_TOPIC = "/front/image_raw", "/front/camera_info"
KEYS = f"ros: {{topic: {TOPIC}}}"
LENS = "lens: {model: radtan, focal: [50, 51], center: [34, 23], coefficients: [-0.2, 0.05, 0.001, -0.002, 0]}"
ENCODINGS = {
    **{"rgb8": "rgb", "bgr8": "bgr", "rgba8": "rgba", "bgra8": "bgra", "mono8": "mono", "nv12": "nv12", "nv21": "nv21"},
    **{"yuv422": "uyvy", "uyvy": "uyvy", "yuv422_yuy2": "yuyv", "yuyv": "yuyv"},
}
RGB = noise("rgb", 1)[0].reshape(HEIGHT, WIDTH, 3)
STAMPS = itertools.count(ros.START_NS, ros.PERIOD_NS)


class Car:
    """A daemon, the bridge, and a camera driver."""

    def __init__(self, world, network, rig, *flags, kind=ros.IMAGE, qos="reliable", domain=0, **variables):
        self.world, self.network, self.flags, self.variables = world, network, flags, variables
        self.daemon, self.tensors = world.daemon(rig), subscriber(world.bus)
        self.start_bridge()
        self.start_driver(kind, qos, domain)

    def start_bridge(self):
        flags = ["--config", self.world.rig, "--bus", self.world.bus, *self.flags]
        self.bridge = self.network.start("camwarp-ros", *flags, **self.variables)

    def start_driver(self, kind=ros.IMAGE, qos="reliable", domain=0):
        self.peer = self.network.peer(domain)
        self.peer.advertise(TOPIC, kind, qos)

    def tensor_of(self, message, serialize=ros.cdr):
        """Sends it, with new stamps, until a tensor has one of them."""
        stamps = []

        def send():
            stamps.append(next(STAMPS))
            message.header = ros.header(stamps[-1], message.header.frame_id)
            self.peer.send(TOPIC, serialize(message))

        return next_where(self.tensors, lambda tensor: tensor.capture_ns in stamps, send)

    def watch_health(self):
        """Returns a function that waits until one part's latest diagnostic meets a condition."""
        arrays = self.peer.subscribe("/diagnostics", ros.DIAGNOSTICS)

        def health(name, condition, meanwhile=lambda: None):
            def look():
                meanwhile()
                for status in [status for array in arrays()[-1:] for status in array.status]:
                    status.values = {pair.key: pair.value for pair in status.values}
                    if status.name == f"camwarp: {name}" and condition(status):
                        return status

            return wait_until(look, f"the health of {name}")

        return health


@pytest.mark.parametrize("qos", ["reliable", "best_effort"])
def test_every_encoding_gives_the_tensors_of_its_file(world, network, tmp_path, qos):
    car = Car(world, network, rig_text(KEYS), qos=qos)
    for index, (encoding, pixel_format) in enumerate(ENCODINGS.items()):
        frames = noise(pixel_format, 1, seed=index)
        message = ros.image(frames[0], encoding, SIZE, padding=index % 3 * 6)
        tensor = car.tensor_of(message, lambda message, index=index: ros.cdr(message, little_endian=index % 2 == 0))
        assert np.array_equal(tensor.data, from_file(tmp_path, frames, pixel_format)[0]), encoding
    stop(car.bridge)


def test_a_picture_of_many_packets_comes_whole(world, network, tmp_path):
    size = 322, 240
    frames = noise("uyvy", 1, size)
    tensor = Car(world, network, rig_text(KEYS, size)).tensor_of(ros.image(frames[0], "yuv422", size))
    assert np.array_equal(tensor.data, from_file(tmp_path, frames, "uyvy", size)[0])


def test_compressed_pictures_are_pillows_whatever_the_topic_is_called(world, network, tmp_path):
    car = Car(world, network, rig_text(f"{KEYS}, format: rgb"), kind=ros.COMPRESSED)
    for kind in "jpeg", "png":
        data = ros.encoded(RGB, kind)
        expected = from_file(tmp_path, np.asarray(Pillow.open(io.BytesIO(data))), "rgb")[0]
        assert np.array_equal(car.tensor_of(ros.compressed(data, kind)).data, expected)


def test_bad_messages_are_dropped_and_counted(world, network):
    car = Car(world, network, rig_text(f"{KEYS}, {LENS}"))
    health, good = car.watch_health(), ros.image(RGB, "rgb8", SIZE)
    car.tensor_of(good)
    huge, short = ros.image(RGB, "rgb8", (2**31, 2**31)), ros.image(RGB[:-1], "rgb8", SIZE)
    bayer, small = ros.image(RGB[..., 0], "bayer_rggb8", SIZE), ros.image(RGB[:24], "rgb8", (WIDTH, 24))
    bad = [ros.cdr(good)[:100], b"\0\1\0\0" + b"\xff" * 60, huge, short, small, bayer]
    for message in bad:
        car.peer.send(TOPIC, message)
        car.tensor_of(good)
    health(f"topic {TOPIC}", lambda status: int(status.values["dropped"]) + int(status.values["skipped"]) >= len(bad))
    health(f"topic {TOPIC}", lambda status: "debayer" in status.message, lambda: car.peer.send(TOPIC, bayer))
    assert "debayer" in car.bridge.output()
    health(f"topic {TOPIC}", lambda status: status.level == 0, lambda: car.tensor_of(good))


def test_health_and_a_lens_that_disagrees_are_on_diagnostics(world, network):
    car = Car(world, network, rig_text(f"{KEYS}, {LENS}"))
    health = car.watch_health()
    car.peer.advertise(INFO_TOPIC, ros.INFO, "latched")
    car.peer.send(INFO_TOPIC, ros.camera_info(SIZE, focal=55))

    def film():
        car.tensor_of(ros.image(noise("rgb", 1, seed=next(STAMPS))[0], "rgb8", SIZE))

    assert health(f"topic {TOPIC}", lambda status: "disagrees" in status.message, film).level == 1
    assert "focal [55, 56]" in car.bridge.output()
    health("camera front", lambda status: status.level == 0 and int(status.values["frames"]) > 0, film)
    world.reload(car.daemon, rig_text(f"{KEYS}, {LENS.replace('50, 51', '55, 56')}"))
    health(f"topic {TOPIC}", lambda status: status.level == 0, film)
    end(car.daemon)
    health("daemon", lambda status: status.level == 3)


def test_named_outputs_come_back_with_their_camera_info(world, network):
    outputs = """
  rect: {camera: front, size: [66, 48], view: {type: pinhole, frame: camera, focal: 45}, layout: bgr_hwc}
  level-1: {camera: front, size: [32, 24], view: {type: pinhole, focal: 30}, layout: rgb_chw, dtype: float32}
  secret: {camera: front, size: [8, 8], view: {type: resize}}
"""
    rig = rig_text(
        f"{KEYS}, {LENS}, format: rgb, pose: {{rpy_deg: [0, 10, 0], position_m: [1, 0, 2]}}", outputs=outputs
    )
    car = Car(world, network, rig, "--output", "img", "rect", "level-1")
    names = {"img": "best_effort", "rect": "reliable", "level_1": "reliable"}
    images = {name: car.peer.subscribe(f"/camwarp/{name}/image", ros.IMAGE, qos) for name, qos in names.items()}
    infos = {name: car.peer.subscribe(f"/camwarp/{name}/camera_info", ros.INFO) for name in names}
    links = car.peer.subscribe("/tf_static", ros.TRANSFORMS, "latched")
    smooth = cv2.resize(RGB[:6, :8], SIZE, interpolation=cv2.INTER_CUBIC)
    stamps = set()

    def all_came():
        stamps.add(car.tensor_of(ros.image(smooth, "rgb8", SIZE)).capture_ns)
        stamped = [{ros.stamp_of(each) for each in topic()} for topic in [*images.values(), *infos.values()]]
        return links() and set.intersection(stamps, *stamped)

    wait_until(all_came, "one stamp on every topic")
    image, info = ({name: topics[name]()[-1] for name in names} for topics in (images, infos))
    made = camwarp.Pipeline(world.rig).process({"front": smooth})
    assert (image["img"].encoding, image["img"].width, image["img"].step) == ("rgb8", 40, 120)
    assert np.array_equal(image["img"].data, made["img"].ravel())
    assert np.array_equal(image["level_1"].data, made["level-1"].transpose(1, 2, 0).ravel())

    # A resize keeps the distortion, as image_proc's does, and a rectified picture is OpenCV's.
    raw = ros.camera_info(SIZE)
    assert np.allclose(
        info["img"].k[[0, 2, 4, 5]], [50 * 40 / 66, 34.5 * 40 / 66 - 0.5, 51 * 30 / 48, 23.5 * 30 / 48 - 0.5]
    )
    assert np.array_equal(info["img"].d, raw.d) and not info["rect"].d.any()
    rectified = cv2.undistort(smooth[..., ::-1], raw.k.reshape(3, 3), raw.d, None, info["rect"].p.reshape(3, 4)[:, :3])
    assert image["rect"].encoding == "bgr8"
    assert np.abs(image["rect"].data.reshape(HEIGHT, WIDTH, 3).astype(int) - rectified)[6:-6, 6:-6].max() <= 2

    # The level view looks 10 degrees above its camera: a turn about the optical x axis.
    assert [image[name].header.frame_id for name in names] == ["front_optical"] * 2 + ["camwarp_level_1_optical"]
    (link,) = links()[-1].transforms
    turn, shift = link.transform.rotation, link.transform.translation
    assert (link.header.frame_id, link.child_frame_id) == ("front_optical", "camwarp_level_1_optical")
    assert np.allclose([turn.x, turn.y, turn.z, shift.x, shift.y, shift.z], [np.sin(np.radians(5)), 0, 0, 0, 0, 0])
    assert "secret" not in car.peer.process.output()


@pytest.mark.parametrize(("release", "id_bytes"), [(Stores.ROS2_HUMBLE, 24), (Stores.ROS2_JAZZY, 16)])
def test_the_node_is_in_the_graph_in_its_peers_dialect(world, network, release, id_bytes):
    store = get_typestore(release)
    car = Car(world, network, rig_text(KEYS), "--node", "warper", "--output", "img")
    entries = car.peer.subscribe("ros_discovery_info", ros.GRAPH, "latched", store)
    gid = store.types["rmw_dds_common/msg/Gid"](np.array([1] * 16 + [0] * (id_bytes - 16), np.uint8))
    driver = store.types["rmw_dds_common/msg/NodeEntitiesInfo"]("/", "driver", [], [gid])
    car.peer.advertise("ros_discovery_info", ros.GRAPH, "latched")
    car.peer.send("ros_discovery_info", bytes(store.serialize_cdr(store.types[ros.GRAPH](gid, [driver]), ros.GRAPH)))

    def listed():
        nodes = [node for entry in entries() for node in entry.node_entities_info_seq]
        return [
            (node.node_namespace, node.node_name, len(node.reader_gid_seq), len(node.writer_gid_seq)) for node in nodes
        ]

    wait_until(lambda: ("/", "warper", 2, 4) in listed(), "the node")
    jazzy = get_typestore(Stores.ROS2_JAZZY)
    topics = {"warper/img/image": ros.IMAGE, "warper/img/camera_info": ros.INFO, "diagnostics": ros.DIAGNOSTICS}
    for topic, kind in (topics | {"tf_static": ros.TRANSFORMS}).items():
        line = f"writer rt/{topic} typehash={jazzy.hash_rihs01(kind)};"
        wait_until(lambda line=line: line in car.peer.process.output(), line)


def udp_ports_of(process):
    sockets = {link.readlink().name for link in Path(f"/proc/{process.pid}/fd").iterdir()}
    rows = [line.split() for line in Path(f"/proc/{process.pid}/net/udp").read_text().splitlines()[1:]]
    return {int(row[1].partition(":")[2], 16) for row in rows if f"socket:[{row[9]}]" in sockets}


@pytest.mark.parametrize(
    ("variables", "multicasts"),
    [({}, True), ({"ROS_LOCALHOST_ONLY": "1"}, True), ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, False)],
)
def test_the_domain_and_the_localhost_settings_hold(world, network, variables, multicasts):
    car = Car(world, network, rig_text(KEYS), domain=7, ROS_DOMAIN_ID="7", **variables)
    car.tensor_of(ros.image(RGB, "rgb8", SIZE))
    assert (7400 + 250 * 7 in udp_ports_of(car.bridge)) == multicasts


def test_any_of_the_three_may_be_killed(world, network):
    car, message = Car(world, network, rig_text(KEYS)), ros.image(RGB, "rgb8", SIZE)
    first = car.tensor_of(message)
    for victim, restart in (
        (car.bridge, car.start_bridge),
        (car.peer.process, car.start_driver),
        (car.daemon, world.daemon),
    ):
        end(victim)
        restart()
        assert np.array_equal(car.tensor_of(message).data, first.data)


def test_a_rig_is_written_from_what_is_heard(network, tmp_path):
    peers = [network.peer(), network.peer()]
    for peer, link in zip(peers, ros.mount(12, (1.5, 0.25, 1.25)), strict=True):
        peer.advertise("/tf_static", ros.TRANSFORMS, "latched")
        peer.send("/tf_static", ros.transforms(link))
    for topic, kind in (TOPIC, ros.IMAGE), (INFO_TOPIC, ros.INFO), ("/silent/image", ros.IMAGE):
        peers[0].advertise(topic, kind, "best_effort")
    survey = network.start("camwarp-ros", "--write-rig", tmp_path / "heard.yaml", "--listen", 4)

    def film():
        peers[0].send(TOPIC, ros.image(RGB, "bgr8", SIZE))
        peers[0].send(INFO_TOPIC, ros.camera_info(SIZE))
        return survey.poll() is not None

    wait_until(film)
    assert survey.returncode == 0 and "/silent/image: left out" in survey.output()
    text = (tmp_path / "heard.yaml").read_text()
    assert list(camwarp.Rig.from_text(text).cameras) == ["front"]
    assert f"ros: {{topic: {TOPIC}}}" in text and "format: bgr" in text and LENS in text
    assert "pose: {rpy_deg: [0, 12, 0], position_m: [1.5, 0.25, 1.25]}" in text


def test_small_socket_buffers_are_named(network, bus, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text(rig_text(f"{KEYS}, format: rgba", (12000, 10000)))
    bridge = network.start("camwarp-ros", "--config", rig, "--bus", bus)
    wait_until(lambda: re.search(r"468750 KiB.*sysctl net.core.rmem_max=\d+", bridge.output()))


def test_bad_set_ups_are_refused(network, bus, tmp_path):
    (rig := tmp_path / "rig.yaml").write_text(rig_text(KEYS))
    (plain := tmp_path / "plain.yaml").write_text(rig_text())
    for flags, variables, cause in [
        (["--config", plain], {}, "nothing to carry"),
        (["--config", rig, "--output", "imgs"], {}, "imgs"),
        (["--config", rig, "--node", "a/b"], {}, "no node's name"),
        (["--config", rig], {"ROS_DOMAIN_ID": "233"}, "from 0 to 232"),
        (["--config", rig], {"ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF"}, "to hear other nodes"),
        (["--config", rig], {"ROS_STATIC_PEERS": '"/>'}, "which is no host"),
        (["--write-rig", rig], {}, "is not replaced"),
        (["--write-rig", tmp_path / "new.yaml", "--listen", 0.1], {}, "there is no Image"),
    ]:
        bridge = network.start("camwarp-ros", "--bus", bus, *flags, **variables)
        assert bridge.wait(30) == 2 and cause in bridge.output()
    assert not (tmp_path / "new.yaml").exists()
