"""What it takes to compile the Python extension for one interpreter."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.build.variants import CACHE

PACKAGE = Path("tools/python/camwarp")
PROBE = """
import importlib.util, json, sysconfig
nanobind = importlib.util.find_spec("nanobind")
print(json.dumps(nanobind and [nanobind.origin, sysconfig.get_path("include"), sysconfig.get_config_var("EXT_SUFFIX")]))
"""


@dataclass(frozen=True)
class Interpreter:
    nanobind: Path
    include: Path
    suffix: str  # Of an extension's file name.

    @property
    def flags(self) -> list[str]:
        folders = [self.include, self.nanobind / "include", self.nanobind / "ext/robin_map/include"]
        return [*(f"-isystem{folder}" for folder in folders), "-fvisibility=hidden", "-fno-strict-aliasing", "-DNDEBUG"]


def default_executable() -> str:
    """The one that runs the tests, once tools/setup has made it."""
    own = CACHE / "venv/bin/python"
    return str(own) if own.exists() else sys.executable


def probe(executable: str) -> Interpreter | None:
    """None if it lacks nanobind."""
    found = json.loads(subprocess.check_output([executable, "-c", PROBE]))
    return Interpreter(Path(found[0]).parent, Path(found[1]), found[2]) if found else None


def package_files() -> list[Path]:
    return [*sorted(file for file in PACKAGE.glob("*") if file.is_file()), Path("msgs/bus.capnp")]
