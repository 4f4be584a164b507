"""listen, calibrate, status, serve and the C++ examples round a real daemon, with pyzmq as the independent peer."""

import contextlib
import json
import math
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import zmq

from tests.conftest import BIN, camwarp, wait_until
from tests.msgs.schema import wire

RIG = """
cameras:
  road: {size: [64, 32], lens: {model: pinhole, focal: 40}, max_age_ms: 5000}
outputs:
  copy: {camera: road, size: [64, 32], view: {type: resize}, layout: y}
  img: {camera: road, size: [32, 16], view: {type: pinhole, focal: 30}, dtype: float32, history: [-2, 0]}
sets:
  both: {outputs: [copy, img]}
"""


def example_luma(frame_id):
    """What publish_frames draws."""
    return np.tile((np.arange(32)[:, None] + 4 * frame_id) % 256, 64).astype(np.uint8)


def status():
    done = subprocess.run([BIN / "camwarp", "status", "--json"], capture_output=True, text=True)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["healthy"] else 1)
    return report


def status_where(condition):
    return wait_until(lambda: report if condition(report := status()) else None, "a status")


def saved(folder, output):
    lines = (folder / f"{output}.jsonl").read_text().splitlines()
    return np.load(folder / f"{output}.npy"), [json.loads(line) for line in lines]


