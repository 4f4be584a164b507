"""The packages in a fresh Debian root under a real systemd. The tests run in order, as a deployment would."""

import contextlib
import json
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import ROOT, camwarp, wait_until
from tests.package.debian_machine import DebianMachine
from tests.package.debian_root import DebianRoot, needs_root
from tests.virtual_machine import needs_x86_64
from tools.build.layout import VERSION
from tools.build.variants import CACHE

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800), needs_root]

RELEASED_COMMIT = "01e84db"
RIG = """
cameras:
  road: {size: [320, 240], lens: {model: pinhole, focal: 300}, max_age_ms: 5000}
outputs:
  img: {camera: road, size: [128, 64], view: {type: pinhole, focal: 200}, history: [-4, 0]}
"""
INPUT = "--input road=/srv/road.nv12"
LATER_PACKAGES = "g++ gstreamer1.0-tools pkgconf pocl-opencl-icd python3-minimal libpython3-stdlib"
# As docs/deployment.md has a camera's unit. It starts first, so the bus must be there without the daemon.
CAMERA_UNIT = f"""[Unit]
Before=camwarpd.service
[Service]
Type=exec
ExecStart=/usr/bin/camwarp replay --config /etc/camwarp/rig.yaml --loop --rate 5 {INPUT}
User=outsider
SupplementaryGroups=camwarp
ProtectSystem=strict
ReadWritePaths=/run/camwarp
"""


@pytest.fixture(scope="module")
def packages():
    subprocess.run(["scons", "-Q", "werror=1", "deb"], cwd=ROOT, check=True)
    return {path.name.partition("_")[0]: path for path in ROOT.glob(f"dist/*_{VERSION}_*.deb")}


@pytest.fixture(scope="module")
def released_package():
    """Built once from the history, as that release's own docs say."""
    package = CACHE / f"camwarp-{RELEASED_COMMIT}.deb"
    if not package.exists():
        subprocess.run(["git", "clone", "-q", ROOT, folder := CACHE / "released"], check=True)
        subprocess.run(
            f"git checkout -q {RELEASED_COMMIT} && tools/setup build && scons -Q deb",
            shell=True,
            cwd=folder,
            check=True,
        )
        shutil.move(*folder.glob("dist/*.deb"), package)
        shutil.rmtree(folder)
    return package


@contextlib.contextmanager
def booted(folder, packages, later=""):
    """With `packages` in /srv, and all that they and `later` need downloaded."""
    with DebianRoot(folder) as root:
        for package in packages:
            shutil.copy(package, root.folder / "srv")
        np.random.default_rng(1).integers(0, 256, (40, 360, 320), np.uint8).tofile(root.folder / "srv/road.nv12")
        root.chroot(
            f"""apt-get -qq update; apt-get -qq install -y systemd dbus
            apt-get -qq install -y --download-only /srv/*_{VERSION}_*.deb {later}"""
        )
        root.boot()
        yield root


@pytest.fixture(scope="module")
def root(tmp_path_factory, packages):
    with booted(
        tmp_path_factory.mktemp("package") / "camwarp-test", packages.values(), f"kmod {LATER_PACKAGES}"
    ) as root:
        root.run("apt-get install -y /srv/*.deb; useradd -m -G camwarp member; useradd -m outsider")
        yield root


@pytest.fixture
def service(root):
    """Running on RIG with no drop-in, and with a camera of another user."""
    root.run("rm -rf /etc/systemd/system/camwarpd.service.d; systemctl daemon-reload")
    restart(root, RIG)
    root.run("systemd-run --unit camera --uid member camwarp replay --config /etc/camwarp/rig.yaml --loop " + INPUT)
    yield root
    print(root.run("systemctl stop camera; journalctl -u camwarpd -n 30 -o cat", status=None))


@pytest.fixture
def machine(root, tmp_path):
    """Booted, with the service and a camera enabled."""
    root.run("apt-get install -y kmod")
    (root.folder / "etc/camwarp/rig.yaml").write_text(RIG + "settings: {realtime_priority: 20, lock_memory: true}\n")
    machine = DebianMachine(root, tmp_path, {"camwarpd.service": None, "camera.service": CAMERA_UNIT})
    try:
        machine.boot()
        yield machine
    finally:
        machine.remove()


