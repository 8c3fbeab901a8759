"""`jitprof run`, mostly by comparison with plain Python."""

import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import zipapp
from pathlib import Path

import pytest

import jitprof
from support.programs import WATCHDOG_SECONDS, command, python, write_program

INTROSPECT = """
import sys
# On Windows, capstone has loaded all that runpy would look for in that folder.
print(sorted(each for each in sys.path_importer_cache if not each.endswith(r"Lib\\importlib")))
import os, signal, traceback
print(sys.argv, sys.orig_argv, sys.path, sys.flags, sys.warnoptions, sys._xoptions)
print(list(os.environ.items()))
print({name: type(value) for name, value in globals().items()}, globals().get("__file__"))
print(sys.modules.get("sitecustomize"), sys.stdout.write_through)
print([signal.getsignal(n) for n in signal.Signals if n.name in "SIGINT SIGPIPE SIGHUP SIGBREAK"])
traceback.print_stack()
"""

SPIN = """
import time

def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))
"""


def outcome(result):
    return result.returncode, result.stdout, result.stderr


def recordings(folder):
    return sorted(path.name for path in folder.glob("*.jitprof"))


def assert_as_plain(folder, *program, flags=(), **options):
    """A quiet run cannot be told from plain Python, yet leaves a recording."""
    plain = python(*flags, *program, cwd=folder, **options)
    profiled = python(*flags, "-m", "jitprof", "run", "-q", *program, cwd=folder, **options)
    assert outcome(profiled) == outcome(plain)
    (name,) = recordings(folder)
    assert jitprof.load(folder / name)._runs[0].finished
    return plain


@pytest.mark.also_on("windows", "macos")
@pytest.mark.short
@pytest.mark.parametrize(
    "program",
    [["app/__main__.py"], ["-m", "app"], ["-c", INTROSPECT], ["app"], ["app.pyz"], ["-"]],
    ids=["script", "module", "code", "folder", "zip", "stdin"],
)
def test_every_kind_of_program_sees_plain_python(tmp_path, program):
    (tmp_path / "app").mkdir()
    write_program(tmp_path / "app", INTROSPECT, "__main__.py")
    zipapp.create_archive(tmp_path / "app")
    arguments = ["-q", "--help", "--", "-o", "two words", "", "\udcff"]
    assert assert_as_plain(tmp_path, *program, *arguments, input=INTROSPECT).returncode == 0


@pytest.mark.short
def test_the_interpreters_own_flags_reach_the_program(tmp_path):
    flags = ["-O", "-u", "-X", "dev", "-W", "error", "-P"]
    assert "optimize=1" in assert_as_plain(tmp_path, "-c", INTROSPECT, flags=flags).stdout


def test_flags_may_be_clustered(tmp_path):
    code = "import sys; print(sys.flags.optimize, sys._xoptions, sys.argv)"
    result = python("-OOXa=b", "-umjitprof", "run", "-r99", f"-qc{code}", "-q", cwd=tmp_path)
    assert outcome(result) == (0, "2 {'a': 'b'} ['-c', '-q']\n", "")


def test_a_script_named_like_a_flag_can_follow_two_dashes(tmp_path):
    write_program(tmp_path, "import sys; print(sys.argv)", "-m.py")
    assert assert_as_plain(tmp_path, "--", "-m.py", "--").stdout == "['-m.py', '--']\n"


@pytest.mark.parametrize(
    "env",
    [{"PYTHONPATH": ""}, {"PYTHONPATH": ":lib:"}, {"LC_ALL": "", "LC_CTYPE": "", "LANG": "C"}],
    ids=["empty path", "relative path", "C locale"],
)
def test_the_environment_is_restored_exactly(tmp_path, env):
    assert assert_as_plain(tmp_path, "-c", INTROSPECT, env=env).returncode == 0


def test_ignored_signals_stay_ignored(tmp_path):
    def ignore_signals():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    plain = assert_as_plain(tmp_path, "-c", INTROSPECT, preexec_fn=ignore_signals)
    assert plain.stdout.count("SIG_IGN") == 3


@pytest.mark.short
@pytest.mark.parametrize("ending", ["", "1 / 0"], ids=["sound", "broken"])
def test_the_users_sitecustomize_still_runs(tmp_path, ending):
    write_program(tmp_path, f"import sys\nsys.path.append('added')\n{ending}", "sitecustomize.py")
    env = {"PYTHONPATH": str(tmp_path)}
    plain = python("-c", INTROSPECT, cwd=tmp_path, env=env)
    profiled = command("run", "-q", "-c", INTROSPECT, cwd=tmp_path, env=env)
    assert "'added'" in plain.stdout
    assert profiled.stdout == plain.stdout
    assert profiled.stderr.endswith(plain.stderr)  # The launcher, a Python too, ran it first.
    assert len(recordings(tmp_path)) == 1


