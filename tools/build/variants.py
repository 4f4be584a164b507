"""Compilers and flags for each way of building."""

import os
import platform
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# What tools/setup fetches beside the system's packages.
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "camwarp"
SYSROOT = CACHE / "sysroot-arm64"


@dataclass(frozen=True)
class Variant:
    name: str
    compiler: str = os.environ.get("CXX", "g++")
    archiver: str = "ar"
    machine: str = platform.machine()
    flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)

    def configure(self, env: Any) -> None:
        launcher = "ccache " if shutil.which("ccache") else ""
        env.Replace(CXX=launcher + self.compiler, LINK=self.compiler, AR=self.archiver)
        if "clang" in self.compiler:
            env.Append(CCFLAGS=["-includetools/build/old_capnp.h"])
        includes = (SYSROOT if self.name == "aarch64" else Path("/")) / "usr/include"
        env.Append(CCFLAGS=[*self.flags, f"-isystem{includes}/eigen3"], LINKFLAGS=[*self.flags, *self.link_flags])


VARIANTS = [
    Variant("release"),
    Variant("asan", flags=["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"]),
    Variant("tsan", flags=["-fsanitize=thread", "-Wno-tsan", "-g1"]),
    Variant(
        "fuzz",
        compiler="clang++-19",
        flags=["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", "-gline-tables-only"],
    ),
    Variant(
        "aarch64",
        compiler="aarch64-linux-gnu-g++",
        archiver="aarch64-linux-gnu-ar",
        machine="aarch64",
        flags=[f"--sysroot={SYSROOT}"],
        link_flags=[f"-Wl,-rpath-link,{SYSROOT}/{folder}/aarch64-linux-gnu" for folder in ("lib", "usr/lib")],
    ),
]


def by_name(name: str) -> Variant:
    for variant in VARIANTS:
        if variant.name == name:
            return variant
    raise SystemExit(f"unknown variant {name!r}; choose from {', '.join(v.name for v in VARIANTS)}")


def opencv_prefix() -> Path:
    """The benchmark's peer: OpenCV 5 where tools/setup could fetch it, else the system's."""
    return CACHE / "opencv5" if (CACHE / "opencv5/include").is_dir() else Path("/usr")
