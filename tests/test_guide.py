"""The code in docs/jit-authors.md: programs and commands run, and excerpts match their files."""

import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from typing import NamedTuple

import pytest

from support.compilers import ROOT
from support.programs import WATCHDOG_SECONDS, run_program

GUIDE = ROOT / "docs" / "jit-authors.md"


class Block(NamedTuple):
    language: str
    file: str
    """Where an excerpt comes from. Its fence names that after the language."""
    text: str


FENCED = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
BLOCKS = [Block(*parts) for parts in FENCED.findall(GUIDE.read_text())]
EXCERPTS = [block for block in BLOCKS if block.file]
COMMANDS = [block for block in BLOCKS if block.language == "sh"]
PROGRAMS = {block: after.text for block, after in pairwise(BLOCKS) if after.language == "output"}


def without_indents(text):
    return re.sub(r"(?m)^ +", "", text)


def test_no_code_goes_unchecked():
    code = {block for block in BLOCKS if block.language not in ("text", "output")}
    assert code == {*EXCERPTS, *COMMANDS, *PROGRAMS} != set()


@pytest.mark.parametrize("excerpt", EXCERPTS, ids=lambda block: block.file)
def test_an_excerpt_matches_its_file(excerpt):
    assert without_indents(excerpt.text) in without_indents((ROOT / excerpt.file).read_text())


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_prints_what_the_guide_says(program, tmp_path):
    assert run_program(tmp_path, program.text) == PROGRAMS[program]


@pytest.mark.parametrize("commands", COMMANDS)
def test_commands_end_in_a_report(commands, tmp_path):
    if "examples/tiny" in commands.text:
        pytest.importorskip("llvmlite")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    these_tools = 'python() { "$PYTHON" "$@"; }; jitprof() { python -m jitprof "$@"; }\n'
    result = subprocess.run(
        ["sh", "-ec", these_tools + commands.text],
        cwd=tmp_path,
        env={**os.environ, "PYTHON": sys.executable},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=WATCHDOG_SECONDS,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    assert re.search(r"%  +(count_down|successor|blit) ", result.stdout)