@pytest.mark.also_on("windows", "macos")
@pytest.mark.short
def test_starting_hardly_brings_the_programs_collections_forward(tmp_path):
    code = "import gc; assert gc.isenabled(); print(sum(x['collections'] for x in gc.get_stats()))"
    plain = python("-c", code, cwd=tmp_path)
    profiled = command("run", "-q", "-c", code, cwd=tmp_path)
    assert int(profiled.stdout) <= int(plain.stdout) + 3


def test_a_collector_that_the_users_sitecustomize_turned_off_stays_off(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import gc; gc.disable()")
    source = "import gc; print(gc.isenabled())"
    assert_as_plain(tmp_path, "-c", source, env={"PYTHONPATH": str(tmp_path)})


@pytest.mark.also_on("windows", "macos")
@pytest.mark.short
def test_the_users_modules_are_not_shadowed_by_ours(tmp_path):
    (tmp_path / "app").mkdir()
    names = ["argparse", "bisect", "cffi", "json", "rich", "signal", "struct", "typing"]
    for name in names:
        write_program(tmp_path / "app", "print(__name__)", f"{name}.py")
    script = write_program(tmp_path / "app", f"import {', '.join(names)}")
    assert assert_as_plain(tmp_path, script).stdout.split() == names


@pytest.mark.also_on("macos")
@pytest.mark.short
@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("raise SystemExit(7)", 7),
        ("raise SystemExit('no input')", 1),
        ("def fail(): 1 / 0\nfail()", 1),
        ("def (", 1),
        ("raise KeyboardInterrupt", 0xC000013A if os.name == "nt" else -signal.SIGINT),
    ],
)
def test_the_program_ends_as_it_would_have_and_the_summary_follows(tmp_path, source, status):
    script = write_program(tmp_path, source)
    plain = assert_as_plain(tmp_path, script)
    profiled = command("run", script, cwd=tmp_path)
    assert plain.returncode == profiled.returncode == status
    assert profiled.stderr.startswith(plain.stderr)
    assert "Samples:" in profiled.stderr


@pytest.mark.also_on("macos")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing_works_and_records_the_parent_only(tmp_path, method):
    source = """
        import multiprocessing, sys

        class Job(int):
            pass

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.map(abs, [Job(-3)]))
    """
    assert assert_as_plain(tmp_path, write_program(tmp_path, source), method).stdout == "[3]\n"


def test_a_forked_child_prints_no_summary(tmp_path):
    result = command("run", "-c", "import os\nif os.fork(): os.wait()", cwd=tmp_path)
    assert result.stderr.count("Samples:") == 1


@pytest.mark.parametrize(
    ("program", "name"),
    [
        (["app/pid.py"], "pid.py"),
        (["-m", "app.pid"], "app.pid"),
        (["-c", "import app.pid"], "command"),
    ],
)
def test_the_default_file_is_named_after_the_program_and_its_pid(tmp_path, program, name):
    (tmp_path / "app").mkdir()
    write_program(tmp_path / "app", "import os; os.chdir('app'); print(os.getpid())", "pid.py")
    launch = [sys.executable, "-m", "jitprof", "run", *program]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(launch, cwd=tmp_path, **pipes) as process:
        pid, summary = process.communicate(timeout=WATCHDOG_SECONDS)
    assert int(pid) == process.pid
    assert recordings(tmp_path) == [f"{name}.{process.pid}.jitprof"]
    assert "Samples:" in summary


def test_pid_and_host_are_filled_in_and_other_braces_stay(tmp_path):
    code = "import os; print(os.getpid())"
    result = command("run", "-q", "-o", "{host}-{pid}-{x}{.jitprof", "-c", code, cwd=tmp_path)
    assert recordings(tmp_path) == [f"{socket.gethostname()}-{int(result.stdout)}-{{x}}{{.jitprof"]


@pytest.mark.also_on("macos")
def test_a_duration_ends_the_recording_and_not_the_program(tmp_path):
    code = f"{SPIN}\nspin(0.02)\ntime.sleep(1.5)\ndef late(): spin(0.1)\nlate()\nprint('done')"
    result = command("run", "-q", "-o", "out", "-d", "0.3", "-c", code, cwd=tmp_path)
    assert outcome(result) == (0, "done\n", "")
    assert "late" not in {function.name for function in jitprof.load(tmp_path / "out").functions}


