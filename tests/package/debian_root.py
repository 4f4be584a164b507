"""A minimal Debian in a folder, with nothing of the checkout."""

import os
import platform
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

from tests.conftest import wait_until
from tools.build.variants import CACHE

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
HOST_RELEASE = platform.freedesktop_os_release().get("VERSION_CODENAME")

needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or platform.freedesktop_os_release()["ID"] != "debian",
    reason="a fresh Debian root is made by root, from the mirror of a Debian host",
)


def mirror():
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {HOST_RELEASE}", "Component: main"]
    return subprocess.check_output(query, text=True).split()[0]


def minimal_root(release):
    base = CACHE / f"minbase-{release}"
    if not base.is_dir():
        partial = base.with_suffix(".part")
        shutil.rmtree(partial, ignore_errors=True)
        subprocess.run(["debootstrap", "--variant=minbase", release, partial, mirror()], check=True)
        partial.rename(base)
    return base


class DebianRoot:
    """chroot() runs commands on the host's network. After boot(), run() does under its own systemd, with none."""

    def __init__(self, folder, release=HOST_RELEASE):
        self.folder = folder
        self.nspawn = None
        subprocess.run(["cp", "-a", minimal_root(release), folder], check=True)
        (folder / "etc/apt/apt.conf.d/lean").write_text('APT::Install-Recommends "0"; Acquire::Languages "none";\n')
        (folder / "etc/dpkg/dpkg.cfg.d/lean").write_text("force-unsafe-io\n")
        for name in ("etc/hosts", "etc/resolv.conf"):
            shutil.copyfile(Path("/", name), folder / name)
        shutil.copyfile(ssl.get_default_verify_paths().cafile, folder / "etc/host-certificates.crt")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.nspawn and self.nspawn.poll() is None:
            self.nspawn.terminate()  # An orderly shutdown.
            self.nspawn.wait()
        shutil.rmtree(self.folder)

    def chroot(self, script, shared=None):
        """`shared` maps folders inside to the host's. Mounts and processes end with the script."""
        mounts = []
        for inside, outside in {"dev": "/dev", "sys": "/sys", **(shared or {})}.items():
            (self.folder / inside).mkdir(parents=True, exist_ok=True)
            mounts.append(shlex.join(["mount", "--rbind", str(outside), inside]))
        # A real root, since the kernel refuses new namespaces to a process in a chroot.
        enter = [
            "mount --bind . .",
            'cd "$PWD"',
            *mounts,
            "mount -t proc proc proc",
            "pivot_root . mnt",
            "umount -l /mnt",
        ]
        command = [
            "unshare",
            "--mount",
            "--pid",
            "--fork",
            "--kill-child",
            "bash",
            "-ec",
            "\n".join([*enter, "cd /", script, "true"]),
        ]
        environment = {**ENVIRONMENT, "HOME": "/root", "PIP_CERT": "/etc/host-certificates.crt"}
        subprocess.run(command, cwd=self.folder, env=environment, check=True)

    def boot(self):
        command = ["systemd-nspawn", "--boot", "--directory", self.folder, "--private-network", "--console=pipe"]
        command += ["--register=no", "--keep-unit", "--link-journal=no"]
        self.nspawn = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        self.init_pid = wait_until(self.find_init, "the container's systemd", 120)
        state = lambda: self.run("systemctl is-system-running", status=None).strip()  # noqa: E731
        wait_until(lambda: state() in ("running", "degraded"), "the boot", 120)

    def find_init(self):
        assert self.nspawn.poll() is None, "systemd-nspawn cannot run here"
        children = subprocess.run(["pgrep", "-xP", str(self.nspawn.pid), "systemd"], capture_output=True, text=True)
        return children.stdout.strip()

    def start(self, script, user="root"):
        command = ["nsenter", "--target", self.init_pid, "--all", "--root", "--wd"]
        command += ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "sh", "-ec", script]
        return subprocess.Popen(command, env=ENVIRONMENT, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def run(self, script, user="root", status=0):
        """Runs shell commands inside, and returns what they printed."""
        process = self.start(script, user)
        output = process.communicate()[0]
        assert status in (None, process.returncode), f"{script}\n{output}"
        return output