def restart(root, rig):
    (root.folder / "etc/camwarp/rig.yaml").write_text(rig)
    root.run("systemctl restart camwarpd || { journalctl -u camwarpd -o cat; false; }")


def drop_in(root, text):
    folder = root.folder / "etc/systemd/system/camwarpd.service.d"
    folder.mkdir(exist_ok=True)
    (folder / "test.conf").write_text(text)
    root.run("systemctl daemon-reload")


def unit(root):
    return dict(line.split("=", 1) for line in root.run("systemctl show camwarpd").splitlines())


def status(root, condition=lambda report: report["healthy"]):
    def look():
        report = json.loads(root.run("camwarp status --json", "member", status=None))
        return report if report["daemon"] == "running" and condition(report) else None

    return wait_until(look, "a status", 120)


def assert_main_job_equals_the_reference(root, tmp_path):
    root.run(
        f"""cd /home/member; rm -rf live; camwarp listen --output img --out live --timeout 100 2>log &
        until grep -q waiting log; do kill -0 $!; sleep 0.1; done
        camwarp replay --config /etc/camwarp/rig.yaml {INPUT} --lossless --rate 200; wait $!; rm log""",
        "member",
    )
    files = ["--config", root.folder / "etc/camwarp/rig.yaml", "--input", f"road={root.folder}/srv/road.nv12"]
    camwarp("warp", *files, "--out", tmp_path, "--backend", "reference")
    tensors = np.load(root.folder / "home/member/live/img.npy")
    assert tensors.shape == (40, 12, 32, 64) and np.array_equal(tensors, np.load(tmp_path / "img.npy"))


def test_the_daemon_adds_under_40_mb_to_a_minimal_debian(packages, tmp_path):
    with DebianRoot(tmp_path / "root") as root:
        shutil.copy(packages["camwarp-daemon"], root.folder / "srv")
        root.chroot(
            """size() { dpkg-query -W -f '${Installed-Size}\\n' >/srv/$1; }
            size before; apt-get -qq update; apt-get -qq install -y /srv/*.deb; size after; camwarpd --version"""
        )
        before_kib, after_kib = (np.loadtxt(root.folder / "srv" / name).sum() for name in ("before", "after"))
        print(f"added {(after_kib - before_kib) * 1024 / 1e6:.1f} MB")
        assert 0 < (after_kib - before_kib) * 1024 < 40e6


def test_an_upgrade_from_the_released_package_keeps_the_service_and_its_calibration(
    packages, released_package, tmp_path
):
    with booted(tmp_path / "camwarp-upgrade", [*packages.values(), released_package], "libavdevice59") as root:
        root.run(f"apt-get install -y /srv/{released_package.name}; useradd -m -G camwarp member")
        restart(root, RIG)
        root.run("systemctl enable camwarpd; camwarp calibrate --camera road --rpy-deg 0,2,0")
        wait_until((root.folder / "var/lib/camwarp/road.calibration").exists, "the saved calibration")
        root.run(f"apt-get install -y /srv/*_{VERSION}_*.deb")
        report = status(root, lambda report: report["version"] == VERSION)
        assert report["cameras"][0]["calibration"]["rpy_deg"] == pytest.approx([0, 2, 0])
        assert unit(root)["UnitFileState"] == "enabled"
        root.run("camwarp calibrate --camera road --reset", "member")
        assert_main_job_equals_the_reference(root, tmp_path)


def test_without_a_rig_it_fails_once_and_says_why(root):
    assert unit(root)["ActiveState"] == "inactive"
    root.run("systemctl start camwarpd", status=1)
    assert (unit(root)["ActiveState"], unit(root)["NRestarts"], unit(root)["ExecMainStatus"]) == ("failed", "0", "2")
    wait_until(lambda: "/etc/camwarp/rig.yaml" in root.run("journalctl -u camwarpd -o cat"), "the journal")


