"""Which sources make which target, and what each is compiled and linked with."""

from pathlib import Path
from typing import Any

VERSION = "0.1.0"
ROOMS = ["common", "transforms", "msgs", "selfdrive", "tools"]
DAEMON_MAIN = Path("selfdrive/camwarpd.cc")
CORE_LIBRARIES = ["capnp", "kj", "zmq", "yaml-cpp", "pugixml", "sleef", "OpenCL", "systemd", "xxhash", "fmt"]
MEDIA_LIBRARIES = ["avdevice", "avformat", "avcodec", "swscale", "avutil", "turbojpeg", "zstd", "bz2"]

# A source named *_TARGET.cc is built only for its machine, with these flags. Callers check the CPU first.
SIMD_TARGETS = {
    "avx2": ("x86_64", ["-mavx2", "-mfma", "-mtune=haswell"]),
    "avx512": ("x86_64", ["-mavx512vbmi", "-mavx512bw", "-mavx512vl", "-mfma", "-mtune=icelake-server"]),
    "neon": ("aarch64", []),
}


def sources_in(*folders: str) -> list[Path]:
    return sorted(source for folder in folders for source in Path(folder).rglob("*.cc"))


def simd_target(source: Path) -> tuple[str, list[str]] | None:
    return SIMD_TARGETS.get(source.stem.rpartition("_")[2]) if source.parts[0] == "transforms" else None


def library_sources(machine: str) -> list[Path]:
    rooms = [f"selfdrive/{room}" for room in ("rig", "pipeline", "sources", "daemon")]
    sources = sources_in("common", "transforms", "msgs", *rooms)
    return [s for s in sources if (simd_target(s) or (machine, []))[0] == machine]


def media_sources() -> list[Path]:
    """Video, logs and routes: shared by the command and the Python package, and kept out of the daemon."""
    return sources_in("selfdrive/recordings", "tools/media")


def fuzzed_sources() -> list[Path]:
    """The parsers and what they call, and no more: instrumented code is slow to compile."""
    files = [
        *(f"transforms/{name}.cc" for name in ("color", "sampling", "tensor_format")),
        *(f"msgs/{name}.cc" for name in ("codec", "internal/endpoint", "internal/wire")),
        *(f"selfdrive/recordings/cwlog/{name}.cc" for name in ("log_format", "log_reader", "log_records")),
        *(f"selfdrive/recordings/route/{name}.cc" for name in ("openpilot_log", "route_files")),
        "selfdrive/recordings/picture.cc",
        "selfdrive/sources/openpilot/events.cc",
    ]
    whole_folders = sources_in("common", "transforms/geometry", "selfdrive/rig")
    return [s for s in whole_folders + [Path(file) for file in files] if s.stem != "flags"]


def schemas() -> list[Path]:
    return sorted(schema for room in ("msgs", "selfdrive") for schema in Path(room).rglob("*.capnp"))


def opencl_kernels() -> list[Path]:
    return sorted(kernel for folder in ("transforms", "tools") for kernel in Path(folder).rglob("*.cl"))


def flags_for(source: Path, machine: str) -> list[str]:
    if source.parts[0] == "tests":
        return ["-O0"]  # Tests take far longer to optimise than to run.
    if source.name == "kernels_portable.cc":
        # GCC 12 miscompiles its own overflow checks on vectors wider than the target's. AVX2 checks the same loops.
        return ["-O3", "-fno-sanitize=signed-integer-overflow"]
    if source.parts[0] == "transforms":
        return ["-O3", *(simd_target(source) or (machine, []))[1]]
    return ["-O2"]


def embed_as_string(target: list[Any], source: list[Any], env: Any) -> None:
    """SCons action: wraps a text file as a C++ raw string literal."""
    Path(str(target[0])).write_text(f'R"embedded({Path(str(source[0])).read_text()})embedded"\n')
