"""`jitprof run COMMAND`, mostly by comparison with the command alone."""

import io
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import jitprof
from support.programs import WATCHDOG_SECONDS, command, write_program

INTROSPECT = """
import os, sys
print(sys.argv, sys.executable, sys.prefix, sys.path, sys.flags, sys._xoptions)
print(__name__, __file__, __spec__, sorted(globals()))
print(sorted(x for x in os.environ.items() if x[0].startswith(("PYTHON", "_JIT"))))
sys.exit(7)
"""
SHELL_FORM = "#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a command on PATH, and returns its file."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", os.pathsep.join([str(folder), os.environ["PATH"]]))

    def install(head, body=INTROSPECT, name="tool", folder=folder):
        path = write_program(folder, f"{head}\n{body}", name)
        path.chmod(0o700)
        return path

    return install


@pytest.fixture
def other(tmp_path):
    """The Python of an environment that has neither jitprof nor cffi, but has `only_there`."""
    folder = tmp_path / "other"
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    write_program(packages, "def work(): print(sum(range(10**7)))", "only_there.py")
    return folder / "bin/python"


def assert_as_alone(folder):
    words = ["tool", "-k", "two words", "--", "-q"]
    alone = subprocess.run(
        words, cwd=folder, capture_output=True, text=True, timeout=WATCHDOG_SECONDS
    )
    profiled = command("run", "-q", *words, cwd=folder)
    assert (profiled.returncode, profiled.stderr, profiled.stdout) == (7, "", alone.stdout)
    (recording,) = folder.glob("tool.*.jitprof")
    (run,) = jitprof.load(recording)._runs
    assert (run.finished, run.info["command"]) == (True, "tool")


def assert_refused(folder, cause, *words):
    result = command(*(words or ("run", "tool")), cwd=folder)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in line
    assert not list(folder.glob("*.jitprof"))


@pytest.mark.short
@pytest.mark.parametrize(
    "head",
    [
        "#!{python}",
        "#! {python} -OO",
        "#!{python} -sP",
        "#!/usr/bin/env {name}",
        "#!/usr/bin/env -S {name} -X 'a=b c'",
        SHELL_FORM.format('"{python}"'),
        SHELL_FORM.format("'{python}' -O"),
    ],
    ids=["plain", "flag", "cluster", "env", "env with flags", "pip's sh", "uv's sh"],
)
def test_a_command_runs_as_it_does_alone(tmp_path, install, monkeypatch, head):
    folder, name = os.path.split(sys.executable)
    monkeypatch.setenv("PATH", os.pathsep.join([folder, os.environ["PATH"]]))
    install(head.format(python=sys.executable, name=name))
    assert_as_alone(tmp_path)


def test_a_folder_of_that_name_is_passed_over_unless_python_can_run_it(tmp_path, install):
    install(f"#!{sys.executable}")
    (tmp_path / "tool").mkdir()
    assert_as_alone(tmp_path)
    write_program(tmp_path / "tool", "print('the folder')", "__main__.py")
    assert command("run", "-q", "tool", cwd=tmp_path).stdout == "the folder\n"


@pytest.mark.also_on("windows", "macos")
def test_pytest_is_found_beside_this_python_and_names_the_recording(tmp_path):
    if not shutil.which("pytest", path=sysconfig.get_path("scripts")):
        pytest.skip("pytest's command is not installed with this Python")
    write_program(tmp_path, "def test_x(): pass\ndef test_y(): assert 0", "test_it.py")
    words = "run", "--keep-arguments", "pytest", "-k", "test_y"
    result = command(*words, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert "1 failed, 1 deselected" in result.stdout
    assert result.stderr.startswith("pytest -k test_y: ")
    assert len(list(tmp_path.glob("pytest.*.jitprof"))) == 1


def test_a_command_of_another_environment_runs_in_that_one(tmp_path, install, other):
    install(f"#!{other}")
    assert_as_alone(tmp_path)


def test_the_path_of_that_environment_may_have_spaces(tmp_path, install, other):
    moved = other.parents[1].rename(tmp_path / "an environment")
    install(SHELL_FORM.format(f'"{moved}/bin/python"'))
    assert_as_alone(tmp_path)


def test_a_link_into_an_environment_that_uv_made_movable_is_followed(tmp_path, install, other):
    head = SHELL_FORM.format(""""$(dirname -- "$(realpath -- "$0")")"/'python\'""")
    (tmp_path / "bin/tool").symlink_to(install(head, folder=other.parent))
    assert_as_alone(tmp_path)


@pytest.mark.short
def test_another_environment_gets_its_summary_and_its_children(tmp_path, install, other):
    body = """
import multiprocessing, only_there
if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=only_there.work)
    child.start()
    child.join()
"""
    install(f"#!{other}", body)
    result = command("run", "--subprocesses", "--memory", "-o", "out", "tool", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "49999995000000\n")
    assert "jitprof: " not in result.stderr
    assert "Samples:" in result.stderr
    assert "work" in {each.name for each in jitprof.load(tmp_path / "out").functions}


@pytest.mark.parametrize("flag", ["-E", "-I"])
def test_a_command_that_ignores_pythons_variables_still_does(tmp_path, install, other, flag):
    body = """
import os, sys
print(sys.path, sys.flags.optimize, sys.flags.safe_path, sys.flags.no_user_site)
print(os.environ["PYTHONPATH"], os.environ["PYTHONOPTIMIZE"])
sys.exit(7)
"""
    install(f"#!{other} {flag}", body)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "ignored"))
        patch.setenv("PYTHONOPTIMIZE", "1")
        assert_as_alone(tmp_path)


