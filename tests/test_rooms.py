"""Includes follow the rooms of docs/architecture.md."""

import graphlib
import re
from collections import defaultdict
from pathlib import PurePath

from tests.conftest import ROOT
from tools.build.layout import ROOMS

INNER = ["common", "transforms", "msgs", "selfdrive/rig", "selfdrive/pipeline"]
MAY_INCLUDE = {
    "common": [],
    "transforms": ["common"],
    "msgs": ["common"],
    "selfdrive/rig": ["common", "transforms", "msgs"],
    "selfdrive/pipeline": INNER,
    "selfdrive/sources": INNER,
    "selfdrive/daemon": [*INNER, "selfdrive/sources"],
    "selfdrive/recordings": [*INNER, "selfdrive/sources"],
    "selfdrive/bridges": [*INNER, "selfdrive/recordings"],
}


def includes(room):
    for file in sorted((ROOT / room).rglob("*")):
        if file.suffix in (".cc", ".h"):
            for name in re.findall(r'^#include "(.+/.+)"', file.read_text(), re.MULTILINE):
                yield file.relative_to(ROOT), PurePath(name)


def test_no_include_runs_against_the_rooms():
    against = [
        f"{file} includes {header}"
        for room, allowed in MAY_INCLUDE.items()
        for file, header in includes(room)
        if not any(header.is_relative_to(folder) for folder in [room, *allowed])
    ]
    assert against == []


def test_no_folders_include_each_other():
    needs = defaultdict(set)
    for room in ROOMS:
        for file, header in includes(room):
            if header.parent != file.parent:
                needs[file.parent].add(header.parent)
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > len(MAY_INCLUDE)
