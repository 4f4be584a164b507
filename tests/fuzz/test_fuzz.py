"""Runs every fuzzer at once, for CAMWARP_FUZZ_SECONDS (default 60). Corpora and finds stay in build/fuzz/."""

import os
import re
import subprocess

import pytest

from tests.conftest import ROOT
from tests.fuzz import seeds

SECONDS = int(os.environ.get("CAMWARP_FUZZ_SECONDS", "60"))
WORK = ROOT / "build/fuzz"

pytestmark = [pytest.mark.full, pytest.mark.timeout(SECONDS + 1800)]


def start(target):
    corpus = WORK / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds.BY_TARGET[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={SECONDS}", "-timeout=60", "-max_len=8192", "-rss_limit_mb=2560"]
    with (WORK / f"{target}.log").open("w") as log:
        command = [WORK / f"bin/fuzz_{target}", corpus, f"-artifact_prefix={WORK}/{target}-", *limits]
        return subprocess.Popen(command, stderr=log)


@pytest.fixture(scope="module")
def fuzzers():
    subprocess.run(["scons", "-Q", "variant=fuzz", "fuzzers"], cwd=ROOT, check=True)
    running = {target: start(target) for target in seeds.BY_TARGET}
    yield running
    for process in running.values():
        process.kill()
        process.wait()


@pytest.mark.parametrize("target", seeds.BY_TARGET)
def test_fuzzer_finds_nothing(fuzzers, target):
    status = fuzzers[target].wait()
    log = (WORK / f"{target}.log").read_text(errors="replace")
    assert status == 0, log[-4000:]
    assert re.search(r"Done \d{3,} runs", log)
