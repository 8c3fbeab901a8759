"""`jitprof dump`, of real processes and of profiles built by hand."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import jitprof
from jitprof.analysis.options import Options
from jitprof.live import client
from jitprof.loading.load import profile_of as profile_of_recordings
from jitprof.model.profile import MemoryReading
from jitprof.model.stacks import Frame
from jitprof.reports.views.dump import dump
from support.kernels import program
from support.live import RECORDING, running, wait_for
from support.profiles import EVAL, GAP, jit_frame, profile_of, python_frame, stack
from support.programs import command
from support.stacks import seconds, under

LISTEN = "import jitprof\njitprof.listen()\n"

ENDLESS_KERNEL = """
import threading
from numba import njit

@njit
def step(x):
    for _ in range(1000): x = 3.9 * x * (1.0 - x)
    return x

@njit
def endless(x, floor):
    while x > floor:
        x = step(x)
    return x

def wait():
    threading.Event().wait()

for name in "ab":
    threading.Thread(target=wait, name=name, daemon=True).start()
endless(0.5, 1.0)
print("ready")
endless(0.5, -1.0)
"""


def dumped(pid, *flags):
    result = command("dump", pid, *flags, cwd="/")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout) if "--json" in flags else result.stdout


def stacks_now(pid):
    """The names in each thread's stack, and its state, by the thread's name."""
    profile = Options().apply(profile_of_recordings([("thread dump", client.thread_dump(pid))]))
    return {x.thread_name: ([frame.name for frame in x.frames], x.state) for x in profile.stacks}


def line_of(source, text):
    return next(at for at, line in enumerate(source.splitlines(), 1) if text in line)


@pytest.mark.parametrize("run", [[], None], ids=["run", "listen"])
def test_it_names_the_running_line_of_an_endless_kernel_that_holds_the_gil(tmp_path, run):
    pytest.importorskip("numba")
    source = program(LISTEN * (run is None), ENDLESS_KERNEL)
    with running(tmp_path, source, run=run) as target:

        def main_thread_in_step():
            main = dumped(target.pid, "--json")["threads"][0]
            return main["frames"][-1]["line"] == line_of(source, "3.9") and main

        main = wait_for(main_thread_in_step)
        shown = dumped(target.pid)

    assert [(each["name"], each["kind"], each["line"]) for each in main["frames"]] == [
        ("<module>", "python", line_of(source, "-1.0")),
        ("endless", "jit", line_of(source, "x = step")),
        ("step", "jit", line_of(source, "3.9")),
    ]
    assert (main["thread_id"], main["state"], main["complete"]) == (target.pid, "jit", True)
    assert main["source"] == "for _ in range(1000): x = 3.9 * x * (1.0 - x)"
    assert re.match(rf"Process {target.pid}: .*program.py\nPython 3.*, [\d.]+ MB resident", shown)
    assert re.search(rf"\n\nMainThread \({target.pid}\)  jit\n", shown)
    assert re.search(r"\n2 threads: [ab] \(\d+\), [ab] \(\d+\)  idle\n", shown)


@pytest.mark.short
def test_sleepers_are_shown_and_not_woken(tmp_path):
    source = """
        import ctypes, sys, threading
        libc = ctypes.CDLL(None)
        def in_poll():
            print("poll returned", libc.poll(None, 0, -1))
        def in_nanosleep():
            print("nanosleep returned", libc.nanosleep((ctypes.c_long * 2)(3600, 0), None))
        for sleep in in_poll, in_nanosleep:
            threading.Thread(target=sleep, name=sleep.__name__, daemon=True).start()
        print("ready")
        sys.stdin.read()
    """
    names = ("in_poll", "in_nanosleep")

    def switches(pid):
        statuses = (Path(f"/proc/{pid}/task/{thread}/status").read_text() for thread in sleepers)
        return [re.findall(r"ctxt_switches:\s+(\d+)", status) for status in statuses]

    with running(tmp_path, program(LISTEN, source)) as target:
        wait_for(lambda: all(state == "idle" for _, state in stacks_now(target.pid).values()))
        threads = dumped(target.pid, "--json")["threads"]
        sleepers = [each["thread_id"] for each in threads if each["thread_name"] in names]
        before = switches(target.pid)
        for _ in range(5):
            stacks = stacks_now(target.pid)
            assert all(name in stacks[name][0] for name in names)
        assert len(before) == 2
        assert switches(target.pid) == before
        assert target.finish() == ""


def test_a_running_thread_that_blocks_the_signal_is_a_gap(tmp_path):
    source = """
        import ctypes
        ctypes.CDLL(None).syscall(14, 0, b"\\xff" * 8, None, 8)  # rt_sigprocmask
        print("ready")
        while True: pass
    """
    with running(tmp_path, program(LISTEN, source)) as target:
        assert re.search(r"MainThread .*\n  \[not seen\]  gap\n$", dumped(target.pid))


WAITS = """
    import sys
    print("ready")
    sys.stdin.read()
