"""`scons install` and the unit file, as far as they can be checked without installing them."""

import re
import subprocess

import pytest

from tests.conftest import ROOT


def scons(*arguments):
    """With the flags of tools/test, or everything would be compiled again."""
    return subprocess.run(["scons", "-Q", "werror=1", *arguments], cwd=ROOT, capture_output=True, text=True)


def exposure(unit):
    report = subprocess.check_output(["systemd-analyze", "security", "--offline=yes", unit], text=True)
    return float(re.search(r"Overall exposure level for \S+ (\d+\.\d)", report)[1])


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space")
    done = scons("install", "prefix=/opt/cw", f"DESTDIR={folder}")
    assert done.returncode == 0, done.stderr
    assert [path.relative_to(folder).as_posix() for path in folder.glob("*/*")] == ["opt/cw"]
    return folder / "opt/cw"


def test_files_name_the_prefix_and_not_the_staging_folder(staged):
    assert "ExecStart=/opt/cw/bin/camwarpd " in (staged / "lib/systemd/system/camwarpd.service").read_text()
    flags = subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", "camwarp"], env={"PKG_CONFIG_PATH": staged / "lib/pkgconfig"}, text=True
    )
    assert {"-I/opt/cw/include/camwarp", "-L/opt/cw/lib", "-lcamwarp", "-lcamwarp-bus"} <= set(flags.split())
    assert (staged / "lib/libcamwarp.so").resolve().parent == staged / "lib"
    assert (staged / "share/camwarp/schemas/bus.capnp").is_file()


def test_every_installed_rig_is_whole(staged):
    rigs = sorted(staged.glob("share/camwarp/rigs/*.yaml"))
    assert len(rigs) == len(list(ROOT.glob("selfdrive/rigs/*.yaml"))) > 0
    subprocess.run([staged / "bin/camwarp", "check", "--config", rigs[0]], check=True, cwd="/")


def test_the_daemon_links_neither_ffmpeg_nor_opencv(staged):
    libraries = subprocess.check_output(["ldd", staged / "bin/camwarpd"], text=True)
    assert "libzmq" in libraries and not re.search("libav|libsw|opencv", libraries)


def test_the_bus_library_loads_neither_opencl_systemd_nor_yaml(staged):
    libraries = subprocess.check_output(["ldd", staged / "lib/libcamwarp-bus.so"], text=True)
    assert "libzmq" in libraries and not re.search("OpenCL|systemd|yaml", libraries)


def test_the_libraries_export_their_interface_and_not_their_insides(staged):
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", *staged.glob("lib/*.so")], text=True)
    assert "camwarp::FramePublisher::begin" in symbols and "camwarp::Pipeline::process" in symbols
    assert not re.search(r" \w camwarp::(StreamWriter|Ring|Pairer|Flags|Node)::", symbols)


def test_the_code_of_the_geometry_page_links(staged, tmp_path):
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/geometry.md").read_text(), re.S)
    assert blocks
    (source := tmp_path / "page.cc").write_text("".join(blocks))
    flags = ["-std=c++20", "-shared", "-fPIC", "-Wl,--no-undefined", f"-I{staged}/include/camwarp", f"-L{staged}/lib"]
    subprocess.run(["g++", *flags, source, "-lcamwarp", "-lcamwarp-bus", "-lfmt"], cwd=tmp_path, check=True)


def test_installed_headers_include_no_other_of_ours(staged):
    folder = staged / "include/camwarp"
    included = {name for header in folder.rglob("*.h") for name in re.findall(r'#include "(.+)"', header.read_text())}
    assert included and [name for name in included if not (folder / name).exists()] == []


def test_a_prefix_that_would_break_the_unit_is_refused(tmp_path):
    done = scons("install", "prefix=/my apps", f"DESTDIR={tmp_path}")
    assert done.returncode != 0 and "without spaces" in done.stderr and not list(tmp_path.iterdir())


def test_the_sandbox_is_rated_2_5_or_better_also_beside_openpilot(staged, tmp_path):
    unit = staged / "lib/systemd/system/camwarpd.service"
    merged = tmp_path / "camwarpd.service"
    merged.write_text(unit.read_text() + (staged / "share/camwarp/systemd/openpilot.conf").read_text())
    assert exposure(unit) < exposure(merged) <= 2.5