def test_the_main_job_runs_on_the_packages_dependencies_alone(root, tmp_path):
    assert not list(root.folder.glob("etc/OpenCL/vendors/*"))
    restart(root, RIG)
    # `systemctl restart` has waited for readiness, so the first look finds a daemon.
    assert '"daemon":"running"' in root.run("camwarp status --json", status=1)
    assert root.run(f"stat -c %U /proc/{unit(root)['MainPID']}").strip() == "camwarp"
    assert_main_job_equals_the_reference(root, tmp_path)


@needs_x86_64
def test_on_a_machine_of_its_own_it_boots_with_its_limits_and_survives_a_power_cut(machine):
    report = status(machine)
    pid = report["pid"]
    assert report["warnings"] == [] and unit(machine)["NRestarts"] == "0"
    assert re.search(r"SCHED_FIFO\n.*: 20\n", machine.run(f"chrt -p {pid}"))
    assert re.search(r"VmLck:\s+[1-9]", machine.run(f"cat /proc/{pid}/status"))

    # The GPU's driver loads after the daemon has started, as it may at boot.
    machine.run("modprobe vgem; true </dev/vda")
    as_the_service = "echo $$ >/sys/fs/cgroup/system.slice/camwarpd.service/cgroup.procs; "
    machine.run(as_the_service + "true <>/dev/dri/card0")
    assert "not permitted" in machine.run(as_the_service + "true </dev/vda", status=2)

    machine.run(f"kill -STOP {pid}")
    status(machine, lambda report: report["healthy"] and report["pid"] != pid)
    assert "Watchdog timeout" in machine.run("journalctl -u camwarpd -o cat")

    machine.run("camwarp calibrate --camera road --rpy-deg 0,3,0", "member")
    machine.run("until test -e /var/lib/camwarp/road.calibration; do sleep 0.2; done")
    # The writer's last step, after the rename, is to sync the folder.
    machine.run("while grep -qs '^State:.[DR]' $(grep -l 'state writer' /proc/*/task/*/status); do sleep 0.2; done")
    machine.cut_power()
    machine.boot()
    calibration = status(machine)["cameras"][0]["calibration"]
    assert calibration["state"] == "saved" and calibration["rpy_deg"] == pytest.approx([0, 3, 0])


def test_opencl_works_in_the_sandbox(root, tmp_path):
    root.run(f"apt-get install -y {LATER_PACKAGES}")
    restart(root, RIG)
    wait_until(lambda: "opencl:0 gives the reference's bytes" in root.run("journalctl -u camwarpd -o cat"), "PoCL")
    command = "/usr/bin/camwarpd --config /etc/camwarp/rig.yaml --backend opencl"
    drop_in(root, f"[Service]\nExecStart=\nExecStart={command}\n")
    restart(root, RIG)
    assert_main_job_equals_the_reference(root, tmp_path)
    assert status(root, lambda report: report["outputs"][0]["tensors"] == 40)["backend"].startswith("opencl")


def test_the_examples_and_headers_build_with_pkg_config_alone(service):
    output = service.run(
        """cd /home/member; flags=$(pkg-config --cflags --libs camwarp)
        find /usr/include/camwarp -name '*.h' -printf '#include "%P"\\n' | g++ -fsyntax-only -xc++ - $flags
        for source in /usr/share/camwarp/examples/*.cc; do g++ $source $flags -o $(basename $source .cc); done
        ./read_tensors img 2""",
        "member",
    )
    assert output.count(": 24576 bytes") == 2


def test_gstreamer_finds_the_sink_and_the_ros_bridge_starts(root):
    assert "camera" in root.run("gst-inspect-1.0 camwarpsink", "member")
    assert VERSION in root.run("camwarp-ros --version", "member")


