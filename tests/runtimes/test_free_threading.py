"""CPython without the GIL, where Python threads really run at the same time."""

import gc
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import jitprof
from support.call_graphs import measured_stacks
from support.executable import keep_calling
from support.kernels import NUMBA
from support.live import running, wait_for
from support.packages import IS_FREE_THREADED
from support.programs import command, profile_program, run_program
from support.stacks import assert_complete, assert_share, names, samples, seconds, under

pytestmark = pytest.mark.skipif(not IS_FREE_THREADED, reason="this Python has a GIL")


def heavy(count):
    for _ in range(count): pass  # noqa: E701  # fmt: skip


def light(count):
    for _ in range(count): pass  # noqa: E701  # fmt: skip


def work(cpu_seconds):
    """Returns the CPU time that `heavy` and `light` took."""
    in_heavy = in_light = 0
    while in_heavy + in_light < cpu_seconds:
        start = time.thread_time()
        heavy(40_000 + time.perf_counter_ns() % 40_000)
        middle = time.thread_time()
        light(20_000)
        in_heavy, in_light = in_heavy + middle - start, in_light + time.thread_time() - middle
    return in_heavy, in_light


def in_parallel(*jobs):
    """Each job has a thread of its own, and they start together."""
    barrier = threading.Barrier(len(jobs))

    def begin(job):
        barrier.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(begin, jobs))


def lines_of(stacks, name):
    return {frame.line for stack in stacks for frame in stack.frames if frame.name == name}


def in_state(stacks, state):
    return [stack for stack in stacks if stack.state == state]


@pytest.mark.short
def test_the_gil_stays_off_whatever_is_recorded_and_read(tmp_path):
    source = """
        import sys, time
        import jitprof

        jitprof.listen()
        with jitprof.Profiler("own.jitprof", mode="wall", memory=True) as profiler:
            until = time.thread_time() + 0.1
            while time.thread_time() < until:
                jitprof.dump_stack()
        assert profiler.profile.stacks
        import capstone, pycxxfilt, jitprof.reports.exports.pprof, jitprof.reports.views.summary
        assert not sys._is_gil_enabled()
    """
    run_program(tmp_path, source)
    profile_program(tmp_path, "import sys; assert not sys._is_gil_enabled()", "--memory")


@pytest.mark.short
@pytest.mark.parametrize("threads", [3, 40], ids=["few", "more than a code object first lists"])
def test_parallel_threads_have_their_names_lines_and_shares(threads):
    with jitprof.Profiler(rate=2000) as profiler:
        truth = in_parallel(*[lambda: work(1.2 / threads)] * threads)
    assert not sys._is_gil_enabled()

    stacks = measured_stacks(profiler.profile, "work > heavy", "work > light")
    in_heavy, in_light = map(sum, zip(*truth, strict=True))
    assert_share(under(stacks, "heavy"), stacks, in_heavy / (in_heavy + in_light))
    assert len({stack.thread_id for stack in stacks}) == threads
    for function, call in (heavy, 5), (light, 7):
        inside, first = under(stacks, function.__name__), function.__code__.co_firstlineno
        assert lines_of(inside, function.__name__) - {first} == {first + 1}
        assert lines_of(inside, "work") == {work.__code__.co_firstlineno + call}


def test_a_generator_keeps_its_lines_as_it_moves_between_threads():
    def steps():
        while True:
            keep_calling(heavy, 0.002, 1000)
            yield

    generator = steps()
    with jitprof.Profiler(rate=2000) as profiler, ThreadPoolExecutor(1) as other:
        for _ in range(100):
            next(generator)
            other.submit(next, generator).result()
    stacks = under(profiler.profile.stacks, "heavy")
    assert_complete(stacks)
    assert len({stack.thread_id for stack in stacks}) == 2
    assert lines_of(stacks, steps.__qualname__) == {steps.__code__.co_firstlineno + 2}


@pytest.mark.short
def test_code_that_threads_make_and_drop_never_takes_anothers_name(tmp_path):
    source = '''
        import gc, itertools, threading, time

        TEXT = """
        def inner(n):
            for _ in range(n): pass
        def outer(inner):
            for _ in range(20): inner(20)
        """
        space = {}
        exec(TEXT, space)
        handed_on = [None]

        def made(name, tag):
            code = space[name].__code__.replace(co_qualname=f"{name} {tag}")
            return type(made)(code, {})

        def collect():
            gc.collect()

        def churn(thread):
            until = time.thread_time() + 0.6
            for turn in itertools.count():
                tag = f"{thread} {turn % 7}"
                outer = handed_on[0] = made("outer", tag)  # so that another thread may free it
                outer(made("inner", tag))
                if turn % 500 == 0:
                    collect()
                    if time.thread_time() > until:
                        return

        gc.disable()  # a collection may call back, so it has a place of its own
        for name in "abcd":
            threading.Thread(target=churn, args=[name], name=name).start()
    '''
    stacks = under(profile_program(tmp_path, source, "--rate", "10000").stacks, "churn")
    assert_complete(stacks, at_least=0.99)
    seen = set()
    for stack in stacks:
        calls = names(stack, "python")
        calls = calls[calls.index("churn") + 1 :]
        if stack.complete and calls and calls[0] not in ("made", "collect"):
            tag = f"{stack.thread_name} {calls[0][-1]}"
            assert calls == (f"outer {tag}", f"inner {tag}")[: len(calls)]
            seen.add(calls[-1])
    assert len(seen) > 4 * 7


