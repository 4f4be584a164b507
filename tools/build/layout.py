"""Which sources make which target, and what each is compiled and linked with."""

from pathlib import Path
from typing import Any

VERSION = "0.2.0"
ROOMS = ["common", "transforms", "msgs", "selfdrive", "tools"]
DAEMON_MAIN = Path("selfdrive/camwarpd.cc")
PIPELINE_ROOMS = ["selfdrive/rig", "selfdrive/pipeline"]
DAEMON_ROOMS = ["selfdrive/sources", "selfdrive/daemon"]
# Shared by the command and the Python package, and kept out of the daemon.
MEDIA_ROOMS = ["selfdrive/recordings", "tools/media"]

# Their sources differ in flags or in the programs that link them, or repeat a framework's names.
UNJOINED_FOLDERS = ["common", "transforms/cpu", "tests/transforms", "tools/cli", "selfdrive/bridges/gstreamer"]
# GCC takes a joined source for a header. Clang has no such warning.
JOINED_FLAGS = ["-Wno-subobject-linkage", "-Wno-unknown-warning-option"]

COMMON_LIBRARIES = ["xxhash", "fmt"]
KERNEL_LIBRARIES = ["sleef", "OpenCL"]
BUS_LIBRARIES = ["capnp", "kj", "zmq"]
PIPELINE_LIBRARIES = ["yaml-cpp", "pugixml", "z"]
DAEMON_LIBRARIES = ["systemd"]
MEDIA_LIBRARIES = ["avformat", "avcodec", "swscale", "avutil", "jpeg", "zstd", "bz2"]

# A source named *_TARGET.cc is built only for its machine, with these flags. Callers check the CPU first.
SIMD_TARGETS = {
    "avx2": ("x86_64", ["-mavx2", "-mfma", "-mf16c", "-mtune=haswell"]),
    "avx512": ("x86_64", ["-mavx512vbmi", "-mavx512bw", "-mavx512vl", "-mfma", "-mf16c", "-mtune=icelake-server"]),
    "neon": ("aarch64", []),
}


def sources_in(*folders: str) -> list[Path]:
    return sorted(source for folder in folders for source in Path(folder).rglob("*.cc"))


def simd_target(source: Path) -> tuple[str, list[str]] | None:
    return SIMD_TARGETS.get(source.stem.rpartition("_")[2]) if source.parts[0] == "transforms" else None


def sources_for(machine: str, *folders: str) -> list[Path]:
    return [source for source in sources_in(*folders) if (simd_target(source) or (machine, []))[0] == machine]


def by_unit(sources: list[Path]) -> dict[Path, list[Path]]:
    """A folder's sources are compiled as one: most of a file's time goes to the headers that they all include."""
    units: dict[Path, list[Path]] = {}
    for source in sources:
        alone = source.suffix != ".cc" or str(source.parent) in UNJOINED_FOLDERS
        units.setdefault(source if alone else source.parent / "joined.cc", []).append(source)
    return units


def join_sources(target: list[Any], source: list[Any], env: Any) -> None:
    """SCons action."""
    Path(str(target[0])).write_text("".join(f'#include "{name}"\n' for name in source[0].read()))


def schemas() -> list[Path]:
    return sorted(schema for room in ("msgs", "selfdrive") for schema in Path(room).rglob("*.capnp"))


def opencl_kernels() -> list[Path]:
    return sorted(kernel for folder in ("transforms", "tools") for kernel in Path(folder).rglob("*.cl"))


def flags_for(source: Path, machine: str) -> list[str]:
    if source.parts[0] == "tests":
        # Tests take far longer to optimise than to run, and the stand-in drivers among them export their functions.
        return ["-O0", "-fvisibility=default"]
    if source.stem.endswith("_portable"):
        # GCC 12 miscompiles its own overflow checks on vectors wider than the target's. AVX2 checks the same loops.
        return ["-O3", "-fno-sanitize=signed-integer-overflow"]
    if source.parts[0] == "transforms":
        return ["-O3", *(simd_target(source) or (machine, []))[1]]
    return ["-O2"]


def embed_as_string(target: list[Any], source: list[Any], env: Any) -> None:
    """SCons action: wraps a text file as a C++ raw string literal."""
    Path(str(target[0])).write_text(f'R"embedded({Path(str(source[0])).read_text()})embedded"\n')
