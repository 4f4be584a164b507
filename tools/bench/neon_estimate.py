"""Counts the instructions in the NEON sampling loops and asks llvm-mca what a Neoverse N1 would make of them.

Run it from the repository's root after `tools/setup test full`. The figures are estimates with every load in L1.
"""

import re
import subprocess

OBJECT = "build/aarch64/obj/transforms/cpu/kernels_neon.o"
SAMPLES_PER_STEP = 16
TWO_ROW_LOOP = re.compile(r"sample_run<.*Neon, (\d), (true|false), false>.*>:\n((?:.+\n)+)")


def output_of(*command: str, text: str = "") -> str:
    return subprocess.run(command, input=text, check=True, capture_output=True, text=True).stdout


def loop_of(function: str) -> list[str]:
    """The instructions from the target of the function's last backward branch up to that branch."""
    lines = [(int(address, 16), text) for address, text in re.findall(r"^ *([0-9a-f]+):\t(.+)$", function, re.M)]
    branches = [(int(m[1], 16), at) for at, text in lines if (m := re.match(r"b\.\w+\s+([0-9a-f]+) ", text))]
    start, end = [(target, at) for target, at in branches if target < at][-1]
    return [text for at, text in lines if start <= at < end] + ["b.ne ."]


def cycles_per_step(loop: list[str]) -> float:
    report = output_of("llvm-mca-19", "-mtriple=aarch64", "-mcpu=neoverse-n1", "-iterations=200", text="\n".join(loop))
    return int(report.split("Total Cycles:")[1].split()[0]) / 200


def main() -> None:
    output_of("scons", "-Q", "variant=aarch64", OBJECT)
    listing = output_of("aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", OBJECT)
    print("plane        windows   instructions/sample  cycles/sample")
    for windows, interleaved, body in sorted(TWO_ROW_LOOP.findall(listing), key=lambda found: found[1::-1]):
        loop = loop_of(body)
        plane, samples = (
            ("interleaved", 2 * SAMPLES_PER_STEP) if interleaved == "true" else ("planar", SAMPLES_PER_STEP)
        )
        kind = {"5": "wide", "8": "gathered"}.get(windows, windows)
        print(f"{plane:<13}{kind:<10}{len(loop) / samples:>19.1f}{cycles_per_step(loop) / samples:>15.1f}")


if __name__ == "__main__":
    main()