"""


@pytest.mark.also_on("windows", "macos")
def test_source_that_changed_after_the_start_is_not_shown(tmp_path):
    with running(tmp_path, program(LISTEN, WAITS)) as target:
        wait_for(lambda: "      sys.stdin.read()\n" in dumped(target.pid))
        (tmp_path / "program.py").write_text("never_ran()\n" * 10)
        assert re.search(r"program.py:6\n(\n|$)", dumped(target.pid))


def test_no_source_keeps_the_text_out_and_all_shows_the_interpreter(tmp_path):
    with running(tmp_path, WAITS, run=["--no-source"]) as target:
        shown = dumped(target.pid, "--all")
    assert "program.py:3" in shown
    assert "native" in shown
    assert "stdin.read" not in shown


WORKER = """
import sys, time
import jitprof

def burn():
    end = time.thread_time() + 0.4
    while time.thread_time() < end:
        sum(range(1000))

def wanted(): burn()
def unwanted(): burn()
def start():
    global profiler
    profiler = jitprof.Profiler("own.jitprof")
    profiler.start()
def stop(): profiler.stop()
def pause(): profiler.pause()
def resume(): profiler.resume()

print("ready")
for line in sys.stdin:
    globals()[line.strip()]()
    print("done")
"""


def dump_throughout(target, task):
    """Returns the names of the functions that the dumps saw."""
    seen = set()
    target.tell(task)
    while not target.has_output():
        seen.update(stacks_now(target.pid)["MainThread"][0])
    assert target.read_line() == "done"
    return seen


@pytest.mark.parametrize("flags", [[], ["-r", "10"], ["--mode", "wall"]], ids=" ".join)
def test_dumps_leave_the_programs_recording_true_even_while_it_is_renamed(tmp_path, flags):
    with running(tmp_path, WORKER, run=flags) as target:
        (tmp_path / RECORDING).rename(tmp_path / "renamed")
        assert "wanted" in dump_throughout(target, "wanted")
        assert not (tmp_path / RECORDING).exists()
        (tmp_path / "renamed").rename(tmp_path / RECORDING)  # where its source is added at the end
        target.finish()
    profile = jitprof.load(tmp_path / RECORDING)
    (run,) = profile._runs
    assert (run.finished, run.lost, run.warnings) == (True, 0, ())
    assert run.mode == ("wall" if "wall" in flags else "cpu")
    working = [each for each in under(profile.stacks, "wanted") if each.state != "idle"]
    # Each dump gives the clock a new random phase, so the count is as noisy as a Poisson one.
    tolerance = max(0.1, 4.5 * (0.4 / run.rate) ** 0.5)
    most = run.duration if "wall" in flags else 0.5 + tolerance
    assert max(0, 0.4 - tolerance) < seconds(working) < most


def test_a_dump_sees_what_a_paused_recording_leaves_out(tmp_path):
    with running(tmp_path, LISTEN + WORKER) as target:
        target.ask("start"), target.ask("pause")
        assert "unwanted" in dump_throughout(target, "unwanted")
        target.ask("resume"), target.ask("wanted"), target.ask("stop")
    stacks = jitprof.load(tmp_path / "own.jitprof").stacks
    assert not under(stacks, "unwanted")
    assert seconds(under(stacks, "wanted")) == pytest.approx(0.4, abs=0.1)


@pytest.mark.also_on("windows", "macos")
def test_a_dump_works_after_the_duration_and_adds_nothing_to_the_recording(tmp_path):
    with running(tmp_path, WORKER, run=["-d", "0.05"]) as target:
        wait_for(lambda: jitprof.load(tmp_path / RECORDING)._runs[0].finished)
        assert "unwanted" in dump_throughout(target, "unwanted")
        target.finish()
    assert not under(jitprof.load(tmp_path / RECORDING).stacks, "unwanted")


def test_the_program_starts_and_stops_its_own_profiler_under_an_open_stream(tmp_path):
    parts = []
    with running(tmp_path, LISTEN + WORKER) as target, client.Stream(target.pid) as stream:
        for task in ("start", "wanted", "stop", "unwanted"):
            target.tell(task)
            wait_for(lambda: parts.append(stream.read()) or target.has_output())
            assert target.read_line() == "done"
        stream.stop()
        streamed = profile_of_recordings(
            [("stream", b"".join(parts) + stream.read_to_end())]
        ).stacks
    own = jitprof.load(tmp_path / "own.jitprof").stacks
    found = [seconds(under(each, x)) for each in (own, streamed) for x in ("wanted", "unwanted")]
    assert found == pytest.approx([0.4, 0, 0.4, 0.4], abs=0.1)


HOLDERS = """
import numpy as np
from numba import njit

