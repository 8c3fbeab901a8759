"""A cell has the number and the lines that the user sees, with any version of IPython."""

import json

import pytest

import jitprof
from jitprof.analysis.places import place
from support.programs import command, python

RUN_CELLS = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from ipykernel.compiler import XCachingCompiler

options = {"compiler_class": XCachingCompiler} if sys.argv[1] == "notebook" else {}
shell = InteractiveShell.instance(**options)
for cell in json.load(sys.stdin):
    shell.run_cell(cell, store_history=True).raise_error()
"""
WORK = "def work():\n    sum(range(10**7))"
KERNEL = """from numba import njit
@njit
def step(x):
    return 3.9 * x * (1.0 - x)"""
CALLER = """@njit
def kernel(n):
    x = 0.5
    for _ in range(n):
        x = step(x)
    return x"""


@pytest.fixture(params=["notebook", "terminal"])
def run_cells(request, tmp_path):
    pytest.importorskip("ipykernel")

    def run_cells(*cells):
        options = {"env": {"IPYTHONDIR": str(tmp_path)}, "input": json.dumps(cells)}
        result = python("-c", RUN_CELLS, request.param, cwd=tmp_path, **options)
        assert (result.returncode, result.stderr) == (0, ""), result.stdout

    return run_cells


def title_and_places(recording):
    """The places are those of cells in the heaviest stack, from the profiled code down."""
    profile = jitprof.load(recording)
    frames = max(profile.stacks, key=lambda each: each.seconds).frames
    places = [place(each.file, each.line, None) for each in frames]
    return profile._runs[0].info["command"], [x for x in places if x.startswith("In [")][-2:]


def test_numbers_follow_the_prompts_when_cells_are_run_again(run_cells, tmp_path):
    profiled = "%%jitprof -o out\nwork()"
    run_cells(WORK, "%load_ext jitprof", profiled, WORK, profiled)
    assert title_and_places(tmp_path / "out~") == ("In [3]", ["In [3]:2", "In [1]:2"])
    assert title_and_places(tmp_path / "out") == ("In [5]", ["In [5]:2", "In [4]:2"])


def test_lines_are_counted_from_the_top_of_the_cell(run_cells, tmp_path):
    keep = "import IPython.display as module\nkept = []\nmodule.display = kept.append"
    check = """
(frame,) = {x for each in kept[1].stacks for x in each.frames if x.name == "<genexpr>" and x.line}
assert (kept[1]._runs[0].info["command"], frame.file[-6:], frame.line) == ("In [4]", "In [4]", 3)
"""
    line_magic = "a = 1\nb = 2\n%jitprof sum(x for x in range(10**6))"
    cell_magic = "%%jitprof -o out\n\n\nwork()"
    run_cells(f"%load_ext jitprof\n{keep}", WORK, cell_magic, line_magic, check)
    assert title_and_places(tmp_path / "out") == ("In [3]", ["In [3]:4", "In [2]:2"])


def test_a_function_that_was_defined_under_a_magic_has_that_cells_number(run_cells, tmp_path):
    run_cells("%load_ext jitprof", f"%%capture\n{WORK}", "%%jitprof -o out\nwork()")
    assert title_and_places(tmp_path / "out")[1][-1].startswith("In [2]:")


def test_a_profiler_in_a_cell_numbers_its_forked_children_too(run_cells, tmp_path):
    cell = """import jitprof, multiprocessing
with jitprof.Profiler("out", subprocesses=True):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()"""
    run_cells(WORK, cell)
    (work,) = (x for x in jitprof.load(tmp_path / "out").functions if x.name == "work")
    assert place(work.file, None, None) == "In [1]"


def test_kernels_have_their_numbers_in_source_machine_code_and_compiles(run_cells, tmp_path):
    run_cells("%load_ext jitprof", KERNEL, CALLER, "%%jitprof -o out\nkernel(100_000_000)")
    source = command("annotate", "out", cwd=tmp_path).stdout
    machine = command("annotate", "out", "--asm", cwd=tmp_path).stdout
    compiles = command("report", "out", "--view", "compile", cwd=tmp_path).stdout
    assert "return 3.9 * x * (1.0 - x)" in source
    for text in source, machine, compiles:
        assert "In [2]:" in text
        assert "In [3]:1" in text
        assert "ipykernel_" not in text


def test_a_comparison_matches_a_function_whose_cell_has_a_new_number(run_cells, tmp_path):
    profiled = "%%jitprof -o out\nwork()"
    run_cells("%load_ext jitprof", WORK, profiled, WORK + "  # edited", profiled)
    rows = json.loads(command("diff", "out~", "out", "--json", cwd=tmp_path).stdout)["functions"]
    assert [row["name"] for row in rows].count("work") == 1