def test_only_the_group_reaches_the_bus(service):
    status(service)
    for command in ("status", "listen --output img", "calibrate --camera road --rpy-deg 0,0,0"):
        assert "Join the group" in service.run(f"camwarp {command}", "outsider", status=2)
    connect = "python3 -c \"import socket; socket.socket(socket.AF_UNIX).connect('/run/camwarp/tensor.img.inline')\""
    service.run(connect, "member")
    assert "PermissionError" in service.run(connect, "outsider", status=1)


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_killed_or_frozen_daemon_is_replaced_and_its_peers_carry_on(service, signal):
    before = status(service)["pid"]
    service.run(f"kill -{signal} {before}")
    status(service, lambda report: report["healthy"] and report["pid"] != before)
    assert unit(service)["NRestarts"] == "1"
    assert ("Watchdog timeout" in service.run("journalctl -u camwarpd -o cat")) == (signal == "STOP")


def test_the_watchdog_is_fed_with_no_frames(root):
    restart(root, RIG)
    status(root, lambda report: report["uptime_s"] > 12 and not report["healthy"])
    assert unit(root)["NRestarts"] == "0"
    assert "road" in unit(root)["StatusText"]


def test_reload_takes_a_good_rig_and_survives_a_bad_one(service):
    pid, rig = status(service)["pid"], service.folder / "etc/camwarp/rig.yaml"
    rig.write_text(RIG + "  small: {camera: road, size: [32, 32], view: {type: resize}}\n")
    service.run("systemctl reload camwarpd")
    status(service, lambda report: report["healthy"] and len(report["outputs"]) == 2)
    rig.write_text("camras:")
    service.run("systemctl reload camwarpd")
    report = status(service, lambda report: report["healthy"] and "not reloaded" in "".join(report["warnings"]))
    assert (report["pid"], len(report["outputs"]), unit(service)["ActiveState"]) == (pid, 2, "active")


def test_a_stop_is_clean_and_the_calibration_outlasts_the_bus(service):
    sent = int(service.run("camwarp calibrate --camera road --rpy-deg 0,2,0", "member").split()[-1])
    status(service, lambda report: report["cameras"][0]["calibration"]["id"] == sent)
    service.run("systemctl stop camwarpd")
    assert (unit(service)["Result"], unit(service)["ExecMainStatus"]) == ("success", "0")
    service.run("rm /run/camwarp/*.state; systemctl start camwarpd")  # As a reboot would.
    calibration = status(service)["cameras"][0]["calibration"]
    assert calibration["state"] == "saved" and calibration["rpy_deg"] == pytest.approx([0, 2, 0])


def test_an_upgrade_restarts_the_daemon(service):
    before = status(service)["pid"]
    service.run("dpkg -i /srv/camwarp-daemon_*.deb")
    status(service, lambda report: report["healthy"] and report["pid"] != before)


def test_openpilots_frames_come_only_with_the_drop_in(root):
    for package in ("msgq", "numpy", "numpy.libs"):
        shutil.copytree(Path(sysconfig.get_path("purelib"), package), root.folder / "srv" / package)
    shutil.copy(ROOT / "tests/selfdrive/daemon/openpilot_peers.py", root.folder / "srv")
    (root.folder / "srv/pitch").write_text("0.03125")
    root.run("useradd comma; systemd-run --unit camerad --uid comma python3 /srv/openpilot_peers.py 128 /srv/pitch")
    wait_until(lambda: "visionipc_camerad" in root.run("ls /tmp"), "camerad", 60)
    rig = RIG.replace("size: [320, 240]", "size: [64, 32], visionipc: road")
    restart(root, rig)
    status(root, lambda report: report["uptime_s"] > 3 and report["cameras"][0]["frames"] == 0)

    drop_in(root, (root.folder / "usr/share/camwarp/systemd/openpilot.conf").read_text())
    restart(root, rig)
    status(root, lambda report: report["healthy"] and report["cameras"][0]["calibration"]["state"] == "live")
    root.run("camwarp listen --output img --frames 5 --timeout 60", "member")
    root.run("systemctl stop camwarpd; ls /dev/shm/*visionipc_camerad_0; systemctl stop camerad")


def test_a_purge_stops_the_daemon_and_keeps_the_rig(service):
    service.run("systemctl stop camera; dpkg --purge camwarp camwarp-daemon")
    assert unit(service)["ActiveState"] == "inactive"
    assert not (service.folder / "var/lib/camwarp").exists()
    assert (service.folder / "etc/camwarp/rig.yaml").read_text() == RIG
