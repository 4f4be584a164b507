"""docs/commands.md against the program's own help."""

import re

from tests.conftest import ROOT, camwarp


def test_the_page_names_every_command_and_flag_and_no_other():
    page = (ROOT / "docs/commands.md").read_text()
    sections = dict(re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", page, re.M))
    commands = re.findall(r"^  (\w+) ", camwarp("--help").stdout, re.M)
    assert "warp" in commands
    known = set()
    for command in commands:
        own = next(text for title, text in sections.items() if command in title.split())
        flags = set(re.findall(r"^ +(?:-\w,)?(--[\w-]+)", camwarp(command, "--help").stdout, re.M))
        listed = set(re.findall(r"--[\w-]+", own + sections["Common to all"] + sections["Inputs"]))
        assert flags - listed <= {"--help", "--version"}, command
        known |= flags
    assert set(re.findall(r"--\w[\w-]+", page)) <= known
