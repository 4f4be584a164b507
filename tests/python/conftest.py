import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.fixture(autouse=True)
def package_for_children(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "build/python"), prepend=os.pathsep)


@pytest.fixture
def python():
    """Runs another interpreter to its end and checks its exit status."""

    def run(*args, status=0):
        done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
