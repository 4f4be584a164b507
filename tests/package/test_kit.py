"""The kit, on machines that have nothing of ours."""

import os
import platform
import re
import shutil
import subprocess
import tarfile

import pytest

from tests.conftest import BIN, ROOT
from tests.package.debian_root import DebianRoot, needs_root
from tools.build.layout import VERSION

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]

BRIEFLY = ["--benchmark_filter=^(driving|detector)/", "--benchmark_repetitions=1", "--benchmark_min_time=0.01"]


def unpack_kit(machine, folder):
    subprocess.run([ROOT / "tools/kit", machine], check=True)
    archive = ROOT / f"dist/camwarp-kit-{VERSION}-{machine}.tar.gz"
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    with tarfile.open(archive) as tar:
        assert sum(member.size for member in tar) < 50e6


def run_kit(folder, env, status=0):
    done = subprocess.run([folder / "camwarp-kit/run", *BRIEFLY], cwd=folder, env={**os.environ, **env})
    assert done.returncode == status
    return (folder / "camwarp-report.txt").read_text()


def check_report(report, backend):
    assert re.search(rf"^{backend} +same bytes", report, re.MULTILINE)
    assert re.search(r"^driving, times the floor +\d", report, re.MULTILINE)
    assert "detector/libyuv" in report and report.endswith("== Result: passed\n")


@needs_root
def test_it_runs_in_a_bare_root(tmp_path):
    with DebianRoot(tmp_path / "root") as root:
        unpack_kit(platform.machine(), root.folder / "opt")
        root.chroot(f"cd /tmp && /opt/camwarp-kit/run '{BRIEFLY[0]}' {' '.join(BRIEFLY[1:])}")
        report = (root.folder / "tmp/camwarp-report.txt").read_text()
    check_report(report, "cpu:portable")
    assert "No OpenCL device" in report and "Spare libraries used: opencl" in report


def test_it_uses_the_machines_opencl_driver_and_reports_a_broken_one(tmp_path):
    folder = tmp_path / "a folder"
    unpack_kit(platform.machine(), folder)
    report = run_kit(folder, {})
    check_report(report, "opencl:0")
    assert "driving/opencl_per_plane" in report and "Spare libraries used: none" in report
    broken = {"LD_PRELOAD": str(BIN.parent / "lib/test_opencl_driver.so"), "CAMWARP_TEST_DRIVER": "skip"}
    assert run_kit(folder, broken, status=1).endswith("== Result: FAILED: selftest benchmark\n")


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-aarch64"), reason="it needs qemu on x86-64"
)
def test_the_arm_kit_runs_on_its_own_libraries(tmp_path):
    unpack_kit("aarch64", tmp_path)
    report = run_kit(tmp_path, {"CAMWARP_KIT_EMULATOR": "qemu-aarch64"})
    check_report(report, "cpu:neon")
    assert "Spare libraries used: c c++ opencl" in report
