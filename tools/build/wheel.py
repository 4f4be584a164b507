"""The PEP 517 backend: has SCons build the Python package, and packs it with the libraries that it loads.

The distribution's FFmpeg itself links the OpenCL loader and X11, so a wheel without them would not import on a bare
server. auditwheel would still leave out X11, GL and GLib.
"""

import base64
import hashlib
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

from tools.build import python
from tools.build.layout import VERSION

NAME = f"camwarp-{VERSION}"
# glibc and the compiler's runtime: a process can have only one of each.
SYSTEM_LIBRARIES = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+))\.so\b")


def metadata() -> str:
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    lines = ["Metadata-Version: 2.2", f"Name: {project['name']}", f"Version: {VERSION}"]
    lines += [f"Summary: {project['description']}", f"Requires-Python: {project['requires-python']}"]
    lines += [f"Requires-Dist: {needed}" for needed in project["dependencies"]]
    for extra, packages in project["optional-dependencies"].items():
        lines += [f"Provides-Extra: {extra}", *(f'Requires-Dist: {needed}; extra == "{extra}"' for needed in packages)]
    return "\n".join(lines) + "\n"


def wheel_tag() -> str:
    interpreter = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    glibc = platform.libc_ver()[1].replace(".", "_")
    return f"{interpreter}-{interpreter}{sys.abiflags}-manylinux_{glibc}_{platform.machine()}"


def bundle_libraries(extension: Path) -> None:
    """Copies them beside it under new names, so that they cannot stand in for those of PyTorch or OpenCV."""
    listing = subprocess.check_output(["ldd", extension], text=True)
    found = {
        name: path for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing) if not SYSTEM_LIBRARIES.match(name)
    }
    renamed = {name: f"libcamwarp-{name.removeprefix('lib')}" for name in found}
    replacements = [word for pair in renamed.items() for word in ("--replace-needed", *pair)]
    (folder := extension.parent / "libs").mkdir()

    def patch(file: Path, *arguments: str) -> None:
        subprocess.run(["patchelf", *arguments, file], check=True)

    for name, path in found.items():
        copy = shutil.copyfile(path, folder / renamed[name])
        patch(copy, "--set-soname", copy.name, *replacements)
        patch(copy, "--set-rpath", "$ORIGIN")
    patch(extension, *replacements)
    patch(extension, "--set-rpath", "$ORIGIN/libs")


def pack(root: Path, wheel: Path) -> None:
    record_name = f"{NAME}.dist-info/RECORD"
    record = [f"{record_name},,"]
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for file in sorted(path for path in root.rglob("*") if path.is_file()):
            archive.write(file, file.relative_to(root))
            digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest()).rstrip(b"=").decode()
            record.append(f"{file.relative_to(root)},sha256={digest},{file.stat().st_size}")
        archive.writestr(record_name, "\n".join(record) + "\n")


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    if subprocess.run([sys.executable, "-m", "SCons", "-Q", "python", f"python={sys.executable}"]).returncode != 0:
        sys.exit("camwarp did not build. It needs the [build] packages of tools/packages.txt, and Python's headers.")
    name = f"{NAME}-{wheel_tag()}.whl"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (package := root / "camwarp").mkdir()
        for file in python.package_files():
            shutil.copy(file, package)
        extension = f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
        bundle_libraries(shutil.copyfile(f"build/python/camwarp/{extension}", package / extension))
        info = root / prepare_metadata_for_build_wheel(folder)
        (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {wheel_tag()}\n")
        pack(root, Path(wheel_directory, name))
    return name


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    (info := Path(metadata_directory, f"{NAME}.dist-info")).mkdir()
    (info / "METADATA").write_text(metadata())
    return info.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    tracked = subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\0")[:-1]
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(Path(sdist_directory, f"{NAME}.tar.gz"), "w:gz") as archive,
    ):
        for file in tracked:
            archive.add(file, f"{NAME}/{file}")
        archive.add(Path(folder, prepare_metadata_for_build_wheel(folder), "METADATA"), f"{NAME}/PKG-INFO")
    return f"{NAME}.tar.gz"
