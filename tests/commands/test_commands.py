"""`report` and `export` as commands: refusals, files and pipes."""

import json
import os
import subprocess
import sys

import pytest

import jitprof
from support.programs import WATCHDOG_SECONDS, command, profile_program

BUSY = """
    import time

    def spin():
        while time.process_time() < end:
            sum(range(1000))

    end = time.process_time() + 0.2
    spin()
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    profile_program(folder, BUSY)
    return folder / "out.jitprof"


def output(*arguments, **options):
    result = command(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def report_into(stdout, recording):
    return subprocess.run(
        [sys.executable, "-m", "jitprof", "report", recording],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        timeout=WATCHDOG_SECONDS,
    )


def test_the_version_is_the_packages(tmp_path):
    assert output("--version", cwd=tmp_path) == f"jitprof {jitprof.__version__}\n"


@pytest.mark.parametrize("name", ["run", "report", "export"])
def test_each_command_is_listed_and_has_help(tmp_path, name):
    assert f"\n  {name} " in output("--help", cwd=tmp_path)
    assert output(name, "--help", cwd=tmp_path).startswith(f"usage: jitprof {name}")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("", "no command"),
        ("profile", "profile is not a command"),
        ("report", "FILE"),
        ("report missing", "missing"),
        ("report empty", "empty"),
        ("report notes.txt", "notes.txt"),
        ("report good --view pie", "pie"),
        ("report good --limit 0", "--limit"),
        ("report good --view flat --function spin", "--view callers"),
        ("report good --function spinn", "did you mean spin?"),
        ("export good", "--format"),
        ("export good -f folded -o nowhere/out", "cannot write nowhere/out"),
        ("export notes.txt -f folded -o notes.txt", "notes.txt"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_cause(tmp_path, recording, call, cause):
    (tmp_path / "good").symlink_to(recording)
    (tmp_path / "empty").touch()
    (tmp_path / "notes.txt").write_text("Not a recording, and not to be touched.")
    result = command(*call.split(), cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in line
    assert (tmp_path / "notes.txt").read_text().startswith("Not a recording")


def test_several_recordings_are_merged(tmp_path, recording):
    copy = tmp_path / "copy.jitprof"
    copy.write_bytes(recording.read_bytes())
    summary = json.loads(output("report", recording, "--json", copy, cwd=tmp_path))
    assert summary["samples"] == 2 * jitprof.load(recording).samples


def test_a_function_alone_selects_the_callers_view(tmp_path, recording):
    assert "from <module>" in output("report", recording, "--function", "spin", cwd=tmp_path)


def test_modules_in_the_working_directory_do_not_break_the_command(tmp_path, recording):
    for name in "argparse", "json", "rich":
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('the wrong module')")
    assert "spin" in output("report", recording, cwd=tmp_path)


def test_an_export_goes_to_stdout_or_to_a_file(tmp_path, recording):
    folded = output("export", recording, "-f", "folded", cwd=tmp_path)
    assert "<module>;spin " in folded
    assert output("export", recording, "-f", "folded", "-o", "out", cwd=tmp_path) == ""
    assert (tmp_path / "out").read_text() == folded


def test_all_unfolds_an_export(tmp_path, recording):
    export = ["export", recording, "-f", "folded"]
    assert "PyEval_EvalCode" not in output(*export, cwd=tmp_path)
    assert "PyEval_EvalCode" in output(*export, "--all", cwd=tmp_path)


def test_an_export_never_overwrites_a_recording(tmp_path, recording):
    other = tmp_path / "other"
    other.write_bytes(recording.read_bytes())
    result = command("export", recording, "-f", "folded", "-o", other, cwd=tmp_path)
    assert (result.returncode, other.read_bytes()) == (2, recording.read_bytes())


def test_a_broken_pipe_is_quiet(recording):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        result = report_into(pipe, recording)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_full_disk_is_one_line(recording):
    with open("/dev/full", "w") as full:
        result = report_into(full, recording)
    assert result.stderr == "jitprof: cannot write to stdout: No space left on device\n"
