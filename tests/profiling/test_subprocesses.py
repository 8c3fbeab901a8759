"""Following a program into its children, at 10 kHz and under a watchdog."""

import multiprocessing
import os
import shlex
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest

import jitprof
from jitprof.recording.contents import parse
from jitprof.symbols.libraries import NativeNames
from support.platforms import IS_EMULATED
from support.programs import WATCHDOG_SECONDS, command, python, run_program, write_program
from support.stacks import assert_complete, names, samples, seconds, under

# qemu aborts when a child that was forked beside other threads starts one.
METHODS = ["spawn"] if IS_EMULATED else multiprocessing.get_all_start_methods()
FLAGS = ("-r", "10000", "-o", "out")
# Seconds for 100 samples.
ENOUGH = 1.8 if IS_EMULATED else 0.1 if sys.platform == "linux" else 0.3
WORK = """
import time

def spin(seconds=0.05):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))
"""
PRELUDE = f"""
import multiprocessing, os, subprocess, sys, time
from work import spin
ENOUGH = {ENOUGH}
SPIN = [sys.executable, "-c", "import os, work; work.spin(); print(os.getpid())"]
"""


@pytest.fixture
def folder(tmp_path):
    write_program(tmp_path, WORK, "work.py")
    return tmp_path


def program(folder, source):
    return write_program(folder, PRELUDE + textwrap.dedent(source))


def follow(folder, source, *arguments, flags=("-q",), **options):
    script = program(folder, source)
    result = command(
        "run", "--subprocesses", *FLAGS, *flags, script, *arguments, cwd=folder, **options
    )
    assert result.returncode == 0, result.stderr
    assert "-q" not in flags or result.stderr == ""
    return result


def outcome(result):
    return result.returncode, result.stdout, result.stderr


def files(folder):
    return sorted(path.name for path in folder.glob("out*") if "~" not in path.name)


def merged(folder):
    return jitprof.load(*(folder / name for name in files(folder)))


def pids_in(profile, function="spin"):
    return {stack.pid for stack in under(profile.stacks, function)}


def printed(result):
    return set(map(int, result.stdout.split()))


def assert_self_contained(path):
    contents = parse(path.read_bytes(), str(path))
    assert contents.symbols
    assert not NativeNames().find_missing(contents)
    assert not contents.is_damaged
    assert "work.py" in {Path(file).name for file in contents.sources}


POOLS = """
    from concurrent.futures import ProcessPoolExecutor

    class Job(float):
        def run(self):
            spin(self)
            return os.getpid(), self

    if __name__ == "__main__":
        context = multiprocessing.get_context(sys.argv[1])
        with ProcessPoolExecutor(1, context) as pool:
            pid, job = pool.submit(Job(ENOUGH).run).result()
        child = context.Process(target=os._exit, args=(7,))
        child.start()
        child.join()
        print(type(job).__name__, job, child.exitcode)
        with open("pid", "w") as file:
            file.write(str(pid))
"""


@pytest.mark.also_on("windows", "macos")
@pytest.mark.short
@pytest.mark.parametrize("method", METHODS)
def test_multiprocessing_works_as_unprofiled_and_each_child_is_named(folder, method):
    script = program(folder, POOLS)
    unfollowed = command("run", "-q", *FLAGS, script, method, cwd=folder)
    assert outcome(unfollowed) == (0, f"Job {ENOUGH} 7\n", "")
    assert files(folder) == ["out"]

    assert follow(folder, POOLS, method).stdout == unfollowed.stdout
    pid = int((folder / "pid").read_text())
    assert pids_in(merged(folder)) == {pid}
    assert_self_contained(folder / f"out.{pid}")
    stacks = under(jitprof.load(folder / f"out.{pid}").stacks, "spin")
    assert_complete(stacks, at_least=0.95)
    assert {names(stack, "python")[-2:] for stack in stacks} == {("Job.run", "spin")}


