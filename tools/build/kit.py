"""Packs the programs of `scons kit` with every library that they load. tools/kit runs this."""

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tools.build import layout, variants

# A GPU's driver may need the machine's own versions of these, so kit_run.sh takes the kit's only where it must.
SPARES = {
    "opencl": r"libOpenCL\..*",
    "c++": r"lib(stdc\+\+|gcc_s)\..*",
    "c": r"ld-linux.*|lib(c|m|dl|rt|pthread)\.so.*",
}
# Drivers load these, and an older machine's do not work with a newer libc.
FOR_DRIVERS = ["libdl.so.2", "librt.so.1", "libpthread.so.0"]


def needed_by(binary: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.+)\]", subprocess.check_output(["readelf", "--dynamic", binary], text=True))


def libraries_of(programs: list[Path], folders: list[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    wanted = FOR_DRIVERS + [name for program in programs for name in needed_by(program)]
    while wanted:
        if (name := wanted.pop()) in found:
            continue
        places = [folder / name for folder in folders if (folder / name).exists()]
        if not places:
            raise SystemExit(f"{name} is in none of {', '.join(map(str, folders))}. Run tools/setup test.")
        found[name] = places[0]
        wanted += needed_by(places[0])
    return found


def make_kit(variant: variants.Variant, programs: list[Path], folder: Path) -> Path:
    root = Path("/") if variant.name == "release" else variants.SYSROOT
    folders = [root / lib / f"{variant.machine}-linux-gnu" for lib in ("usr/lib", "lib")]
    archive = folder / f"camwarp-kit-{layout.VERSION}-{variant.machine}.tar.gz"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        kit = Path(temporary, "camwarp-kit")
        files = {kit / "bin" / program.name: program for program in programs}
        for name, library in libraries_of(programs, folders).items():
            spare = next((f"spare/{kind}" for kind, names in SPARES.items() if re.fullmatch(names, name)), "lib")
            files[kit / spare / name] = library
        for target, source in {**files, kit / "run": Path(__file__).with_name("kit_run.sh")}.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            target.chmod(0o755)
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(kit, kit.name)
    return archive


def main() -> None:
    variant = variants.by_name(sys.argv[1])
    programs = Path("build", "" if variant.name == "release" else variant.name, "bin/kit")
    archive = make_kit(variant, [programs / "camwarp", programs / "camwarp_bench"], Path("dist"))
    print(f"{archive} ({archive.stat().st_size / 1e6:.0f} MB). Unpack it on the machine, and start camwarp-kit/run.")


if __name__ == "__main__":
    main()
