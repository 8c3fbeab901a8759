"""`jitprof diff` on real recordings."""

import json
import shutil

import pytest

from support.programs import command, write_program

pytestmark = pytest.mark.xdist_group("diff_command")

PROGRAM = """
import subprocess, sys, time
{padding}
def steady():
    end = time.thread_time() + 0.2
    while time.thread_time() < end: sum(range(2000))

def grower():
    end = time.thread_time() + {seconds}
    while time.thread_time() < end: sum(range(2000))

steady()
grower()
subprocess.run([sys.executable, "-c", "sum(range(300_000))"], check=True)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two checkouts, each with one run of two processes."""
    root = tmp_path_factory.mktemp("diff")
    for side, padding, seconds in (("old", "", 0.15), ("new", "\n\n\n", 0.45)):
        (root / side).mkdir()
        script = write_program(root / side, PROGRAM.format(padding=padding, seconds=seconds))
        result = command(
            "run", "-q", "--subprocesses", "-o", "{pid}.jitprof", script, cwd=root / side
        )
        assert result.returncode == 0, result.stderr
        assert len(list((root / side).glob("*.jitprof"))) == 2
    return root


@pytest.mark.short
def test_a_regression_fails_and_is_named_with_its_line(folder):
    result = command("diff", "old", "new", "--fail-over", "50", "--html", "d.html", cwd=folder)
    assert result.returncode == 1
    assert "jitprof: over 50%: grower (program.py:10) changed by +" in result.stderr
    assert "steady" not in result.stderr
    assert "drift is unknown" in result.stdout
    assert "program.py:12" in result.stdout
    assert "<title>old against new" in (folder / "d.html").read_text()


def test_an_improvement_is_no_failure_and_a_family_is_one_run(folder):
    old, new = (sorted((folder / side).glob("*.jitprof")) for side in ("new", "old"))
    result = command("diff", "--json", "--fail-over=50%", "--old", *old, "--new", *new, cwd=folder)
    report = json.loads(result.stdout)
    assert (report["view"], report["old_runs"], report["new_runs"]) == ("diff", 1, 1)
    assert "grower" not in [each["name"] for each in report["failures"]]
    assert result.returncode == {"pass": 0, "fail": 1, "undecided": 3}[report["verdict"]]
    first = report["functions"][0]
    assert (first["name"], first["verdict"]) == ("grower", "faster")
    assert first["interval"][0] < -0.3 < first["interval"][1]


def test_separate_runs_are_repeats(folder, tmp_path):
    for file in folder.glob("*/*.jitprof"):
        shutil.copy(file, tmp_path)
    result = command("diff", tmp_path, "new", "--all", "-n", "1", "--fail-over", "10", cwd=folder)
    assert result.returncode == 3  # the two old runs are far apart
    assert "runs a side, alternating old and new" in result.stderr
    assert "of 2 old runs and 1 new run" in result.stdout
    assert "more functions; --limit shows more" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["old"], "name OLD and NEW"),
        (["old", "new", "--new", "new"], "name OLD and NEW"),
        (["old", "missing"], "missing"),
        (["old", "."], "holds no file that ends in .jitprof"),
        (["old", "new", "--fail-over", "nan"], "expected a percentage"),
        (["old", "new", "--html", "no/such.html"], "cannot write no/such.html"),
    ],
)
def test_bad_input_gets_one_line(folder, arguments, cause):
    result = command("diff", *arguments, cwd=folder)
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert cause in line


def test_the_page_never_replaces_a_recording(folder):
    recording = next((folder / "old").glob("*.jitprof"))
    before = recording.read_bytes()
    assert command("diff", "old", "new", "--html", recording, cwd=folder).returncode == 2
    assert recording.read_bytes() == before