@pytest.mark.short
def test_only_the_collecting_thread_is_in_gc_even_while_the_others_run_again():
    is_finalizing, has_worked = threading.Event(), threading.Event()

    class Garbage:
        def __del__(self):
            is_finalizing.set()
            keep_calling(light, 0.1, 1000)
            has_worked.wait()

    def collect():
        ballast = [[] for _ in range(1_000_000)]  # the world stays stopped for many samples
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        gc.collect()
        return len(ballast)

    def bystander():
        is_finalizing.wait()
        keep_calling(heavy, 0.1, 1000)
        has_worked.set()

    with jitprof.Profiler(rate=2000) as profiler:
        in_parallel(collect, bystander)
    stacks = profiler.profile.stacks
    assert {stack.state for stack in under(stacks, "light")} == {"gc"}
    assert under(stacks, "heavy")
    assert not in_state(under(stacks, "heavy"), "gc")


@pytest.mark.parametrize("gil", ["0", "1"])
def test_threads_wait_for_the_gil_only_if_it_is_turned_on(tmp_path, gil):
    source = """
        import threading, time

        def compute():
            until = time.thread_time() + 0.2
            while time.thread_time() < until:
                sum(range(10_000))

        for _ in range(3):
            threading.Thread(target=compute).start()
    """
    profile = profile_program(tmp_path, source, "--mode", "wall", env={"PYTHON_GIL": gil})
    waited = seconds(in_state(under(profile.stacks, "compute"), "gil"))
    assert waited > 0.1 if gil == "1" else waited == 0


def test_each_thread_has_its_own_zones_of_one_function():
    shared = jitprof.virtual_function("shared")

    def zoned():
        until = time.thread_time() + 0.3
        while time.thread_time() < until:
            with shared:
                heavy(500)
            light(500)

    with jitprof.Profiler(rate=4000) as profiler:
        in_parallel(zoned, zoned, zoned)
    inside = [stack for stack in under(profiler.profile.stacks, "heavy") if stack.complete]
    assert samples(under(inside, "shared")) == samples(inside) > 50
    assert not under(under(profiler.profile.stacks, "light"), "shared")


def test_numba_kernels_run_side_by_side_with_no_nogil(tmp_path):
    pytest.importorskip("numba")
    source = """
import time

@njit
def heavy(n):
    never_inline()
    return spin(3 * n)

@njit
def light(n):
    never_inline()
    return spin(n)

@njit
def kernel(n):
    return heavy(n) + light(n)

def work():
    until = time.thread_time() + 0.4
    while time.thread_time() < until:
        kernel(25_000 + time.perf_counter_ns() % 50_000)

kernel(1)
for _ in range(2):
    threading.Thread(target=work).start()
assert not sys._is_gil_enabled()
"""
    profile = profile_program(tmp_path, NUMBA + source)
    stacks = measured_stacks(profile, "work > kernel > heavy", "work > kernel > light")
    assert_share(under(stacks, "heavy"), under(stacks, "kernel"), 0.75)
    assert len({stack.thread_id for stack in stacks}) == 2


@pytest.mark.short
def test_a_dump_has_the_lines_of_running_and_sleeping_threads(tmp_path):
    source = """
        import threading, jitprof
        def spin():
            while True: pass
        def sleep():
            lock.acquire()
        jitprof.listen()
        lock = threading.Lock()
        lock.acquire()
        for name, target in ("a", spin), ("b", spin), ("c", sleep):
            threading.Thread(target=target, name=name, daemon=True).start()
        print("ready")
        input()
    """
    spinning = ("spin", 3, "interpreter", True)
    expected = {"a": spinning, "b": spinning, "c": ("sleep", 5, "idle", True)}

    def is_as_expected():
        found = {}
        for thread in json.loads(command("dump", target.pid, "--json", cwd="/").stdout)["threads"]:
            for frame in thread["frames"]:
                if frame["name"] in ("spin", "sleep"):
                    place = frame["name"], frame["line"], thread["state"], thread["complete"]
                    found[thread["thread_name"]] = place
        return found == expected

    with running(tmp_path, source) as target:
        wait_for(is_as_expected)


@pytest.mark.short
def test_memory_is_tracked_on_and_off_under_threads_that_allocate(tmp_path):
    source = """
        import gc, threading, jitprof

        def churn():
            while not is_over:
                cycle = [bytes(300), {}]
                cycle.append(cycle)

        def hold():
            held.append(bytearray(20_000_000))

        is_over = False
        churners = [threading.Thread(target=churn) for _ in range(2)]
        for thread in churners:
            thread.start()
        try:
            for _ in range(5):
                held = []
                with jitprof.Profiler(memory=True, source=False) as profiler:
                    holders = [threading.Thread(target=hold) for _ in range(3)]
                    for thread in holders:
                        thread.start()
                    for thread in holders:
                        thread.join()
                    del held[0]  # on another thread than made it
                    gc.collect()
        finally:
            is_over = True
        rows = profiler.profile.allocations
        print(sum(row.end_bytes for row in rows if any(f.name == "hold" for f in row.frames)))
    """
    assert int(run_program(tmp_path, source)) == pytest.approx(40_000_000, rel=0.02)


def test_a_fork_causes_no_warning_under_a_contexts_own_filters(tmp_path):
    source = """
        import os, warnings

        warnings.simplefilter("ignore")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            if os.fork() == 0:
                os._exit(0)
        os.wait()
        assert not caught, caught[0]
    """
    profile_program(tmp_path, source)
