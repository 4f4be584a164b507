"""The threaded parts under ThreadSanitizer: the pipeline's own tests, then the real daemon through its faults."""

import os
import subprocess
import sys

import pytest

from tests.conftest import BIN, ROOT

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]

TSAN_BIN = ROOT / "build/tsan/bin"
# These measure the daemon's memory or threads, which TSan adds to, or load OpenCL drivers, which it cannot see into.
LEFT_OUT = "memory_cap or 25_mb or allocate or real_time or opencl"


def build(program):
    target = TSAN_BIN / program
    subprocess.run(["scons", "-Q", "werror=1", "variant=tsan", target], cwd=ROOT, check=True)
    return target


def run_and_find_no_race(command, folder, **environment):
    """Reports go to files, so that those of a process that a test kills are seen too."""
    options = f"log_path={folder}/race:suppressions={ROOT}/tests/tsan.supp"
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, "TSAN_OPTIONS": options, **environment})
    assert "".join(report.read_text() for report in folder.glob("race.*")) == ""
    assert done.returncode == 0


def test_the_pipeline(tmp_path):
    run_and_find_no_race([build("selfdrive_test"), "--gtest_brief=1"], tmp_path)


def test_the_daemon(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "camwarp").symlink_to(BIN / "camwarp")
    for name in ("camwarpd", "pattern_camera", "pattern_consumer"):
        (programs / name).symlink_to(build(name))
    tests = ["tests/selfdrive/daemon", "-m", "not full", "-k", f"not ({LEFT_OUT})"]
    run_and_find_no_race([sys.executable, "-m", "pytest", "-q", *tests], tmp_path, CAMWARP_BIN=str(programs))