def test_numba_code_keeps_its_names_and_lines_even_if_forked_during_a_compile(folder):
    source = """
        import threading, time, warnings, numba
        warnings.filterwarnings("ignore", category=DeprecationWarning)  # this program has threads

        @numba.njit
        def kernel(n):
            x = 0.5
            for i in range(n):
                x = (x * x + i) % 1.7  # hot
            return x

        def work():
            kernel(1)
            end = time.thread_time() + 0.2
            while time.thread_time() < end:
                kernel(500_000)
            print(os.getpid(), flush=True)

        def run(method):
            child = multiprocessing.get_context(method).Process(target=work)
            child.start()
            child.join()
            assert child.exitcode == 0

        if __name__ == "__main__":
            kernel(1)
            run("spawn")
            compiling = threading.Thread(target=numba.njit(lambda n: [n, 2][n]), args=(1,))
            compiling.start()
            for _ in range(4):
                run("fork")
            compiling.join()
    """
    pids = printed(follow(folder, source))
    lines = (folder / "program.py").read_text().splitlines()
    assert len(pids) == 5
    for pid in pids:
        profile = jitprof.load(folder / f"out.{pid}")
        stacks = under(profile.stacks, "kernel")
        assert_complete(stacks, at_least=0.95)
        hottest = max(stacks, key=lambda stack: stack.samples)
        (frame,) = (frame for frame in hottest.frames if frame.name == "kernel")
        assert frame.kind == "jit"
        assert lines[frame.line - 1].endswith("# hot")
        assert str(folder / "program.py") in profile._runs[0].sources


@pytest.mark.parametrize("script", ["./program.py", "below/../program.py"])
def test_a_script_is_one_file_however_its_children_spell_its_path(folder, script):
    source = """
        def work():
            spin(ENOUGH)

        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start()
            work()
            child.join()
    """
    program(folder, source)
    (folder / "below").mkdir()
    assert command("run", "--subprocesses", "-q", *FLAGS, script, cwd=folder).returncode == 0
    recordings = sorted(folder.glob("out*"))
    for order in recordings, recordings[::-1]:
        profile = jitprof.load(*order)
        (work,) = (each for each in profile.functions if each.name == "work")
        assert len(pids_in(profile, "work")) == 2
        assert sum(work.file in run.sources for run in profile._runs) == 2


@pytest.mark.portable
@pytest.mark.parametrize("method", METHODS)
def test_a_terminated_worker_is_named_in_full(folder, method):
    source = """
        def work():
            spin(ENOUGH)
            time.sleep(1)  # all that may be missing
            return os.getpid()

        if __name__ == "__main__":
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                print(pool.apply(work))
                pool.apply_async(time.sleep, (100,))
                time.sleep(0.1)
    """
    (pid,) = printed(follow(folder, source, method))
    assert_self_contained(folder / f"out.{pid}")
    assert all(run.finished for run in merged(folder)._runs)
    assert_complete(under(jitprof.load(folder / f"out.{pid}").stacks, "spin"), at_least=0.95)


@pytest.mark.short
def test_descendants_are_followed_to_any_depth_and_cause_no_fork_warning(folder):
    source = """
        import shlex
        depth = int(sys.argv[1])
        spin()
        print(os.getpid(), flush=True)
        again = [sys.executable, __file__, str(depth + 1)]
        if depth == 0:
            subprocess.run(again, check=True, cwd="/")
        elif depth == 1:
            assert os.system(shlex.join(again)) == 0
        elif depth == 2:
            for _ in range(2):
                if os.fork():
                    sys.exit(os.wait()[1])
                spin()
                print(os.getpid(), flush=True)
    """
    result = follow(folder, source, 0, env={"PYTHONWARNINGS": "error::DeprecationWarning"})
    assert len(printed(result)) == len(files(folder)) == 5
    assert pids_in(merged(folder)) == printed(result)


@pytest.mark.short
@pytest.mark.parametrize("flags", [[], ["--subprocesses"]], ids=["alone", "followed"])
@pytest.mark.parametrize(
    "target",
    [
        "[sys.executable, '-c', 'import work; work.spin(); print(1); exit(5)']",
        "['/bin/sh', '-c', 'i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; echo 1; exit 5']",
    ],
    ids=["python", "shell"],
)
def test_the_program_that_an_exec_starts_survives(folder, flags, target):
    script = program(folder, f"def first(): spin()\nfirst()\nnew = {target}\nos.execv(new[0], new)")
    assert outcome(command("run", "-q", *FLAGS, *flags, script, cwd=folder)) == (5, "1\n", "")
    assert len(files(folder)) == (2 if flags and "sys.executable" in target else 1)
    assert under(merged(folder).stacks, "first")
    assert all(run.finished for run in merged(folder)._runs)


def test_a_child_keeps_what_it_did_before_and_after_a_failed_and_a_real_exec(folder):
    source = """
        import traceback
        def first(): spin()
        def second(): spin()
        if os.fork() == 0:
            first()
            try:
                os.execv("work.py", ["work.py"])
            except PermissionError as error:
                assert len(traceback.extract_tb(error.__traceback__)) == 1
                second()
            os.execvp(SPIN[0], SPIN)
        assert os.wait()[1] == 0
    """
    (pid,) = printed(follow(folder, source))
    assert files(folder) == ["out", f"out.{pid}", f"out.{pid}.2", f"out.{pid}.3"]
    for name, caller in zip(files(folder)[1:], ["first", "second", "<module>"], strict=True):
        stacks = under(jitprof.load(folder / name).stacks, "spin")
        assert {names(stack, "python")[-2] for stack in stacks} == {caller}


