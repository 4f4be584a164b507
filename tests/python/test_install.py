"""pip, into a fresh environment outside the checkout. These fetch the build's requirements and NumPy."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import ROOT, camwarp
from tests.tools.recordings import copying_rig, encode, noise

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]

USE = """
import sys, camwarp, numpy
numpy.save("read.npy", [tensor.data for tensor in camwarp.read("video.mp4", "rig.yaml")])
try:
    camwarp.Pipeline("rig.yaml", "opencl")
except camwarp.InputError as error:
    print(error, file=sys.stderr)
print(open("/proc/self/maps").read())
"""
# What any machine that runs Python and NumPy has.
BASE = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+|z|expat|ffi)\.so")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)

    def run(*args):
        done = subprocess.run(["env/bin/python", *map(str, args)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


def check_installed(run, tmp_path, monkeypatch):
    """It works with no OpenCL platform, and loads neither the system's OpenCL loader nor its FFmpeg."""
    encode(noise(3), tmp_path / "video.mp4", "-pix_fmt", "yuv420p")
    camwarp("warp", "--config", copying_rig(tmp_path), "--input", "video.mp4", "--out", ".")
    (no_drivers := tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(no_drivers))
    done = run("-c", USE)
    np.testing.assert_array_equal(np.load("read.npy"), np.load("copy.npy"))
    assert "OpenCL" in done.stderr
    loaded = {Path(path) for path in re.findall(r"/\S+\.so[.\d]*$", done.stdout, re.MULTILINE)}
    outside = {path.name for path in loaded if not path.is_relative_to(tmp_path) and "lib-dynload" not in path.parts}
    assert outside and [name for name in outside if not BASE.match(name)] == []

    (tmp_path / "typed.py").write_text("import camwarp\nreveal_type(next(camwarp.read('route')).frame_id)\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", "env/bin/python", "typed.py"]
    assert re.search(r'Revealed type is "(builtins\.)?int"', subprocess.check_output(mypy, text=True))


def test_from_a_wheel(run, tmp_path, monkeypatch):
    run("-m", "pip", "wheel", "--no-deps", ROOT)
    run("-m", "pip", "install", *tmp_path.glob("camwarp-*.whl"))
    check_installed(run, tmp_path, monkeypatch)


def test_from_a_git_url(run, tmp_path, monkeypatch):
    run("-m", "pip", "install", f"git+file://{ROOT}")
    check_installed(run, tmp_path, monkeypatch)


def test_a_source_archive_holds_the_build(tmp_path):
    script = f"from tools.build import wheel; print(wheel.build_sdist({str(tmp_path)!r}))"
    name = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip()
    with tarfile.open(tmp_path / name) as archive:
        assert {"PKG-INFO", "SConstruct", "pyproject.toml"} <= {path.partition("/")[2] for path in archive.getnames()}
