"""ROS messages and bags, made and read by rosbags: none of camwarp's code has a part in them."""

import io

import numpy as np
from PIL import Image as Pillow
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
INFO, TRANSFORMS = "sensor_msgs/msg/CameraInfo", "tf2_msgs/msg/TFMessage"
DIAGNOSTICS, GRAPH = "diagnostic_msgs/msg/DiagnosticArray", "rmw_dds_common/msg/ParticipantEntitiesInfo"
HUMBLE = get_typestore(Stores.ROS2_HUMBLE)
START_NS, PERIOD_NS = 1_700_000_000_123_456_789, 50_000_000
# The optical axes of a level camera that looks ahead, as ROS's camera drivers give them.
OPTICAL_XYZW = (-0.5, 0.5, -0.5, 0.5)


def make(kind, *fields):
    return HUMBLE.types[kind](*fields)


def header(stamp_ns, frame):
    return make("std_msgs/msg/Header", make("builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9)), frame)


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def image(rows, encoding, size, stamp_ns=START_NS, frame="front_optical", padding=0):
    """`rows` has a row of bytes for each row of each plane."""
    rows = np.pad(rows.reshape(len(rows), -1), [(0, 0), (0, padding)], constant_values=77)
    return make(IMAGE, header(stamp_ns, frame), size[1], size[0], encoding, 0, rows.shape[1], rows.ravel())


def encoded(rgb, kind):
    Pillow.fromarray(rgb).save(file := io.BytesIO(), kind)
    return file.getvalue()


def compressed(data, kind="jpeg", stamp_ns=START_NS, frame="front_optical"):
    return make(COMPRESSED, header(stamp_ns, frame), f"bgr8; {kind} compressed bgr8", np.frombuffer(data, np.uint8))


def camera_info(size, focal=50.0, d=(-0.2, 0.05, 0.001, -0.002, 0), model="plumb_bob", r=None, binning=0):
    (width, height), roi = size, make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    k = np.array([[focal, 0, width / 2 + 1], [0, focal + 1, height / 2 - 1], [0, 0, 1]])
    p = np.array([[focal - 5, 0, width / 2, 0], [0, focal - 5, height / 2, 0], [0, 0, 1, 0]])
    matrices = np.array(d, float), k.ravel(), np.ravel(np.eye(3) if r is None else r), p.ravel()
    return make(INFO, header(START_NS, "front_optical"), height, width, model, *matrices, binning, binning, roi)


def transforms(*links):
    """Each is (parent, child, translation, quaternion)."""

    def stamped(parent, child, translation, xyzw):
        place = make("geometry_msgs/msg/Vector3", *translation), make("geometry_msgs/msg/Quaternion", *xyzw)
        transform = make("geometry_msgs/msg/Transform", *place)
        return make("geometry_msgs/msg/TransformStamped", header(0, parent), child, transform)

    return make(TRANSFORMS, [stamped(*link) for link in links])


def mount(pitch_deg, position_m):
    """base_link to front_optical, in the two steps that a URDF has."""
    half = np.radians(pitch_deg) / 2
    link = "base_link", "front_link", position_m, (0, np.sin(half), 0, np.cos(half))
    return link, ("front_link", "front_optical", (0, 0, 0), OPTICAL_XYZW)


def cdr(message, little_endian=True):
    return bytes(HUMBLE.serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


def write_bag(path, entries, storage, compression=None):
    """`entries` are (topic, message or (type, bytes), logged_ns). Returns the bag's path."""
    if storage == "ros1":
        path, store = path.with_suffix(".bag"), get_typestore(Stores.ROS1_NOETIC)
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 30_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        store = HUMBLE
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, message, logged_ns in entries:
            kind, data = message if isinstance(message, tuple) else (message.__msgtype__, cdr(message))
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic], logged_ns, HUMBLE.cdr_to_ros1(data, kind) if storage == "ros1" else data)
    return path
