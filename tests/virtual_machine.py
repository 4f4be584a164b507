"""Debian's kernel under qemu's emulation, with no network: for what a container cannot show."""

import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tools.build.variants import CACHE

# Each in the order of loading.
GPU_MODULES = ["drm", "drm_shmem_helper", "vgem"]
DISK_MODULES = [
    *("virtio_ring", "virtio", "virtio_pci_modern_dev", "virtio_pci_legacy_dev", "virtio_pci", "virtio_blk"),
    *("crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"),
]
CAMERA_MODULES = [
    *("mc", "videodev", "rc-core", "cec", "v4l2-dv-timings", "v4l2-tpg"),
    *(f"videobuf2-{part}" for part in ("common", "memops", "vmalloc", "dma-contig", "v4l2")),
    "vivid",
]

needs_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the virtual machine is x86-64")


def kernel():
    """A folder with vmlinuz-RELEASE and the modules above."""
    folder = CACHE / "debian-kernel"
    names = ["vmlinuz-*", *(f"{module}.ko" for module in GPU_MODULES + DISK_MODULES + CAMERA_MODULES)]
    if not all(any(folder.glob(name)) for name in names):
        depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            subprocess.run(["apt-get", "download", re.search(r"Depends: (\S+)", depends)[1]], cwd=work, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(work).glob("*.deb"), f"{work}/all"], check=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for name in names:
                shutil.move(next(Path(work, "all").rglob(name)), folder)
    return folder


def kernel_image():
    return next(kernel().glob("vmlinuz-*"))


def add_program(program, root):
    """Or a library, by its path."""
    path = shutil.which(program) or program
    shutil.copy(path, root / "bin")
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", path], text=True)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def machine_command(folder, modules, programs, script):
    """Makes an initrd in `folder` that loads `modules` and runs `script`. The console is qemu's stdin and stdout.

    A module's name may be followed by its parameters.
    """
    root = folder / "initrd"
    for name in ("bin", "dev", "proc", "sys"):
        (root / name).mkdir(parents=True)
    for program in ["sh", "mount", "insmod", *programs]:
        add_program(program, root)
    for module in modules:
        shutil.copy(kernel() / f"{module.split()[0]}.ko", root)
    loading = "; ".join("insmod /{}.ko {}".format(*module.partition(" ")[::2]) for module in modules)
    (root / "init").write_text(
        f"""#!/bin/sh
        export PATH=/bin
        mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t sysfs sys /sys
        {loading}
        {script}\n"""
    )
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd.cpio", shell=True, cwd=root, check=True)
    command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-no-reboot"]
    command += ["-nodefaults", "-display", "none", "-serial", "stdio"]
    command += ["-kernel", kernel_image(), "-initrd", folder / "initrd.cpio"]
    return [*command, "-append", "console=ttyS0 loglevel=0 panic=-1 systemd.show_status=no"]
