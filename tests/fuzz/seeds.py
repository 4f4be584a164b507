"""Valid inputs of every kind, for the fuzzers to start from."""

import bz2
import io
import re
import struct
from pathlib import Path

import capnp
from PIL import Image

from tests.selfdrive.bridges.fuzz_seeds import ros

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared/data"

CALIBRATION = {"camera": "road", "id": 7, "rpyRad": {"y": 0.02}, "positionM": {"z": 1.2}}
LAYOUT = {"width": 4, "height": 4, "planes": [{"stride": 4}, {"offset": 16, "stride": 4}]}
FRAME = {"frameId": 1, "layout": LAYOUT, "calibrations": [CALIBRATION]}
TENSOR = {
    "output": "img",
    "shape": [6, 2, 2],
    "layout": "yuv6",
    "sources": [{"camera": "road", "history": -4}],
    "missingCameras": ["wide"],
    "missingSources": [{"camera": "wide"}],
    "calibrations": [CALIBRATION],
}
RIG = {"file": {"name": "r", "content": b"a: 1"}, "calibrationFiles": [{"name": "c"}], "tensorStreams": ["img"]}

SMALL_RIG = """
cameras:
  a: {size: [64, 48], lens: %s, pose: {rpy_deg: [0, 20, 0], position_m: [0, 0, 1]}, chroma_siting: left}
  b: {size: [32, 48], source: s, region: [32, 0, 32, 48], lens: {model: pinhole, focal: 30}}
outputs:
  o: {%s, size: [8, 8], view: %s, interpolation: %s, border: reflect, history: [-1, 0]}
  p: {camera: b, size: [8, 8], view: {type: resize}, layout: rgb_chw, dtype: float16, normalize: {divisor: 255}}
sets:
  both: {outputs: [o, p], tolerance_ms: 5}
"""
LENSES = [
    "{model: pinhole, focal: [40, 41], center: [32, 24]}",
    "{model: radtan, focal: 40, distortion: [-0.3, 0.1, 0, 0]}",
    "{model: fisheye, focal: 20, distortion: [0.1, 0, 0, 0]}",
]
VIEWS = ["{type: pinhole, focal: 9}", "{type: resize}", "{type: equirect}", "{type: cylinder}", "{type: ground}"]

MATRIX = "[500, 0, 320, 0, 500, 240, 0, 0, 1]"
CALIBRATION_FILES = [
    "image_width: 640\nimage_height: 480\ndistortion_model: plumb_bob\n"
    f"camera_matrix: {{rows: 3, cols: 3, data: {MATRIX}}}\n"
    "distortion_coefficients: {rows: 1, cols: 5, data: [-0.1, 0, 0, 0, 0]}\n",
    f"width: 640\nheight: 480\ndistortion_model: equidistant\nd: [0.1, 0, 0, 0]\nk: {MATRIX}\nbinning_x: 2\n"
    "roi: {x_offset: 2, y_offset: 2, width: 100, height: 100}\n---\n",
    '<?xml version="1.0"?><opencv_storage><camera_matrix type_id="opencv-matrix"><rows>3</rows><cols>3</cols><dt>d</dt>'
    '<data>500 0 320 0 500 240 0 0 1</data></camera_matrix><dist_coeffs type_id="opencv-matrix"><rows>5</rows>'
    "<cols>1</cols><dt>d</dt><data>0.1 0 0 0 0</data></dist_coeffs></opencv_storage>",
    "cam0: {camera_model: ds, intrinsics: [-0.2, 0.6, 300, 300, 320, 240], distortion_model: none,"
    " distortion_coeffs: [], resolution: [640, 480]}\n",
    "calib_time: 09-Jan-2012\nS_00: 640 480\nK_00: 500 0 320 0 500 240 0 0 1\nD_00: -0.3 0.1 0 0 0\n",
    "P0: 500 0 320 0 0 500 240 0 0 0 1 0\n",
    '[{"token": "0", "sensor_token": "s", "translation": [1, 0, 1.5], "rotation": [0.5, -0.5, 0.5, -0.5],'
    ' "camera_intrinsic": [[500, 0, 320], [0, 500, 240], [0, 0, 1]]}]',
    'p f2 w100 h50 v360\ni w640 h480 f2 v190 r0 p0 y0 a0 b0.01 c0 d1 e1 g0 t0 S0,480,0,480 n"a.jpg"\n',
]


