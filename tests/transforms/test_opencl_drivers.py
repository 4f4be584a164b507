"""The OpenCL backend behind drivers other than the one at hand."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.conftest import BIN, camwarp

RUSTICL = Path("/etc/OpenCL/vendors/rusticl.icd")
FRAMES = 4
TOUCHED_BYTES = 20 * 256  # The test's crop reads 20 rows of 256 bytes.


def driver(kind):
    return {**os.environ, "LD_PRELOAD": str(BIN.parent / "lib/test_opencl_driver.so"), "CAMWARP_TEST_DRIVER": kind}


def run_tests(pattern, *launcher, env=None):
    command = [*launcher, BIN / "transforms_test", f"--gtest_filter={pattern}", "--gtest_also_run_disabled_tests"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "[       OK ]" in done.stdout, done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("kind", "test", "imported_frames"),
    [
        ("mali", "RingSlot", 4),
        ("mali", "DmaBuf", 4),
        ("old-mali", "RingSlot", 4),
        ("old-mali", "DmaBuf", 0),
        ("adreno", "DmaBuf", 4),
        ("new-adreno", "DmaBuf", 4),
        ("adreno", "DmaBufWithoutPadding", 0),
        ("adreno", "RingSlot", 0),
        ("discrete", "RingSlot", 0),
        ("stale", "RingSlot", 0),
        ("stale", "DmaBuf", 1),
        ("blind", "RingSlot", 0),
        ("blind", "DmaBuf", 0),
        ("refusing", "RingSlot", 0),
        ("refusing", "DmaBuf", 0),
    ],
)
def test_frames_are_imported_where_that_works_and_else_only_touched_rows_are_uploaded(kind, test, imported_frames):
    report = run_tests(f"OpenClFrames.{test}", env=driver(kind))
    # A linker that PoCL starts reports too, earlier.
    counts = re.findall(r"launches_on_imports=(\d+) uploaded_bytes=(\d+)", report)[-1]
    assert tuple(map(int, counts)) == (imported_frames, (FRAMES - imported_frames) * TOUCHED_BYTES)


@pytest.mark.parametrize("kind", ["mali", "discrete"])
def test_random_jobs_give_the_same_bytes(kind):
    run_tests("OpenClFrames.RandomJobs:OpenClFrames.EveryFormat*", env=driver(kind))


@pytest.mark.parametrize("kind", ["fail", "abort", "skip", "halve", "lose"])
def test_a_command_that_does_not_run_gives_an_error_and_no_tensor(kind, tmp_path):
    run_tests("OpenClFaults.*", env=driver(kind) | {"CAMWARP_TEST_DRIVER_TRIGGER": str(tmp_path / "trigger")})


def test_neither_signals_nor_a_slow_compiler_rule_a_driver_out():
    run_tests("OpenClProbe.*", env=driver("slow"))


@pytest.mark.full
@pytest.mark.skipif(not RUSTICL.exists(), reason="Mesa's rusticl is not installed (mesa-opencl-icd)")
def test_rusticl_gives_the_same_bytes(tmp_path):
    shutil.copy(RUSTICL, tmp_path)
    # Mesa 22 offers llvmpipe only with LP_CL, and later versions only with RUSTICL_ENABLE.
    env = {**os.environ, "OCL_ICD_VENDORS": str(tmp_path), "RUSTICL_ENABLE": "llvmpipe", "LP_CL": "1"}
    assert re.search(r"opencl:0 +same bytes.*llvmpipe", camwarp("selftest", env=env).stdout)
    run_tests("OpenClFrames.*:*/opencl", env=env)


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="Oclgrind is not installed; Debian 13 has none")
@pytest.mark.timeout(600)  # It interprets each instruction.
def test_kernels_run_clean_under_oclgrind(tmp_path):
    log = tmp_path / "oclgrind.log"
    # Oclgrind cannot interpret the optimiser's integers of odd widths, nor what inlining leaves behind.
    options = "-cl-opt-disable -DINLINE=static"
    oclgrind = ["oclgrind", "--data-races", "--check-api", "--build-options", options, "--log", log]
    run_tests("OpenClFrames.*:Fast/*opencl", *oclgrind)
    assert log.read_text() == ""


def test_selftest_passes_and_names_every_backend():
    report = camwarp("selftest").stdout
    assert "cpu:portable" in report and "opencl:0" in report and "FAILED" not in report


def test_selftest_needs_no_opencl(tmp_path):
    report = camwarp("selftest", env={**os.environ, "OCL_ICD_VENDORS": str(tmp_path)}).stdout
    assert "No OpenCL device" in report


@pytest.mark.parametrize(
    ("kind", "cause"), [("fail", "OpenCL error -5"), ("skip", "did not run"), ("crash", "crashed")]
)
def test_selftest_reports_a_broken_driver(kind, cause):
    report = camwarp("selftest", env=driver(kind), status=1).stdout
    assert "FAILED" in report and cause in report
