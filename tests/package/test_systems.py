"""The README's commands on a minimal Debian, and the sources against the oldest and newest versions that we support."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import ROOT
from tests.package.debian_root import DebianRoot, needs_root
from tools.build.variants import CACHE

pytestmark = [pytest.mark.full, pytest.mark.timeout(5400)]

# conda-forge's nearest to Ubuntu 22.04, and to the newest of each that a supported system has.
VERSIONS = {
    "oldest": "gxx=11 ffmpeg=4.4 python=3.10 fmt=8.1 capnproto=0.9 "
    "cli11=2.3.1 nlohmann_json=3.10.5 cppzmq=4.8 yaml-cpp=0.7",
    "newest": "gxx=14 ffmpeg=8 python=3.13 fmt=11 capnproto=1.1 cli11=2.5 nlohmann_json=3.12 cppzmq=4.10 yaml-cpp=0.8",
}


def copy_checkout(folder):
    listing = subprocess.check_output(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["xargs", "-0", "cp", "--parents", "-t", folder], input=listing, cwd=ROOT, check=True)
    subprocess.run(["git", "init", "-q", folder], check=True)


@needs_root
@pytest.mark.parametrize(("release", "then"), [("trixie", "tools/test"), ("bookworm", "")], ids=["13", "12"])
def test_the_readmes_commands_finish_on_a_minimal_debian(release, then, tmp_path):
    """Both releases install from one list of packages, so one run of tools/test shows that the list is whole."""
    compiled = subprocess.check_output(["ccache", "--get-config", "cache_dir"], text=True).strip()
    with DebianRoot(tmp_path / "root", release) as root:
        copy_checkout(root.folder / "srv/camwarp")
        root.chroot(
            f"cd /srv/camwarp; tools/demo; test -s build/demo/view.png; {then}", {"root/.cache/ccache": compiled}
        )


@pytest.mark.skipif(not shutil.which("micromamba"), reason="other versions come from conda-forge, through micromamba")
@pytest.mark.parametrize("name", VERSIONS)
def test_it_compiles_against_other_versions(name):
    prefix = CACHE / f"versions-{name}"
    step = "install" if prefix.is_dir() else "create"
    subprocess.run(["micromamba", step, "-qy", "-p", prefix, "-c", "conda-forge", *VERSIONS[name].split()], check=True)
    subprocess.run([prefix / "bin/python", "-m", "pip", "install", "-q", "nanobind==3.1.0"], check=True)
    # Headers that are not in the environment, such as systemd's, come from this system.
    flags = f"-O0 -isystem{prefix}/include -idirafter/usr/include -idirafter/usr/include/x86_64-linux-gnu"
    settings = [f"build=build/{name}", f"flags={flags}", f"python={prefix}/bin/python", "werror=1"]
    settings += ["join=0"] if name == "newest" else []  # Each source must also include what it uses.
    environment = {**os.environ, "CXX": f"{prefix}/bin/g++", "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    subprocess.run(
        [shutil.which("scons"), "-Q", "--silent", "-k", "objects", *settings], cwd=ROOT, env=environment, check=True
    )
    subprocess.run(
        [prefix / "bin/python", "-m", "compileall", "-q", "tools/python", "tools/examples"], cwd=ROOT, check=True
    )