def test_children_that_record_nothing_leave_no_file(folder):
    source = """
        subprocess.run(["true"])
        subprocess.run(["true"], preexec_fn=os.getpid)
        os.system("true")
        for leave in (lambda: os._exit(0), lambda: os.kill(os.getpid(), 9), sys.exit):
            if os.fork() == 0:
                leave()
            os.wait()
        os.spawnlp(os.P_WAIT, "true", "true")
    """
    follow(folder, source, flags=("-q", "-r", "1"))
    # At 1 Hz, a few milliseconds have a small chance of a sample.
    assert all(jitprof.load(path).samples for path in folder.glob("out.*"))
    assert len(files(folder)) <= 2


FORKS = """
    for _ in range(int(sys.argv[1])):
        if os.fork() == 0:
            spin(0.01)
            print(os.getpid(), flush=True)
            os._exit(0)
        os.wait()
"""


@pytest.mark.parametrize(("output", "left"), [("out", 13), ("out {pid}.jitprof", 16)])
def test_the_summary_and_its_short_next_command_cover_just_this_run(folder, output, left):
    follow(folder, FORKS, 2, flags=("-q", "-o", output))
    result = follow(folder, FORKS, 12, flags=("-o", output))
    assert len(files(folder)) == left
    assert "13 recordings" in result.stderr
    step = result.stderr.splitlines()[-1].removeprefix("Next: ")
    assert len(shlex.split(step)) == 5  # it names one file
    step = step.replace("jitprof report", f"{sys.executable} -m jitprof report")
    again = subprocess.check_output(
        step.replace("--view tree", ""), shell=True, cwd=folder, timeout=WATCHDOG_SECONDS
    )
    assert b"13 recordings" in again


def test_files_that_only_look_like_childrens_are_left_alone(folder):
    (folder / "out.1").write_text("notes")
    command("run", "-q", "-o", "out.2", "-c", "pass", cwd=folder)
    before = (folder / "out.2").read_bytes()
    assert "2 recordings" in follow(folder, FORKS, 1, flags=()).stderr
    assert ((folder / "out.1").read_text(), (folder / "out.2").read_bytes()) == ("notes", before)


@pytest.mark.parametrize("seconds_left", [1000, -1])
def test_a_child_has_only_what_is_left_of_the_programs_duration(folder, seconds_left):
    source = f"""
        import jitprof.profiling.session
        clock = time.time
        time.time = lambda: clock() + 5000 - {seconds_left}  # as if the program had run that long
        if os.fork() == 0:
            session = jitprof.profiling.session._running.get("session")
            print(session.seconds if session else 0, flush=True)
            os._exit(0)
        os.wait()
    """
    limit = float(follow(folder, source, flags=("-q", "-d", "5000")).stdout)
    assert 1000 - WATCHDOG_SECONDS < limit <= 1000 if seconds_left > 0 else limit == 0


def test_no_descendant_is_recorded_after_the_duration(folder):
    source = """
        import jitprof
        def late(): spin()
        if os.fork() == 0:
            while not all(run.finished for run in jitprof.load("out")._runs):
                time.sleep(0.05)
            late()
            subprocess.run(SPIN)
            os._exit(0)
        os.wait()
    """
    follow(folder, source, flags=("-q", "-d", "0.5"))
    assert not under(merged(folder).stacks, "spin")


@pytest.mark.short
def test_other_pythons_run_unprofiled_and_every_sitecustomize_still_runs(folder):
    venv.create(folder / "other", symlinks=True)
    (folder / "hooks").mkdir()
    write_program(folder / "hooks", "import sys; sys.hooked = True", "sitecustomize.py")
    source = """
        show = "import sys; print(hasattr(sys, 'hooked'), sys.path, 'jitprof' in sys.modules)"
        for flag in ("-I", "-E"):
            subprocess.run([sys.executable, flag, "-c", show], check=True)
        subprocess.run([sys.executable, "-S", "-c", "print(1)"], check=True)
        subprocess.run(["other/bin/python", "-c", show], check=True)
        subprocess.run([sys.executable, "-c", show], env={}, check=True)
        subprocess.run([sys.executable, "-c", "import sys; print(sys.hooked, sys.path)"])
    """
    env = {"PYTHONPATH": f"{folder / 'hooks'}:{Path(jitprof.__file__).parents[1]}"}
    plain = python(program(folder, source), cwd=folder, env=env)
    assert follow(folder, source, env=env).stdout == plain.stdout
    assert len(files(folder)) <= 2


