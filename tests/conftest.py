"""Fixtures for tests that run the real programs."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tools.build.variants import CACHE

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("CAMWARP_BIN", ROOT / "build/bin"))


def wait_until(condition, what="the condition", timeout_s=30):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def camwarp(*args, status=0, **options):
    """Runs the command to its end and checks its exit status, unless that is None."""
    done = subprocess.run([BIN / "camwarp", *map(str, args)], capture_output=True, text=True, **options)
    assert status in (None, done.returncode), done.stderr
    return done


@pytest.fixture(scope="session")
def data():
    folder = ROOT.parent / "shared/data"
    if not folder.is_dir():
        pytest.skip(f"third-party test data is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def models_python():
    """An interpreter that has PyTorch and model libraries, and can import the package in build/python."""
    python = CACHE / "models/bin/python"
    if not python.exists():
        pytest.skip("PyTorch comes from conda-forge: put micromamba on the path and run `tools/setup full`")
    return python


@pytest.fixture
def bus():
    """A bus directory that does not exist yet, with a path short enough for sockets."""
    parent = tempfile.mkdtemp(prefix="cw")
    yield Path(parent) / "bus"
    shutil.rmtree(parent)


@pytest.fixture
def spawn(tmp_path, bus):
    """Starts a built program, killed before the bus goes. `process.output()` is what it has printed so far."""
    processes = []

    def start(program, *args, **options):
        log = tmp_path / f"{Path(program).name}-{len(processes)}.log"
        with log.open("wb") as stream:
            process = subprocess.Popen([BIN / program, *map(str, args)], stdout=stream, stderr=stream, **options)
        process.output = lambda: log.read_text(errors="replace")
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()
        print(f"--- {process.args}\n{process.output()[-4000:]}")
