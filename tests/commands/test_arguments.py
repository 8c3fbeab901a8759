"""A command's arguments may hold secrets, so they are kept only on request."""

import sys

import pytest

import jitprof
from jitprof.base import command_line
from jitprof.profiling import process_info
from support.live import started
from support.programs import command, python, write_program

SECRET = "hunter2"
FAMILY = """
    import os, subprocess, sys, time

    def work():
        end = time.process_time() + 0.03
        while time.process_time() < end:
            pass

    work()
    if "child" not in sys.argv:
        subprocess.run([sys.executable, "-Xkey=" + sys.argv[1], __file__, "child", sys.argv[1]])
        if os.fork():
            os.wait()
        work()
"""


def commands(folder):
    return sorted(run.info["command"] for run in jitprof.load(*folder.glob("out*"))._runs)


@pytest.mark.parametrize(
    ("words", "parts"),
    [
        ("", ("", "", "")),
        ("-i", ("-i", "", "")),
        ("-uX dev -Werror a.py -c b", ("-u -X dev -W error", "a.py", "-c b")),
        ("-umpytest -k x", ("-u", "-m pytest", "-k x")),
        ("--check-hash-based-pycs never -c 1 2", ("--check-hash-based-pycs never", "-c 1", "2")),
        ("-- -m.py x", ("", "-m.py", "x")),
        ("- x", ("", "-", "x")),
    ],
)
def test_a_command_line_is_split_as_python_splits_it(words, parts):
    assert tuple(map(" ".join, command_line.split(words.split()))) == parts


def test_no_recording_of_a_run_holds_arguments_nor_does_its_summary(tmp_path):
    write_program(tmp_path, FAMILY)
    result = command("run", "--subprocesses", "-o", "out", "program.py", SECRET, cwd=tmp_path)
    assert commands(tmp_path) == [str(tmp_path / "program.py"), "program.py", "program.py"]
    assert SECRET not in result.stderr
    assert not [path for path in tmp_path.glob("out*") if SECRET.encode() in path.read_bytes()]


def test_keep_arguments_keeps_those_of_children_too(tmp_path):
    write_program(tmp_path, FAMILY)
    flags = ["-q", "--subprocesses", "--keep-arguments", "-o", "out"]
    command("run", *flags, "program.py", SECRET, cwd=tmp_path)
    child = f"{tmp_path / 'program.py'} child {SECRET}"
    assert commands(tmp_path) == [child, *[f"program.py {SECRET}"] * 2]


@pytest.mark.portable
@pytest.mark.parametrize(
    ("options", "is_kept"),
    [("", False), ("arguments=True", True), ("arguments=True, source=False", False)],
)
def test_a_profiler_keeps_a_commands_code_and_arguments_only_on_request(tmp_path, options, is_kept):
    code = f"import jitprof\nwith jitprof.Profiler('out', {options}): pass"
    python("-c", code, SECRET, cwd=tmp_path)
    assert (SECRET.encode() in (tmp_path / "out").read_bytes()) == is_kept
    assert (commands(tmp_path) == ["-c ..."]) != is_kept


def test_the_argument_of_a_host_that_embeds_python_is_not_taken_for_a_script(monkeypatch):
    for name in ("argv", "orig_argv"):
        monkeypatch.setattr(sys, name, ["server", SECRET])
    assert process_info.describe(keeps_source=True, keeps_arguments=False)["command"] == "server"


@pytest.mark.parametrize(
    ("launcher", "is_kept"),
    [("", False), ("-m jitprof run -q", False), ("-m jitprof run -q --keep-arguments", True)],
)
def test_dump_and_attach_get_arguments_only_from_a_run_that_keeps_them(tmp_path, launcher, is_kept):
    script = write_program(tmp_path, "import jitprof; jitprof.listen(); print('ready'); input()")
    with started([sys.executable, *launcher.split(), script, SECRET], tmp_path) as target:
        dump = command("dump", target.pid, cwd=tmp_path).stdout
        command("attach", target.pid, "-q", "-d", "0.05", "-o", "out", cwd=tmp_path)
    assert "program.py" in dump
    assert (SECRET in dump) == (SECRET.encode() in (tmp_path / "out").read_bytes()) == is_kept
