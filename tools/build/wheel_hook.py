"""Has SCons compile the extension when Hatchling builds a wheel."""

import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileExtension(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if subprocess.run([sys.executable, "-m", "SCons", "-Q", "python", f"python={sys.executable}"]).returncode != 0:
            sys.exit("camwarp did not build. It needs the [base] packages of tools/packages.txt, and Python's headers.")
        extension = f"camwarp/_native{sysconfig.get_config_var('EXT_SUFFIX')}"
        build_data["force_include"][f"build/python/{extension}"] = extension
        build_data.update(pure_python=False, infer_tag=True)
