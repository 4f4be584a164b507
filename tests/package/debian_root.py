"""A fresh Debian 12 in a folder, booted with its own systemd, no network and nothing of the checkout."""

import shutil
import subprocess
from pathlib import Path

from tests.conftest import wait_until
from tools.build.variants import CACHE

RELEASE = "bookworm"
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}


def mirror():
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {RELEASE}", "Component: main"]
    return subprocess.check_output(query, text=True).split()[0]


def base_root():
    base = CACHE / f"debian-{RELEASE}"
    if not base.is_dir():
        partial = base.with_suffix(".part")
        shutil.rmtree(partial, ignore_errors=True)
        command = ["debootstrap", "--variant=minbase", "--include=systemd,dbus", RELEASE, partial, mirror()]
        subprocess.run(command, check=True)
        partial.rename(base)
    return base


class DebianRoot:
    def __init__(self, folder):
        self.folder = folder
        self.nspawn = None
        subprocess.run(["cp", "-a", base_root(), folder], check=True)
        (folder / "etc/apt/sources.list").write_text(f"deb {mirror()} {RELEASE} main\n")
        (folder / "etc/apt/apt.conf.d/lean").write_text('APT::Install-Recommends "0"; Acquire::Languages "none";\n')
        (folder / "etc/dpkg/dpkg.cfg.d/lean").write_text("force-unsafe-io\n")
        for name in ("etc/hosts", "etc/resolv.conf"):
            shutil.copyfile(Path("/", name), folder / name)

    def download(self, *packages):
        """Before boot(), while there is a network."""
        for arguments in (["update"], ["install", "--download-only", "-y", *packages]):
            subprocess.run(["chroot", self.folder, "apt-get", "-qq", *arguments], check=True)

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

    def remove(self):
        if self.nspawn and self.nspawn.poll() is None:
            self.nspawn.terminate()  # An orderly shutdown.
            self.nspawn.wait()
        shutil.rmtree(self.folder)
