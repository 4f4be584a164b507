"""What `scons install` puts where, and the Debian package made of the same files."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.build.layout import VERSION

# While the major version is 0, each minor one may change the C++ interface.
SONAME = f"libcamwarp.so.{VERSION.rpartition('.')[0]}"

# These and all that they include are installed.
PUBLIC_HEADERS = [
    "common/clock.h",
    "common/error.h",
    "msgs/calibrations.h",
    "msgs/frames.h",
    "msgs/remote.h",
    "msgs/status.h",
    "msgs/tensors.h",
    "selfdrive/pipeline/open_backend.h",
    "selfdrive/pipeline/pipeline.h",
    "selfdrive/pipeline/tensor_geometry.h",
    "selfdrive/rig/openpilot_rigs.h",
    "transforms/batch/*.h",
]

# By the folder that they go to, below the prefix.
DATA = {
    "share/camwarp/schemas": ["msgs/*.capnp"],
    "share/camwarp/rigs": ["selfdrive/rigs/*"],
    "share/camwarp/systemd": ["selfdrive/systemd/openpilot.conf"],
    "share/camwarp/examples": ["tools/examples/*.cc", "tools/examples/*.py"],
    "share/doc/camwarp": ["README.md"],
    "share/doc/camwarp/docs": ["docs/*.md"],
    "share/doc/camwarp/docs/images": ["docs/images/*"],
}

TEMPLATES = {
    "lib/pkgconfig/camwarp.pc": "tools/build/camwarp.pc.in",
    "lib/systemd/system/camwarpd.service": "selfdrive/systemd/camwarpd.service",
    "lib/sysusers.d/camwarp.conf": "selfdrive/systemd/sysusers.conf",
    "lib/tmpfiles.d/camwarp.conf": "selfdrive/systemd/tmpfiles.conf",
}


@dataclass(frozen=True)
class Built:
    programs: list[Path]
    library: Path


def matching(patterns: list[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in Path().glob(pattern))


def public_headers() -> list[Path]:
    found = matching(PUBLIC_HEADERS)
    for header in found:  # Grows as it is walked.
        included = map(Path, re.findall(r'^#include "(.+)"', header.read_text(), re.MULTILINE))
        found.extend(path for path in included if path not in found)
    return found


def put(content: bytes, target: Path, mode: int = 0o644) -> None:
    """Replaces by renaming, so that a running daemon keeps its old file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.part")
    partial.write_bytes(content)
    partial.chmod(mode)
    partial.replace(target)


def fill_in(template: str, **values: str) -> bytes:
    return re.sub("@([A-Z]+)@", lambda field: values[field[1]], Path(template).read_text()).encode()


def install(built: Built, prefix: str, destdir: str) -> None:
    if not re.fullmatch(r"/[\w./+-]*", prefix):
        raise SystemExit(f"prefix={prefix} must be an absolute path without spaces: it goes into the unit file")
    prefix = prefix.rstrip("/")
    root = Path(f"{destdir}{prefix}/")
    os.umask(0o022)
    for program in built.programs:
        put(program.read_bytes(), root / "bin" / program.name, 0o755)
    put(built.library.read_bytes(), root / "lib" / SONAME)
    (root / "lib/libcamwarp.so").unlink(missing_ok=True)
    (root / "lib/libcamwarp.so").symlink_to(SONAME)
    for header in public_headers():
        put(header.read_bytes(), root / "include/camwarp" / header)
    for folder, patterns in DATA.items():
        for source in matching(patterns):
            put(source.read_bytes(), root / folder / source.name)
    for target, template in TEMPLATES.items():
        put(fill_in(template, PREFIX=prefix, VERSION=VERSION), root / target)


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def make_deb(built: Built, folder: Path) -> None:
    """For the Debian release and the machine that it is run on."""
    if not shutil.which("dpkg-shlibdeps"):
        raise SystemExit("`scons deb` needs Debian's dpkg-dev; `tools/setup build` installs it")
    architecture = output_of("dpkg", "--print-architecture")
    with tempfile.TemporaryDirectory() as work:
        root = Path(work, "debian/camwarp")
        install(built, "/usr", str(root))
        (root / "etc/camwarp").mkdir(parents=True)
        (root / "DEBIAN").mkdir()
        binaries = [*(root / "usr/bin").iterdir(), root / "usr/lib" / SONAME]
        output_of("strip", "--strip-unneeded", *binaries)
        Path(work, "debian/control").touch()  # dpkg-shlibdeps insists on one.
        depends = output_of("dpkg-shlibdeps", "-O", *binaries, cwd=Path(work)).removeprefix("shlibs:Depends=")
        size_kib = output_of("du", "-sk", root).split()[0]
        control = fill_in(
            "tools/build/debian/control", VERSION=VERSION, ARCHITECTURE=architecture, DEPENDS=depends, SIZE=size_kib
        )
        put(control, root / "DEBIAN/control")
        put(b"activate-noawait ldconfig\n", root / "DEBIAN/triggers")
        for script in ("postinst", "prerm", "postrm"):
            put(Path("tools/build/debian", script).read_bytes(), root / "DEBIAN" / script, 0o755)
        folder.mkdir(exist_ok=True)
        package = folder / f"camwarp_{VERSION}_{architecture}.deb"
        output_of("dpkg-deb", "--root-owner-group", "--build", root, package)
        print(f"wrote {package}")
