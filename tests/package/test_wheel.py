"""pip, into fresh environments outside the checkout. These fetch the build's requirements and NumPy."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import ROOT, camwarp
from tests.package.debian_root import DebianRoot, needs_root
from tests.tools.recordings import copying_rig, encode, noise
from tools.build.layout import VERSION

pytestmark = [pytest.mark.full, pytest.mark.timeout(3600)]

USE = """
import camwarp, numpy
numpy.save("read.npy", [tensor.data for tensor in camwarp.read("video.mp4", "rig.yaml")])
"""


def prepare_job(folder):
    """Returns the tensors that USE must save."""
    encode(noise(3), folder / "video.mp4", "-pix_fmt", "yuv420p")
    camwarp("warp", "--config", copying_rig(folder), "--input", folder / "video.mp4", "--out", folder / "tensors")
    (folder / "use.py").write_text(USE)
    return np.load(folder / "tensors/copy.npy")


@needs_root
def test_the_portable_wheel_needs_only_python(tmp_path):
    subprocess.run([ROOT / "tools/wheel", "/usr/bin/python3"], check=True)
    (wheel,) = ROOT.glob(f"dist/camwarp-{VERSION}-*manylinux*.whl")
    with DebianRoot(tmp_path / "root") as root:
        expected = prepare_job(root.folder / "srv")
        shutil.copy(wheel, root.folder / "srv")
        root.chroot(
            """apt-get -qq update; apt-get -qq install -y python3-venv; cd /srv
            python3 -m venv env; env/bin/pip install -q *.whl; env/bin/python use.py"""
        )
        np.testing.assert_array_equal(np.load(root.folder / "srv/read.npy"), expected)
        assert not list(root.folder.glob("usr/lib/*/lib[XO][1p]*"))  # Neither X11 nor OpenCL.


def test_pip_installs_a_typed_package_from_a_git_url(tmp_path, monkeypatch):
    expected = prepare_job(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    subprocess.run(["env/bin/pip", "install", "-q", f"git+file://{ROOT}"], check=True)
    subprocess.run(["env/bin/python", "use.py"], check=True)
    np.testing.assert_array_equal(np.load("read.npy"), expected)

    (tmp_path / "typed.py").write_text("import camwarp\nreveal_type(next(camwarp.read('route')).frame_id)\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", "env/bin/python", "typed.py"]
    assert re.search(r'Revealed type is "(builtins\.)?int \| None"', subprocess.check_output(mypy, text=True))