@pytest.fixture
def pyenv(tmp_path, install, other):
    """A stand-in for pyenv that has selected `other`. Returns the text of its shims."""
    body = f"""
real={other.parent}/$2
[ -x "$real" ] || exit 127
[ "$1" = which ] && echo "$real" && exit
shift 2
exec "$real" "$@"
"""
    manager = install("#!/bin/sh", body, "pyenv", tmp_path)
    return f'program="${{0##*/}}"\nexec "{manager}" exec "$program" "$@"'


def test_a_shim_leads_to_the_command_behind_it(tmp_path, install, other, pyenv):
    install("#!/usr/bin/env bash", pyenv)
    assert_refused(tmp_path, "`pyenv which tool` says more")
    install(f"#!{other}", folder=other.parent)
    assert_as_alone(tmp_path)


def test_the_interpreter_may_be_a_shim_too(tmp_path, install, pyenv):
    install("#!/usr/bin/env bash", pyenv, "python3")
    install("#!/usr/bin/env python3")
    assert_as_alone(tmp_path)


@pytest.mark.parametrize("line", ['#!"{}"\r\n', "#!{} -O\n"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_windows_launcher_runs_on_the_python_that_it_names(
    tmp_path, install, other, installer, line
):
    line, archive = line.format(other), io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        body = "import only_there, sys; print(sys.argv, sys.flags.optimize)"
        file.writestr("__main__.py", line * (installer == "uv") + body)
    path = install("")
    path.write_bytes(b"MZ\0#!\0" + line.encode() * (installer == "pip") + archive.getvalue())
    result = command("run", "-q", "tool", "x", cwd=tmp_path)
    assert (result.stdout, result.stderr) == (f"{[str(path), 'x']} {int('-O' in line)}\n", "")


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("#!/bin/sh", "is not a Python script"),
        ("#!/usr/bin/env node", "is not a Python script"),
        ("#!/usr/bin/env -S 'python3", "is not a Python script"),
        ("#!", "is not a Python script"),
        ("\x7fELF\0", "is not a Python script"),
        ("MZ\0", "is not a Python script"),
        ("#!/gone/bin/python3", "/gone/bin/python3 is missing; install tool again"),
        (f"#!{sys.executable} -S", "skips the hook"),
        (f"#!{sys.executable} -mjson", "runs `-m json`"),
    ],
)
def test_a_command_that_cannot_be_recorded_gets_one_line(tmp_path, install, head, cause):
    install(head)
    assert_refused(tmp_path, cause)


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("no-such-tool", "PATH has no such command"),
        ("./tool", "./tool: No such file"),
        (Path(sys.executable).name, "leave out `python"),
    ],
)
def test_a_word_that_names_no_program_gets_one_line(tmp_path, install, word, cause):
    install(f"#!{sys.executable}")
    assert_refused(tmp_path, cause, "run", word)


def test_a_python_that_does_not_start_is_named(tmp_path, install):
    broken = install("#!/bin/sh", "exit 1", "python3")
    install(f"#!{broken}")
    assert_refused(tmp_path, f"{broken} does not start")


def test_a_python_that_cannot_load_the_extension_is_named(tmp_path, install):
    if not (pypy := shutil.which("pypy3")):
        pytest.skip("needs another kind of Python (Debian: pypy3)")
    install(f"#!{pypy}")
    assert_refused(tmp_path, "install jitprof in that environment")


def test_tune_takes_a_command_of_its_own_environment_only(tmp_path, install, other):
    pytest.importorskip("libcst")
    path = install(f"#!{sys.executable}", "import sys; print(sys.argv)")
    result = command("tune", "tool", "-k", cwd=tmp_path)
    assert result.stdout == f"{[str(path), '-k']}\n"
    assert "no call of an @njit function" in result.stderr
    install(f"#!{other}")
    assert_refused(tmp_path, "in another environment", "tune", "tool")