@pytest.fixture(autouse=True)
def on_a_bus(bus, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMWARP_BUS", str(bus))
    monkeypatch.chdir(tmp_path)
    Path("rig.yaml").write_text(RIG)


@pytest.fixture
def start_daemon(spawn):
    def start():
        process = spawn("camwarpd", "--config", "rig.yaml", "--backend", "cpu")
        wait_until(lambda: "ready on" in process.output(), "the daemon")
        return process

    return start


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def camera(spawn):
    return spawn("publish_frames", "road", 64, 32)


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(linger=0)


@pytest.fixture
def serve(spawn):
    def start(*flags):
        process = spawn("camwarp", "serve", "--tcp", "127.0.0.1:0", *flags)
        process.address = wait_until(lambda: re.search(r"serving on (\S+)", process.output()), "the server")[1]
        return process

    return start


def assert_is_a_copy(message_bytes):
    with wire.Message.from_bytes(message_bytes) as message:
        assert (message.tensor.output, list(message.tensor.shape)) == ("copy", [32, 64])
        assert message.data == example_luma(message.tensor.sources[0].frameId).tobytes()


def test_the_three_examples_in_the_worst_order(spawn, start_daemon):
    sent = subprocess.check_output([BIN / "publish_calibration", "road", "0", "0.05", "0"], text=True)
    consumer = spawn("read_tensors", "copy", 3)
    spawn("publish_frames", "road", 64, 32)
    start_daemon()
    assert consumer.wait(30) == 0
    tensors = re.findall(r"2048 bytes, sum (\d+), road frame (\d+)", consumer.output())
    assert len(tensors) == 3
    assert all(int(total) == example_luma(int(frame_id)).sum() for total, frame_id in tensors)
    calibration = status()["cameras"][0]["calibration"]
    assert calibration["id"] == int(sent.split()[-1])
    assert calibration["rpy_deg"] == pytest.approx([0, math.degrees(0.05), 0])


def test_a_lossless_replay_is_saved_whole_and_equals_warp(spawn, daemon):
    np.random.default_rng(1).integers(0, 256, (300, 48, 64), np.uint8).tofile("road.nv12")
    listener = spawn("camwarp", "listen", "--output", "copy", "img", "--out", "live")
    wait_until(lambda: "waiting for" in listener.output())
    camwarp("replay", "--config", "rig.yaml", "--input", "road=road.nv12", "--lossless", "--rate", 2000)
    assert listener.wait(30) == 0
    assert "300 tensors" in listener.output() and "0 dropped" in listener.output()
    camwarp("warp", "--config", "rig.yaml", "--input", "road=road.nv12", "--out", "offline", "--backend", "reference")
    for name in ("copy.npy", "img.npy"):
        assert Path("live", name).read_bytes() == Path("offline", name).read_bytes()


def test_listen_outlives_a_daemon_and_keeps_what_it_has_at_ctrl_c(spawn, start_daemon, camera):
    first = start_daemon()
    listener = spawn("camwarp", "listen", "--output", "copy", "--out", "out")
    wait_until(lambda: "so far" in listener.output())
    first.kill()
    wait_until(lambda: "the daemon has gone" in listener.output())
    start_daemon()
    wait_until(lambda: "so far" in listener.output().rpartition("the daemon has gone")[2])
    listener.send_signal(signal.SIGINT)
    assert listener.wait(30) == 0
    tensors, lines = saved(Path("out"), "copy")
    assert np.array_equal(tensors, [example_luma(line["sources"][0]["frame_id"]) for line in lines])


def test_mistakes_are_named(daemon):
    for command, cause in [
        ("listen --output imgg", 'no output "imgg". It has: copy, img'),
        ("listen --output img --frames 0", "1 or more"),
        ("listen --output img --key a.key", "requires --tcp"),
        ("listen --output ../img", "cannot be the name"),
        ("calibrate --camera rear --rpy-deg 0,0,0", 'no camera "rear". It has: road'),
        ("calibrate --camera road --rpy-deg 0,1", "three numbers"),
        ("calibrate --camera road --rpy-deg 0,nan,0", "finite"),
        ("calibrate --camera road", "either --rpy-deg or --openpilot-rpy"),
        ("serve --output img img --tcp 127.0.0.1:0 --no-keys", "named twice"),
        ("serve --output img --tcp 127.0.0.1:0", "every user of this computer"),
        ("calibrate --camera road --reset --rpy-deg 0,1,0", "takes no pose"),
        ("calibrate --camera road --openpilot-rpy 0,3,0", "no picture"),
        ("serve --output img --tcp 127.0.0.1", "HOST:PORT"),
        ("status --bus rig.yaml", "not a directory"),
    ]:
        assert cause in camwarp(*command.split(), status=2).stderr, command
    assert "no tensor came for 0.2 s" in camwarp("listen", "--output", "img", "--timeout", 0.2, status=1).stderr


def test_calibrate_changes_the_tensors_which_then_name_it(daemon, camera):
    sent = camwarp("calibrate", "--camera", "road", "--rpy-deg", "-1,5,2", "--position-m", "0,0,1.5").stdout
    calibration_id = int(sent.split()[-1])
    calibration = status_where(lambda r: r["cameras"][0]["calibration"]["id"] == calibration_id)["cameras"][0]
    assert calibration["calibration"]["rpy_deg"] == pytest.approx([-1, 5, 2])
    assert calibration["calibration"]["position_m"] == [0, 0, 1.5]

    camwarp("listen", "--output", "img", "--frames", 1, "--out", "live")
    tensors, lines = saved(Path("live"), "img")
    source = lines[0]["sources"][-1]
    assert source["calibration_id"] == calibration_id
    Path("posed.yaml").write_text(RIG.replace("max_age_ms: 5000", "pose: {rpy_deg: [-1, 5, 2]}"))
    Path("frame.nv12").write_bytes(example_luma(source["frame_id"]).tobytes() + b"\x80" * 1024)
    for rig, same in [("posed.yaml", True), ("rig.yaml", False)]:
        camwarp("warp", "--config", rig, "--input", "road=frame.nv12", "--out", "offline", "--backend", "cpu")
        assert np.array_equal(np.load("offline/img.npy")[0, 6:], tensors[0, 6:]) == same


def test_status_through_a_daemons_life(spawn, start_daemon):
    assert status()["daemon"] == "absent"
    watcher = spawn("camwarp", "status", "--watch", "--json")
    daemon = start_daemon()
    waiting = camwarp("status", status=1).stdout
    assert "UNHEALTHY" in waiting and 'problem with camera road: nobody publishes "road"' in waiting

    spawn("publish_frames", "road", 64, 32)
    report = status_where(lambda report: report["healthy"])
    (road,) = report["cameras"]
    assert (report["pid"], road["state"], road["size"]) == (daemon.pid, "running", [64, 32])
    assert road["rate_hz"] > 0 and road["age_ms"] >= 0 and road["drops"]["torn"] == 0
    for output in report["outputs"]:
        assert 0 < output["latency_ms"]["p50"] <= output["latency_ms"]["p99"] <= output["latency_ms"]["max"]

    daemon.send_signal(signal.SIGSTOP)
    status_where(lambda report: report["daemon"] == "silent")
    wait_until(lambda: '"daemon":"silent"' in watcher.output())
    daemon.kill()
    status_where(lambda report: report["daemon"] == "absent")
    watcher.terminate()
    assert watcher.wait(30) == 1
    assert {json.loads(line)["daemon"] for line in watcher.output().splitlines()} >= {"running", "silent"}


def test_zeromq_and_the_schema_are_enough_for_both_ends(bus, daemon, context):
    frames, tensors = context.socket(zmq.PUB), context.socket(zmq.SUB)
    frames.bind(f"ipc://{bus}/frame.road.sock")
    tensors.subscribe(b"")
    tensors.connect(f"ipc://{bus}/tensor.copy.inline")
    for number in range(1, 1000):
        frame = {"frameId": number, "captureNs": number, "layout": {"width": 64, "height": 32}}
        data = example_luma(number).tobytes() + bytes(1024)
        frames.send(wire.Message.new_message(frame=frame, streamId=7, sequence=number, data=data).to_bytes())
        if tensors.poll(30):
            break
    assert_is_a_copy(tensors.recv(zmq.NOBLOCK))


def test_the_daemon_has_only_unix_sockets(daemon, camera):
    status_where(lambda report: report["healthy"])
    sockets = []
    for fd in Path(f"/proc/{daemon.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets += re.findall(r"socket:\[(\d+)\]", str(fd.readlink()))
    tables = "".join(path.read_text() for path in Path("/proc/net").glob("[tu][cd]p*"))
    assert sockets and not set(sockets) & {line.split()[9] for line in tables.splitlines()}


def test_serving_off_loopback_without_keys_is_refused():
    # An address kept for documentation: no machine has it, so not even a broken check could listen there.
    refused = camwarp("serve", "--output", "img", "--tcp", "192.0.2.1:7450", status=2)
    assert "needs a secret key (--key) and a list of allowed clients (--allow)" in refused.stderr


def test_tensors_over_tcp_reach_allowed_keys_only(daemon, camera, serve, spawn, context):
    for name in ("car", "laptop", "stranger"):
        camwarp("keygen", name)
    public_key, secret_key = zmq.curve_keypair()
    allowed = (
        f"\ufeff# Who may read\n\n{Path('laptop.pub').read_text()}camwarp-public-key {public_key.decode()} pyzmq\n"
    )
    Path("allowed.pub").write_text(allowed, newline="\r\n")
    server = serve("--output", "copy", "nothing", "--key", "car.key", "--allow", "allowed.pub")
    listen = ["listen", "--output", "copy", "--tcp", server.address]

    for keys, cause in [
        ("--server-key car.pub --key stranger.key", "does not allow this client's key"),
        ("--server-key stranger.pub --key laptop.key", "the handshake failed"),
        ("", "the handshake failed"),
    ]:
        refused = spawn("camwarp", *listen, *keys.split())
        wait_until(lambda r=refused, c=cause: c in r.output(), cause)
        refused.terminate()
        refused.wait(30)
        assert "copy: 0 tensors" in refused.output()

    camwarp(*listen, "--server-key", "car.pub", "--key", "laptop.key", "--frames", 3, "--out", "out")
    tensors, lines = saved(Path("out"), "copy")
    assert len(lines) == 3
    assert np.array_equal(tensors, [example_luma(line["sources"][0]["frame_id"]) for line in lines])

    client = context.socket(zmq.SUB)
    client.curve_serverkey = Path("car.pub").read_bytes().split()[1]
    client.curve_publickey, client.curve_secretkey = public_key, secret_key
    client.subscribe(b"copy:")
    client.connect(f"tcp://{server.address}")
    assert client.poll(30_000)
    assert_is_a_copy(client.recv_multipart()[1])
    wait_until(lambda: 'the daemon has no output "nothing"' in server.output())


def test_a_backlog_on_the_network_is_dropped_as_stale(spawn, context):
    server = context.socket(zmq.XPUB)
    port = server.bind_to_random_port("tcp://127.0.0.1")
    listener = spawn("camwarp", "listen", "--output", "img", "--tcp", f"127.0.0.1:{port}", "--frames", 2)
    assert server.poll(30_000)
    another_clock = lambda: time.monotonic_ns() + 10**15  # noqa: E731

    def send(sequence, late_s=0):
        tensor = {"output": "img", "shape": [8]}
        fields = {"streamId": 1, "sequence": sequence, "publishNs": another_clock() - late_s * 10**9, "data": bytes(8)}
        server.send_multipart([b"img:", wire.Message.new_message(tensor=tensor, **fields).to_bytes()])

    send(1)
    wait_until(lambda: "img: 8 uint8" in listener.output())
    send(2, late_s=60)
    wait_until(lambda: "tensors have stopped" in listener.output() or listener.poll() is not None)
    assert listener.poll() is None
    send(3)
    assert listener.wait(30) == 0
    assert "1 dropped" in listener.output()