def schema(path):
    return capnp.load(str(ROOT / path), imports=[str(Path(capnp.__file__).parent.parent)])


def bus():
    wire = schema("msgs/bus.capnp")
    status = {"cameras": [{"name": "a", "drops": [{"reason": "torn"}]}], "outputs": [{"name": "o"}], "problems": ["p"]}
    bodies = {"frame": FRAME, "tensor": TENSOR, "calibration": CALIBRATION, "status": status, "rig": RIG}
    for kind, body in {**bodies, "endOfStream": None}.items():
        yield wire.Message.new_message(streamId=1, sequence=1, data=bytes(24), **{kind: body}).to_bytes()
    yield wire.Ring.new_message(version=1, id=1, slotCount=2, slotBytes=4096).to_bytes()


def rig():
    for number, view in enumerate(VIEWS * 3):
        cameras = "cameras: [a, b], blend: feather" if number % 4 == 0 else "camera: a"
        yield (SMALL_RIG % (LENSES[number % 3], cameras, view, "area" if number % 2 else "bilinear")).encode()
    yield from (path.read_bytes() for path in ROOT.glob("selfdrive/rigs/*.yaml"))
    for page in ROOT.glob("docs/*.md"):
        yield from re.findall(rb"```yaml\n(.*?)```", page.read_bytes(), re.DOTALL)


def calibration():
    yield from (text.encode() for text in CALIBRATION_FILES)
    yield from (path.read_bytes() for path in [*DATA.glob("calibration/*"), *DATA.glob("surround/front.yaml")])


def log():
    blob = {"storedBytes": 21, "streamId": 1, "sequence": 1}  # The length of fuzz_log's blobs.
    records = [{"rig": RIG}, {"calibration": CALIBRATION}, {"gap": {"stream": "img", "count": 2}}]
    records += [{"frame": FRAME, "source": "road", **blob}, {"tensor": TENSOR, **blob}]
    yield schema("msgs/log.capnp").LogChunk.new_message(records=records).to_bytes()
    yield b"CAMWLOG\n" + struct.pack("<II", 1, 0) + b"CWCK" + bytes(28)


def openpilot_log():
    wire = schema("selfdrive/sources/openpilot/events.capnp")
    raw = b""
    for tag, payload in [
        (wire.initDataTag, wire.InitData.new_message(deviceType=4, version="0.9.4")),
        (wire.liveCalibrationTag, wire.LiveCalibration.new_message(status=1, rpy=[0, 0.01, 0.02])),
        (wire.roadCameraStateTag, wire.CameraState.new_message(frameId=2, sensor=1)),
        (wire.roadEncodeIndexTag, wire.EncodeIndex.new_message(frameId=2, timestampSof=5)),
    ]:
        event = wire.Event.new_message(logMonoTime=9, tag=tag)
        event.payload = payload
        raw += event.to_bytes()
    yield raw
    yield bz2.compress(raw)
    # A zstd frame of one raw block.
    yield b"\x28\xb5\x2f\xfd\x00\x00" + (len(raw) << 3 | 1).to_bytes(3, "little") + raw


def exif():
    tags = Image.Exif()
    tags[0x112] = 6  # Orientation.
    for kind in ("JPEG", "PNG", "WEBP", "TIFF"):
        file = io.BytesIO()
        Image.new("RGB", (4, 2)).save(file, kind, exif=tags)
        yield file.getvalue()


def image_list():
    yield b"# time file\n1305031102.175304 rgb/a.png\n1305031102.211214 rgb/b.png\n"
    yield b"#timestamp [ns],filename\r\n1403636579763555584,a.png\r\n1403636579813555456,b.png\r\n"
    yield b"1403636579763555584.png\n1403636579813555456.png\n"
    yield b"a.jpg\n\nb c.jpg\n"


def preprocess():
    yield b'{"image_processor_type": "CLIPImageProcessor", "size": {"shortest_edge": 32}, "crop_size": 30}'
    yield b'{"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "crop_pct": 0.875, "resample": 3}'
    yield b'{"architecture": "a", "pretrained_cfg": {"input_size": [3, 8, 8], "interpolation": "bicubic"}}'
    yield b"author: Ultralytics\ntask: detect\nstride: 32\nimgsz: [64, 64]\n"


BY_TARGET = {
    seeds.__name__: seeds for seeds in (bus, rig, calibration, log, openpilot_log, exif, image_list, preprocess, ros)
}
