"""What `scons install` puts where, and the Debian packages made of the same files."""

import email.utils
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tools.build.layout import VERSION

# While the major version is 0, each minor one may change the C++ interface.
ABI_VERSION = VERSION.rpartition(".")[0]
HEADER_LIST = Path("tools/build/public_headers.txt")

# By the folder that they go to, below the prefix.
DATA = {
    "share/camwarp/schemas": ["msgs/*.capnp"],
    "share/camwarp/rigs": ["selfdrive/rigs/*.*"],
    "share/camwarp/systemd": ["selfdrive/systemd/openpilot.conf"],
    "share/camwarp/examples": ["tools/examples/*.cc", "tools/examples/*.py"],
    "share/doc/camwarp": ["README.md", "CHANGELOG.md"],
    "share/doc/camwarp/docs": ["docs/*.md"],
    "share/doc/camwarp/docs/images": ["docs/images/*"],
}

TEMPLATES = {
    "lib/pkgconfig/camwarp.pc": "tools/build/camwarp.pc.in",
    "lib/pkgconfig/camwarp-bus.pc": "tools/build/camwarp-bus.pc.in",
    **{f"lib/systemd/system/{unit.name}": str(unit) for unit in Path("selfdrive/systemd").glob("*.service")},
    "lib/sysusers.d/camwarp.conf": "selfdrive/systemd/sysusers.conf",
    "lib/tmpfiles.d/camwarp.conf": "selfdrive/systemd/tmpfiles.conf",
}


def matching(patterns: list[str]) -> list[Path]:
    return sorted(path for pattern in patterns for path in Path().glob(pattern))


def public_headers() -> list[Path]:
    return [Path(line) for line in HEADER_LIST.read_text().splitlines() if line and not line.startswith("#")]


def put(content: bytes, target: Path, mode: int = 0o644) -> None:
    """Replaces by renaming, so that a running daemon keeps its old file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.part")
    partial.write_bytes(content)
    partial.chmod(mode)
    partial.replace(target)


def fill_in(template: str, **values: str) -> bytes:
    return re.sub("@([A-Z]+)@", lambda field: values[field[1]], Path(template).read_text()).encode()


def install(build_dir: Path, built: list[Path], prefix: str, destdir: str) -> None:
    """Each of `built` has the same place below the prefix as below `build_dir`."""
    if not re.fullmatch(r"/[\w./+-]*", prefix):
        raise SystemExit(f"prefix={prefix} must be an absolute path without spaces: it goes into the unit file")
    prefix = prefix.rstrip("/")
    root = Path(f"{destdir}{prefix}/")
    os.umask(0o022)
    for file in built:
        target = root / file.relative_to(build_dir)
        put(file.read_bytes(), target, 0o755)
        if target.name.endswith(f".so.{ABI_VERSION}"):
            link = target.with_name(target.name.removesuffix(f".{ABI_VERSION}"))
            link.unlink(missing_ok=True)
            link.symlink_to(target.name)
    for header in public_headers():
        put(header.read_bytes(), root / "include/camwarp" / header)
    for folder, patterns in DATA.items():
        for source in matching(patterns):
            put(source.read_bytes(), root / folder / source.name)
    for place, template in TEMPLATES.items():
        put(fill_in(template, PREFIX=prefix, VERSION=VERSION), root / place)


def make_debs(build_dir: Path, built: list[Path], folder: Path) -> None:
    """For the Debian release and the machine that it is run on, from the very programs that the tests ran."""
    with tempfile.TemporaryDirectory() as work:
        debian = Path(shutil.copytree("tools/build/debian", Path(work, "debian")))
        put(
            fill_in("tools/build/debian/changelog", VERSION=VERSION, DATE=email.utils.formatdate()),
            debian / "changelog",
        )
        install(build_dir, built, "/usr", str(debian / "tmp"))
        folder.mkdir(exist_ok=True)
        subprocess.run(["debian/rules", "binary", f"PACKAGES_DIR={folder.resolve()}"], cwd=work, check=True)
