"""A copy of a DebianRoot as the disk of a virtual machine, with a root shell on its console."""

import shlex
import shutil
import subprocess

from tests.virtual_machine import DISK_MODULES, GPU_MODULES, kernel, kernel_image, machine_command

MARK = "@@status "
SHELL_UNIT = f"""[Unit]
After=multi-user.target
[Service]
ExecStart=/bin/sh -c 'stty raw -echo; echo; echo {MARK}0; cat | sh'
StandardInput=tty
TTYPath=/dev/ttyS0
"""
# With no udev the gettys would wait for their device. logind would load drm, which the daemon's unit must see to.
MASKED = ["getty.target", "systemd-logind.service"]


class DebianMachine:
    def __init__(self, root, folder, units):
        """`units` maps names to the text of units that start at boot, or to None for an installed one."""
        self.qemu = None
        copy, disk = folder / "root", folder / "disk.img"
        subprocess.run(["cp", "-al", root.folder, copy], check=True)  # Hard links: files may only be added below.
        for cache in ("var/cache/apt", "var/lib/apt/lists"):
            shutil.rmtree(copy / cache)
        release = kernel_image().name.removeprefix("vmlinuz-")
        (copy / "lib/modules" / release).mkdir(parents=True)
        for module in GPU_MODULES:
            shutil.copy(kernel() / f"{module}.ko", copy / "lib/modules" / release)
        subprocess.run(["depmod", "-b", copy, release], check=True, capture_output=True)
        for name, text in {**units, "shell.service": SHELL_UNIT}.items():
            if text:
                (copy / "etc/systemd/system" / name).write_text(text + "[Install]\nWantedBy=multi-user.target\n")
            subprocess.run(["systemctl", "--root", copy, "-q", "enable", name], check=True)
        subprocess.run(["systemctl", "--root", copy, "-q", "mask", *MASKED], check=True)
        subprocess.run(["mkfs.ext4", "-q", "-d", copy, disk, "2G"], check=True)
        shutil.rmtree(copy)

        # With these options, only what a program has synced is on the disk at a power cut.
        script = "mkdir /disk; mount -o commit=600,noauto_da_alloc /dev/vda /disk\n"
        script += "exec switch_root /disk /lib/systemd/systemd"
        self.command = machine_command(folder, DISK_MODULES, ["mkdir", "switch_root"], script)
        self.command += ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]
        self.disk = disk

    def boot(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "errors": "replace"}
        self.qemu = subprocess.Popen(self.command, **pipes)
        self.read_answer()

    def read_answer(self):
        output = ""
        for line in self.qemu.stdout:
            if line.startswith(MARK):
                return int(line.removeprefix(MARK)), output[:-1]
            output += line
        raise AssertionError(f"the machine stopped:\n{output}")

    def run(self, script, user="root", status=0):
        """Runs shell commands inside, and returns what they printed."""
        command = f"setpriv --reuid={user} --regid={user} --init-groups sh -ec {shlex.quote(script)}"
        print(f"{{ {command}; printf '\\n{MARK}%d\\n' $?; }} </dev/null 2>&1 | cat", file=self.qemu.stdin, flush=True)
        returncode, output = self.read_answer()
        assert status in (None, returncode), f"{script}\n{output}"
        return output

    def cut_power(self):
        """What the guest has not written to its disk is lost."""
        if self.qemu:
            self.qemu.kill()
            self.qemu.wait()

    def remove(self):
        self.cut_power()
        self.disk.unlink()
