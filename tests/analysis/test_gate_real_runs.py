"""The gate, on real runs whose samples cannot show a regression."""

import os
import platform
import time

import pytest

import jitprof
from jitprof.analysis.comparison.gate import judge
from jitprof.analysis.comparison.tallies import Tallies
from support.live import running
from support.programs import command, run_program

SPIN = """
import os, sys, time
def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))
"""
on_glibc = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="only glibc tells an exit handler the status"
)


def run(folder, code, *flags):
    command("run", "-q", "-o", "out", *flags, "-c", f"{SPIN}spin(0.1)\n{code}", cwd=folder)
    return jitprof.load(folder / "out")


def judged(old, new):
    """At a threshold that no machine's noise reaches."""
    judgement = judge(Tallies([old], [new]), 150)[1]
    return judgement.verdict, " ".join(judgement.advice)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole"), "")


@pytest.mark.parametrize(
    ("code", "flags", "reason"),
    [
        ("1 / 0", "", "ended with ZeroDivisionError"),
        ("raise KeyboardInterrupt", "", "ended with KeyboardInterrupt"),
        pytest.param("raise SystemExit(3)", "", "exited with status 3", marks=on_glibc),
        ("time.sleep(0.2)", "-d 0.1", "cut short by -d"),
        ("os.execv('/bin/true', ['true'])", "", "record the program that"),
    ],
)
def test_a_run_that_may_lack_work_is_undecided_on_either_side(tmp_path, whole, code, flags, reason):
    partial = run(tmp_path, code, *flags.split())
    for verdict, advice in judged(whole, partial), judged(partial, whole):
        assert (verdict, reason in advice) == ("undecided", True), advice


def test_a_run_that_succeeds_within_its_time_limit_passes(tmp_path, whole):
    as_pytest_does = """
def call():
    try: 1 / 0
    except Exception: _, sys.last_value, sys.last_traceback = sys.exc_info()
call()
sys.exit(0)
"""
    assert judged(whole, run(tmp_path, as_pytest_does, "-d", "1000")) == ("pass", "")


@pytest.mark.parametrize("code", ["1 / 0", pytest.param("raise SystemExit(3)", marks=on_glibc)])
def test_a_child_that_newly_fails_is_undecided(tmp_path_factory, code):
    start = "import subprocess; subprocess.run([sys.executable, '-c', {!r}])".format
    good, bad = (
        run(tmp_path_factory.mktemp("run"), start(f"{SPIN}spin(0.05)\n{each}"), "--subprocesses")
        for each in ("", code)
    )
    assert "fix the child" in judged(good, bad)[1]
    assert "fix the child" not in judged(bad, bad)[1]


def test_an_exec_into_a_recorded_python_leaves_nothing_unseen(tmp_path):
    code = f"os.execv(sys.executable, [sys.executable, '-c', {SPIN + 'spin(0.05)'!r}])"
    followed = run(tmp_path, code, "--subprocesses")
    assert "record the program" not in judged(followed, followed)[1]


def test_a_block_that_raises_is_undecided(whole):
    with pytest.raises(KeyError), jitprof.Profiler() as profiler:
        raise KeyError("secret")
    assert "ended with KeyError," in judged(profiler.profile, whole)[1]
    assert "secret" not in str(profiler.profile._runs[0].info)


def test_what_attach_records_is_undecided(tmp_path, whole):
    with running(tmp_path, "print('ready'); input()", run=[]) as target:
        command("attach", target.pid, "-q", "-d", "0.05", "-o", "out", cwd=tmp_path)
    assert "cut short by `attach`" in judged(jitprof.load(tmp_path / "out"), whole)[1]


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("time.sleep(1)", "--mode wall"),
        ("if not os.fork(): spin(0.2); os._exit(0)\nos.wait()", "--subprocesses"),
    ],
)
def test_a_run_that_takes_longer_where_no_sample_is_taken_is_undecided(
    tmp_path, whole, code, advice
):
    verdict, given = judged(whole, run(tmp_path, code))
    assert (verdict, advice in given) == ("undecided", True), given


def test_a_benchmark_that_gains_a_wait_is_undecided(tmp_path):
    def call(wait):
        end = time.thread_time() + 0.002
        while time.thread_time() < end:
            sum(range(300))
        if wait:
            time.sleep(wait)

    for name, wait in ("old", 0), ("new", 0.01):
        jitprof.benchmark(call, wait, calls=30, path=tmp_path / name)
    verdict, advice = judged(jitprof.load(tmp_path / "old"), jitprof.load(tmp_path / "new"))
    assert (verdict, 'mode="wall"' in advice) == ("undecided", True), advice


@pytest.mark.skipif(
    not os.path.exists("/proc/thread-self/schedstat"), reason="the system tells of no queueing"
)
def test_queueing_behind_a_neighbour_is_no_wait(tmp_path):
    source = f"""{SPIN}
from jitprof.base.stopwatch import Stopwatch
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
parent = os.getpid()
if not os.fork():
    while os.getppid() == parent: pass
    os._exit(0)
stopwatch = Stopwatch()
spin(0.2)
time.sleep(0.02)
print(*stopwatch.read())
"""
    wall, cpu, waited = map(int, run_program(tmp_path, source).split())
    assert 0.015e9 < waited < (wall - cpu) / 2