@pytest.mark.portable
def test_exit_handlers_are_recorded_and_their_output_precedes_the_summary(tmp_path):
    code = f"{SPIN}\nimport atexit\natexit.register(spin, 0.2)\natexit.register(print, 'bye')"
    merged = subprocess.check_output(
        [sys.executable, "-m", "jitprof", "run", "-o", "my run", "-c", code],
        cwd=tmp_path,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=WATCHDOG_SECONDS,
    )
    assert merged.startswith("bye\n")
    assert "  spin  " in merged
    quoted = '"my run"' if os.name == "nt" else "'my run'"
    assert merged.endswith(f"Next: jitprof report {quoted} --view tree\n")


@pytest.mark.also_on("windows", "macos")
def test_the_summary_survives_what_the_program_does_to_its_process(tmp_path):
    source = """
        import builtins, os, signal, sys
        if os.name == "posix":
            signal.signal(signal.SIGCHLD, lambda *_: os.write(1, b"a child ended"))
        os.environ["PYTHONHOME"] = sys.executable = "/nowhere"
        os.posix_spawn = os.waitpid = builtins.print = sys.stderr = None
        sys.path.clear()
    """
    result = command("run", write_program(tmp_path, source), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "")
    assert "Samples:" in result.stderr


@pytest.mark.also_on("windows", "macos")
def test_the_summary_stays_out_of_a_file_that_took_the_place_of_stderr(tmp_path):
    code = "import os; os.dup2(os.open('data', os.O_WRONLY | os.O_CREAT), 2)"
    assert outcome(command("run", "-c", code, cwd=tmp_path)) == (0, "", "")
    assert (tmp_path / "data").read_text() == ""


def test_a_failed_summary_leaves_the_exit_status_alone(tmp_path):
    result = command("run", "-o", "out", "-c", "import os; os.remove('out')", cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 0
    assert line.startswith("jitprof: ")


@pytest.mark.short
@pytest.mark.parametrize("module", ["missing", "missing.inner", "json.missing", "email"])
def test_a_missing_module_gets_pythons_message_and_leaves_nothing(tmp_path, module):
    plain = python("-m", module, cwd=tmp_path)
    assert outcome(command("run", "-m", module, cwd=tmp_path)) == outcome(plain)
    assert recordings(tmp_path) == []


def test_a_package_that_exits_while_it_is_imported_keeps_its_recording(tmp_path):
    (tmp_path / "app").mkdir()
    write_program(tmp_path / "app", "raise SystemExit(3)", "__init__.py")
    assert assert_as_plain(tmp_path, "-m", "app.inner").returncode == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("", "nothing to run"),
        ("-m", "-m needs a module"),
        ("missing.py", "missing.py: No such file"),
        (".", "no __main__.py"),
        ("--fast program.py", "--fast"),
        ("-r 0 program.py", "rate"),
        ("-r many program.py", "many"),
        ("-d 0 program.py", "duration"),
        ("-d nan program.py", "duration"),
        ("--mode gpu program.py", "gpu"),
        ("-o nowhere/out program.py", "nowhere/out"),
        ("-o program.py program.py", "program.py"),
    ],
)
def test_a_refusal_is_one_line_and_the_program_does_not_run(tmp_path, call, cause):
    script = write_program(tmp_path, "print('ran')")
    result = command("run", *call.split(), cwd=tmp_path)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in line
    assert (os.listdir(tmp_path), script.read_text()) == (["program.py"], "print('ran')")


@pytest.mark.parametrize("flag", ["-E", "-I"])
def test_a_python_that_would_skip_the_hook_is_refused(tmp_path, flag):
    result = python(flag, "-m", "jitprof", "run", "-c", "print('ran')", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert f"drop {flag}" in result.stderr


@pytest.mark.parametrize("flags", ["-E", "-I", "-sP"])
def test_an_installers_flags_on_the_jitprof_script_do_not_reach_the_program(tmp_path, flags):
    launcher = write_program(tmp_path, "from jitprof.commands import main; main()", "launcher")
    plain = python("-c", INTROSPECT, cwd=tmp_path)
    profiled = python(flags, launcher, "run", "-q", "-c", INTROSPECT, cwd=tmp_path)
    assert outcome(profiled) == outcome(plain)
    assert len(recordings(tmp_path)) == 1


def test_the_program_gets_the_copy_of_jitprof_that_launched_it(tmp_path):
    shutil.copytree(Path(jitprof.__file__).parent, tmp_path / "jitprof")
    (tmp_path / "app").mkdir()
    script = write_program(tmp_path / "app", "import jitprof; print(jitprof.__file__)")
    result = command("run", script, cwd=tmp_path)
    assert result.stdout == f"{tmp_path / 'jitprof' / '__init__.py'}\n"
    assert "Samples:" in result.stderr