def test_a_childs_own_modules_are_not_shadowed_by_ours(folder):
    (folder / "app").mkdir()
    write_program(folder / "app", "print('mine')", "struct.py")
    write_program(folder / "app", "import struct", "main.py")
    assert follow(folder, "subprocess.run([sys.executable, 'app/main.py'])").stdout == "mine\n"


def test_a_child_may_profile_itself(folder):
    source = """
        import jitprof
        def own(): spin()
        def afterwards(): spin()
        if os.fork() == 0:
            with jitprof.Profiler("forked"):
                own()
            afterwards()
            os._exit(0)
        assert os.wait()[1] == 0
        run = [sys.executable, "-m", "jitprof", "run", "-q", "-o", "launched", *SPIN[1:]]
        subprocess.run(run, check=True)
    """
    pids = printed(follow(folder, source))
    assert pids_in(jitprof.load(folder / "launched")) == pids
    assert under(jitprof.load(folder / "forked").stacks, "own")
    assert under(merged(folder).stacks, "afterwards")
    assert not under(merged(folder).stacks, "own")


def test_without_the_flag_a_child_sees_no_trace(folder):
    show = "import os, sys; print(sorted(os.environ.items()), sys.path, sorted(sys.modules))"
    script = program(folder, f"print(os._exit)\nsubprocess.run([sys.executable, '-c', {show!r}])")
    assert outcome(command("run", "-q", script, cwd=folder)) == outcome(python(script, cwd=folder))


@pytest.mark.short
def test_a_profiler_merges_its_children_and_leaves_nothing_behind(folder, short_folder):
    source = """
        import jitprof

        def work():
            spin()

        def run(method):
            child = multiprocessing.get_context(method).Process(target=work)
            child.start()
            child.join()
            return child.pid

        if __name__ == "__main__":
            before = dict(os.environ), os._exit, os.execv
            for _ in range(2):  # the second time, the forkserver is older than the profiler
                with jitprof.Profiler(rate=10000, subprocesses=True) as profiler:
                    pids = {run(method) for method in ("fork", "spawn", "forkserver")}
                stacks = profiler.profile.stacks
                assert pids == {s.pid for s in stacks if "spin" in [f.name for f in s.frames]}
                assert before == (dict(os.environ), os._exit, os.execv)
                run("forkserver")
    """
    source = PRELUDE + textwrap.dedent(source)
    run_program(folder, source, env={"TMPDIR": str(short_folder)})
    assert os.listdir(short_folder) == []


def test_a_profiler_fills_in_each_pid_and_hands_down_its_choices(folder):
    source = """
        import jitprof
        def wait(): time.sleep(0.2)
        with jitprof.Profiler("out-{pid}", mode="wall", subprocesses=True, source=False):
            if (child := os.fork()) == 0:
                wait()
            else:
                os.wait()
        if child == 0:
            spin()
        else:
            print(os.getpid(), child)
    """
    root, child = run_program(folder, PRELUDE + textwrap.dedent(source)).split()
    assert files(folder) == sorted([f"out-{root}", f"out-{child}"])
    profile = jitprof.load(folder / f"out-{child}")
    assert seconds(under(profile.stacks, "wait")) > 0.1
    assert samples(under(profile.stacks, "spin")) == 0
    assert not profile._runs[0].sources


@pytest.mark.parametrize("module", ["wrok", "work.inner", "json.missing", "email"])
def test_a_mistyped_module_leaves_an_earlier_run_as_it_was(folder, module):
    follow(folder, FORKS, 1)
    before = {path: path.read_bytes() for path in folder.glob("out*")}
    result = command("run", "--subprocesses", *FLAGS, "-m", module, cwd=folder)
    assert outcome(result) == outcome(python("-m", module, cwd=folder))
    assert {path: path.read_bytes() for path in folder.glob("out*")} == before


@pytest.mark.also_on("macos")
def test_an_empty_file_of_the_users_with_a_name_like_a_childs_stays(folder):
    rotated = folder / "out.99999999"
    rotated.touch(0o600)
    follow(folder, "pass")
    assert rotated.exists()


def test_the_program_itself_is_written_out_before_os_exit(folder):
    follow(folder, "time.sleep(0.5); os._exit(0)", flags=("-q", "--mode", "wall"))
    idle = [stack for stack in jitprof.load(folder / "out").stacks if stack.state == "idle"]
    assert seconds(idle) > 0.4
