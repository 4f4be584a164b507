"""Counts the instructions in the NEON sampling loops and asks llvm-mca what a Neoverse N1 would make of them.

Run it from the repository's root after `tools/setup test full`. The figures are estimates with every load in L1.
"""

import re
import subprocess

OBJECT = "build/aarch64/obj/transforms/cpu/kernels_neon.o"
SAMPLES_PER_ROUND = 32
LOADINGS = {0: "One window", 1: "Two windows", 4: "A stack of two", 5: "A stack of three", 7: "One wide window"}
LOADINGS |= {8: "Each sample alone", 9: "Each sample alone"}
TWO_ROW_LOOP = re.compile(r"sample_batch<.*Neon, (\d+), ([12]), false>.*>:\n((?:.+\n)+)")


def output_of(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, check=True, capture_output=True, text=True).stdout


def loop_of(function: str) -> list[str]:
    """The instructions of the function's longest loop. Its prefetches are counted once."""
    lines = [(int(address, 16), text) for address, text in re.findall(r"^ *([0-9a-f]+):\t(.+)$", function, re.M)]
    branch = re.compile(r"(?:b|b\.\w+|cbn?z\s+\w+,)\s+([0-9a-f]+) ")
    loops = [(int(m[1], 16), at) for at, text in lines if (m := branch.match(text)) and int(m[1], 16) < at]
    start, end = max(loops, key=lambda loop: loop[1] - loop[0])
    return ["b.ne ." if branch.match(text) else text for at, text in lines if start <= at <= end]


def cycles_per_round(loop: list[str]) -> float:
    report = output_of("llvm-mca-19", "-mtriple=aarch64", "-mcpu=neoverse-n1", "-iterations=200", text="\n".join(loop))
    return int(report.split("Total Cycles:")[1].split()[0]) / 200


def main() -> None:
    output_of("scons", "-Q", "variant=aarch64", OBJECT)
    listing = output_of("aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", OBJECT)
    print("| Loop | Instructions a sample | Cycles a sample |\n|---|---|---|")
    for loading, channels, body in sorted(TWO_ROW_LOOP.findall(listing), key=lambda found: found[1::-1]):
        if int(loading) not in LOADINGS or (loading, channels) in (("8", "2"), ("9", "1")):
            continue
        loop, samples = loop_of(body), SAMPLES_PER_ROUND * int(channels)
        if sum(text.startswith(("rshrn", "uqrshrn")) for text in loop) * 8 != samples:
            raise SystemExit(f"the loop of loading {loading} does not make {samples} samples")
        name = f"{LOADINGS[int(loading)]}, {'Y' if channels == '1' else 'U and V'}"
        print(f"| {name} | {len(loop) / samples:.1f} | {cycles_per_round(loop) / samples:.1f} |")


if __name__ == "__main__":
    main()
