"""A token beside the sampled code is in no recording, and in nothing that is made from one."""

import json
import signal
import sys

import pytest

import jitprof
from jitprof.analysis.options import Options
from jitprof.recording.constants import Tag
from jitprof.recording.contents import parse
from jitprof.recording.framing import Records
from jitprof.reports.html.data import profile_data
from support.live import RECORDING, running, wait_for
from support.programs import command, profile_program, python, write_program
from support.sources import texts

PROGRAM = """
import time
TOKEN = "hunter2-1"  # hunter2-2

def unused():
    return "hunter2-3"

class Client:
    key = "hunter2-4"

    def work(self):
        end = time.process_time() + 0.1
        while time.process_time() < end: sum(range(99))

password = "hunter2-5"; Client().work()
# hunter2-6
total = sum(
    range(5_000_000)
)
"""


def assert_no_token(path):
    data = path.read_bytes()
    assert b"hunter2" not in data
    assert Tag.SOURCE not in {tag for tag, _ in Records(data, 16)}  # that one is compressed


@pytest.mark.short
def test_annotate_and_the_page_show_what_was_sampled_and_nothing_else(tmp_path):
    profile = profile_program(tmp_path, PROGRAM)
    assert_no_token(tmp_path / "out.jitprof")
    shown = command("annotate", "out.jitprof", "--json", cwd=tmp_path).stdout
    lines = {x["name"]: [y["text"] for y in x["lines"]] for x in json.loads(shown)["functions"]}
    assert lines["Client.work"] == PROGRAM.splitlines()[10:13]
    assert lines["<module>"][-3:] == ["total = sum(", "    range(5_000_000)", ")"]
    assert lines["<module>"][-4].endswith("...; Client().work()")
    rows = command("annotate", "out.jitprof", "<module>", cwd=tmp_path).stdout.splitlines()
    assert rows[-4].strip() == "..."
    page = str(profile_data(profile, Options()).facts)
    assert "range(5_000_000)" in page
    assert "hunter2" not in page


@pytest.mark.short
def test_the_code_after_c_is_cut_by_statement(tmp_path):
    code = "key = 'hunter2'; sum(range(5_000_000)); exec('sum(range(3_000_000))')"
    assert command("run", "-q", "-o", "out", "-c", code, cwd=tmp_path).stderr == ""
    assert_no_token(tmp_path / "out")
    assert "...; sum(range(5_000_000))" in command("annotate", "out", cwd=tmp_path).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGKILL")
def test_a_killed_process_has_the_kernels_that_ran_and_no_other_text(tmp_path):
    pytest.importorskip("numba")
    helper = "@register_jitable\ndef rest(x):\n    return 1.0 - x\n"
    helper += "@njit\ndef step(x):\n    return 3.9 * x * rest(x)\n"
    imports = "from numba import njit\nfrom numba.extending import register_jitable\n"
    write_program(tmp_path, f"{imports}KEY = 'hunter2'\n{helper}", "helpers.py")
    kernel = "@njit\ndef kernel(x):\n    while x > 0:\n        x = helpers.step(x)\n"
    source = f"""
import helpers
from numba import njit
KEY = "hunter2"
@njit("void()")
def never_run():
    "hunter2"
{kernel}
kernel(0.0)
print("ready")
kernel(0.5)
"""
    path = tmp_path / RECORDING
    with running(tmp_path, source, run=[]) as target:
        wait_for(lambda: len(parse(path.read_bytes(), "").sources) == 2)
        target.process.send_signal(signal.SIGKILL)
        target.process.wait()
    assert_no_token(path)
    (run,) = jitprof.load(path)._runs
    assert not run.finished
    assert texts(run) == {"program.py": kernel, "helpers.py": helper}
    assert "3.9 * x * rest(x)" in command("annotate", path, "--all", cwd=tmp_path).stdout


def test_the_stop_finds_an_inlined_overload_and_imports_none_of_the_programs_modules(tmp_path):
    pytest.importorskip("numba")
    write_program(tmp_path, "raise SystemExit('imported')", "pdb.py")
    source = """
        from numba import extending, njit
        def step(x): "hunter2"
        @extending.overload(step)
        def choose(x):
            def logistic(x):
                return 3.9 * x * (1.0 - x)
            return logistic
        @njit
        def kernel(n, x):
            for _ in range(n): x = step(x)
            return x
        kernel(50_000_000, 0.5)
    """
    profile_program(tmp_path, source)
    assert_no_token(tmp_path / "out.jitprof")
    shown = command("annotate", "out.jitprof", "choose.<locals>.logistic", cwd=tmp_path).stdout
    assert "return 3.9 * x * (1.0 - x)" in shown


def test_a_notebooks_cells_are_cut_like_files(tmp_path):
    pytest.importorskip("IPython")
    cells = [
        "%load_ext jitprof",
        "key = 'hunter2'\ndef work():\n    return sum(range(5_000_000))",
        "%%jitprof -o out\nother = 'hunter2'\nwork()",
    ]
    source = f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in {cells!r}:
            shell.run_cell(cell, store_history=True).raise_error()
    """
    result = python(write_program(tmp_path, source), cwd=tmp_path, env={"IPYTHONDIR": "ipython"})
    assert result.returncode == 0, result.stdout
    found = texts(*jitprof.load(tmp_path / "out")._runs)
    assert "hunter2" not in str(found)
    assert {"def work():\n    return sum(range(5_000_000))\n", "work()\n"} <= set(found.values())