@njit
def large(): return np.empty(25_000_000)
@njit
def medium(): return np.empty(7_500_000)
@njit
def small(): return np.empty(2_500_000)
@njit
def freed(): return np.empty(50_000_000)
@njit
def endless(x, floor):
    while x > floor:
        x = 3.9 * x * (1.0 - x)

freed()
kept = small(), large(), medium()
endless(0.5, 1.0)
print("ready")
endless(0.5, -1.0)
"""


@pytest.mark.parametrize(
    "run",
    [
        pytest.param(["--memory"], id="run", marks=pytest.mark.also_on("macos")),
        pytest.param(None, id="listen", marks=[pytest.mark.portable, pytest.mark.short_emulated]),
    ],
)
def test_memorys_holders_are_ranked_while_a_kernel_holds_the_gil(tmp_path, run):
    pytest.importorskip("numba")
    source = program("import jitprof\njitprof.listen(memory=True)" * (run is None), HOLDERS)
    with running(tmp_path, source, run=run) as target:
        wait_for(lambda: stacks_now(target.pid)["MainThread"][0][-1] == "endless")
        report = dumped(target.pid, "--memory", "--json")
        shown = dumped(target.pid, "--memory", "-n", 1)
    held = [each for each in report["holders"] if each["heap"] == "numba"]
    assert [(each["function"], each["line"]) for each in held] == [
        (name, line_of(source, f"def {name}")) for name in ("large", "medium", "small")
    ]
    assert [each["end_bytes"] for each in held] == pytest.approx([200e6, 60e6, 20e6], rel=0.1)
    assert (report["view"], report["pid"], report["holders"][0]) == ("holders", target.pid, held[0])
    assert re.search(rf"200 MB .* large +program.py:{held[0]['line']}", shown)
    assert "medium" not in shown


def refusal(*arguments):
    result = command("dump", *arguments, cwd="/")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    return result.stderr


@pytest.mark.parametrize("pid", ["me", "0", "-3", "1.5", "٣", "9" * 5000], ids=lambda x: x[:4])
def test_nonsense_is_refused_as_a_pid(pid):
    assert "expected the id of a process" in refusal(pid)


def test_a_process_that_has_ended_is_refused_before_and_after_it_is_reaped():
    with subprocess.Popen([sys.executable, "-Sc", ""]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert f"there is no process {process.pid}" in refusal(process.pid)
    assert f"there is no process {process.pid}" in refusal(process.pid)


@pytest.mark.parametrize("run", [None, ["--no-listen"]])
@pytest.mark.also_on("windows", "macos")
def test_a_process_that_does_not_listen_is_refused_with_what_to_do(tmp_path, run):
    with running(tmp_path, WAITS, run=run) as target:
        assert "is not listening; start it with `jitprof run`" in refusal(target.pid)


@pytest.mark.also_on("windows", "macos")
def test_memory_is_refused_unless_the_process_tracks_it(tmp_path):
    with running(tmp_path, WAITS, run=[]) as target:
        assert "start it with `jitprof run --memory`" in refusal(target.pid, "--memory")


def test_a_thread_and_a_stopped_process_are_refused(tmp_path):
    with running(tmp_path, program(LISTEN, WAITS)) as target:
        (thread,) = set(os.listdir(f"/proc/{target.pid}/task")) - {str(target.pid)}
        assert f"{thread} is a thread of process {target.pid}" in refusal(thread)
        os.kill(target.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, target.pid, os.WSTOPPED)
        assert "is stopped" in refusal(target.pid)
        os.kill(target.pid, signal.SIGCONT)
        assert "MainThread" in dumped(target.pid)


def drawn(*stacks, sections=(), options=Options(), width=None, **run):  # noqa: B008
    report = dump(profile_of(*stacks, **run), options, sections, lambda _: "a()\n  b('\x1b[2J')\n")
    return [line.plain for line in report.draw(width)]


@pytest.mark.short
def test_the_text_has_the_main_thread_first_and_alike_threads_together():
    main, kernel = python_frame("main", line=1), jit_frame("step", line=2, inlined=True)
    blas = Frame("dgemm", "native", library="/lib/libblas.so.3")
    waiters = [stack(1, main, state="gil", thread_id=i, thread_name=f"w{i}") for i in (4, 3)]
    assert drawn(
        *waiters,
        stack(1, EVAL, main, GAP, kernel, blas, state="native"),
        sections=[("heap", "old\t3\nyoung\x07"), ("traces", None)],
        info={"command": "solve.py", "python": "3.12.1"},
        readings=(MemoryReading(0, 2_500_000_000, None),),
    ) == [
        "Process 7: solve.py",
        "Python 3.12.1, 2.50 GB resident, 3 threads; innermost calls first",
        "",
        "MainThread (7)  native",
        "  dgemm           native   libblas.so.3",
        "  step            jit      solve.py:2 (inlined)",
        "      b('\\x1b[2J')",
        "  [unknown code]  gap",
        "  main            python   solve.py:1",
        "",
        "2 threads: w3 (3), w4 (4)  gil",
        "  main  python   solve.py:1",
        "      a()",
        "",
        "heap",
        "  old     3",
        "  young\\x07",
        "",
        "traces",
        "  no answer: no safe point within a second, or a slow callback",
    ]


def test_recursion_is_told_once_unless_everything_is_wanted():
    even, odd, down = (python_frame(name, line=9) for name in ("even", "odd", "down"))
    deep = stack(1, *[even, odd] * 500, *[down] * 2000)
    assert [line.split("  ")[1] for line in drawn(deep)[4:]] == [
        "down",
        "... that call 1,999 more times",
        "odd",
        "even",
        "... those 2 calls 499 more times",
    ]
    assert len(drawn(deep, options=Options(abridged=False))) == 4 + 3000


def test_a_long_stack_loses_its_middle_but_no_gap():
    frames = [python_frame(f"f{depth}", line=9) for depth in range(200)]
    rows = drawn(stack(1, *frames[:100], GAP, *frames[100:]))[4:]
    assert rows[30:32] == ["  ... 140 more rows; --all shows them", "  [unknown code]  gap"]
    assert (rows[0].split()[0], rows[-1].split()[0], len(rows)) == ("f199", "f0", 62)


def test_a_long_name_is_cut_to_the_terminal():
    (row,) = drawn(stack(1, python_frame("x" * 500, line=9)), width=80)[4:]
    assert (len(row), row.endswith("...  python   solve.py:9")) == (80, True)
