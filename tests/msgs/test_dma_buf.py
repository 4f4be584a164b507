"""Real dma-bufs as slots. Few test machines can make one, so this boots Debian's kernel under qemu and loads vgem."""

import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.conftest import BIN
from tools.build.variants import CACHE

MODULES = ["drm", "drm_shmem_helper", "vgem"]
PROGRAMS = [BIN / "camwarpd", BIN / "dma_buf_camera", "sh", "mount", "insmod", "grep"]
FRAMES = 12
RIG = """
cameras: {cam: {size: [64, 32]}}
outputs: {copy: {camera: cam, size: [64, 32], view: {type: resize}, layout: nv12}}
"""
INIT = f"""#!/bin/sh
export PATH=/bin CAMWARP_BUS=/bus
mount -t proc proc /proc; mount -t devtmpfs dev /dev; mount -t sysfs sys /sys
for module in {" ".join(MODULES)}; do insmod /$module.ko; done
camwarpd --config /rig.yaml --backend cpu &
daemon=$!
for how in begin slots; do
  dma_buf_camera /dev/dri/card0 {FRAMES} $how
  echo "$how ended with $?, and the daemon maps $(grep -c /dmabuf /proc/$daemon/maps) dma-bufs"
done
"""


def kernel():
    folder = CACHE / "debian-kernel"
    if not folder.is_dir():
        depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            subprocess.run(["apt-get", "download", re.search(r"Depends: (\S+)", depends)[1]], cwd=work, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(work).glob("*.deb"), f"{work}/all"], check=True)
            kept = Path(work, "kept")
            kept.mkdir()
            for name in ["vmlinuz-*", *(f"{module}.ko" for module in MODULES)]:
                next(Path(work, "all").rglob(name)).rename(kept / name.removesuffix("-*"))
            kept.rename(folder)
    return folder


def add_program(program, root):
    path = shutil.which(program)
    shutil.copy(path, root / "bin")
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", path], text=True)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the virtual machine is x86-64")
def test_frames_in_dma_bufs_become_the_right_tensors(tmp_path):
    root = tmp_path / "root"
    for folder in ("bin", "dev", "proc", "sys"):
        (root / folder).mkdir(parents=True)
    for program in PROGRAMS:
        add_program(program, root)
    for module in MODULES:
        shutil.copy(kernel() / f"{module}.ko", root)
    (root / "rig.yaml").write_text(RIG)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run("find . | cpio -o -H newc --quiet >../initrd", shell=True, cwd=root, check=True)

    machine = ["qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-nographic", "-nic", "none", "-no-reboot"]
    machine += ["-kernel", kernel() / "vmlinuz", "-initrd", tmp_path / "initrd"]
    machine += ["-append", "console=ttyS0 loglevel=0 panic=-1"]
    console = subprocess.run(machine, stdin=subprocess.DEVNULL, capture_output=True, timeout=600).stdout.decode()
    print(console)
    for how in ("begin", "slots"):
        assert f"{how} ended with 0, and the daemon maps 3 dma-bufs" in console
    tensors = [tuple(map(int, found)) for found in re.findall(r"frame (\d+) has bytes (\d+) to (\d+)", console)]
    assert tensors == [(frame_id, frame_id, frame_id) for frame_id in range(FRAMES)] * 2
