import itertools
import math
import statistics
import time

import numba
import pytest

import jitprof
from jitprof.analysis.comparison.calls import seconds_by_round
from jitprof.analysis.folding import fold
from jitprof.harness import benchmark as harness
from jitprof.harness import compiles as harness_compiles
from jitprof.harness import rounds as harness_rounds
from jitprof.harness.rounds import RoundCounter
from support.programs import command, profile_program, python, run_program
from support.stacks import names, samples, under


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))  # time in the kernel is sampled far more coarsely
    return seconds


def roots(count):
    total = 0.0
    for i in range(int(count)):
        total += math.sqrt(i)
    return total


@pytest.mark.also_on("windows", "macos")
@pytest.mark.short
def test_a_plain_function_is_timed_and_profiled_without_numba(tmp_path):
    source = """
        import sys, jitprof
        result = jitprof.benchmark(sorted, [1, 2], kwargs={"reverse": True}, calls=7)
        print(result.value, len(result.times), result.compile_seconds, "numba" in sys.modules)
        print(isinstance(result, jitprof.Benchmark), jitprof.benchmark.__name__)
    """
    assert run_program(tmp_path, source) == "[2, 1] 7 0.0 False\nTrue benchmark\n"


@pytest.mark.only_on("windows", "macos")
def test_a_sampler_thread_profiles_the_timed_calls_alone():
    result = jitprof.benchmark(burn, 0.1, calls=4)
    assert result.profile.seconds == pytest.approx(0.4, abs=0.15)  # the clocks may move in ticks
    assert {names(stack)[0] for stack in under(fold(result.profile).stacks, "burn")} == {"burn"}


def test_the_profile_holds_the_timed_calls_and_no_frame_of_the_harness(tmp_path):
    result = jitprof.benchmark(burn, 0.01, calls=20, path=tmp_path / "burn.jitprof")
    assert 0.01 <= result.min <= result.median <= result.max
    assert result.mean == pytest.approx(sum(result.times) / 20)
    assert result.profile.seconds == pytest.approx(0.2, rel=0.15)
    assert {names(stack)[0] for stack in under(fold(result.profile).stacks, "burn")} == {"burn"}
    saved = jitprof.load(tmp_path / "burn.jitprof")
    assert (saved.samples, saved._runs[0].info["calls"]) == (result.profile.samples, "20")


def test_a_kept_recording_has_rounds_that_hold_every_call_and_no_reference_work(tmp_path):
    result = jitprof.benchmark(burn, 0.011, calls=60, path=tmp_path / "burn.jitprof")
    profile = jitprof.load(tmp_path / "burn.jitprof")
    rounds = profile._runs[0].rounds
    assert (len(rounds), sum(each.calls for each in rounds)) == (25, 60)
    by_round = [sum(cells) for cells in zip(*seconds_by_round(profile).values(), strict=True)]
    per_call = [seconds / each.calls for seconds, each in zip(by_round, rounds, strict=True)]
    assert statistics.median(per_call) == pytest.approx(0.011, abs=0.002)
    assert not under(result.profile.stacks, "RoundCounter._time_reference")


def test_a_long_benchmarks_rounds_are_merged_without_losing_a_call(monkeypatch):
    monkeypatch.setattr(harness_rounds, "_MOST_KEPT", 4)
    counter = RoundCounter()
    for _ in range(12):
        time.sleep(0.011)
        counter.add(3)
    rounds = counter.finish()
    assert len(rounds) < 4
    assert sum(each.calls for each in rounds) == 36


def test_a_saved_benchmark_that_gets_little_cpu_time_goes_on_for_longer(tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "_SAVED_SECONDS", 0.15)
    monkeypatch.setattr(harness, "_LONGEST_SAVED_SECONDS", 0.45)
    [run] = jitprof.benchmark(time.sleep, 0.02, path=tmp_path / "kept").profile._runs
    assert (run.rate, run.duration >= 0.44) == (4999, True)


@pytest.mark.parametrize(("scatter", "is_extended"), [(0, False), (1000, True)])
def test_a_saved_benchmark_goes_on_while_its_core_is_shared(
    tmp_path, monkeypatch, scatter, is_extended
):
    readings = ((40_000, 40_000 + scatter * (n % 20), 40_000) for n in itertools.count())
    monkeypatch.setattr(RoundCounter, "_time_reference", lambda self: next(readings))
    monkeypatch.setattr(harness_rounds, "_MOST_REPEATS", 1)
    monkeypatch.setattr(harness, "_LONGEST_SAVED_SECONDS", 1.5)
    monkeypatch.setattr(harness, "_SAVED_SECONDS", 0.5)
    clock = itertools.count(0, 0.001)  # so that no load on the machine changes the count of calls
    monkeypatch.setattr(harness, "perf_counter", lambda: next(clock))
    result = jitprof.benchmark(time.sleep, 0.003, path=tmp_path / "kept", mode="wall")
    assert (result.calls > 200) == is_extended


def test_the_reference_work_is_not_optimized_away():
    """Each of its 32,000 steps takes a cycle at least, and no processor runs at 20 GHz."""
    counter = RoundCounter()
    counter.add(1)
    [only] = counter.finish()
    assert min(only.reference_ns) > 1600


@pytest.mark.short
def test_diff_fails_a_benchmark_that_is_twice_as_slow_per_call(tmp_path):
    for name, seconds in (("old", 0.001), ("new", 0.002)):
        jitprof.benchmark(burn, seconds, calls=round(0.2 / seconds), path=tmp_path / name)
    # A loop that watches the clock takes as long on a slower machine, so it has no drift.
    result = command("diff", "old", "new", "--fail-over", "10", "--absolute", cwd=tmp_path)
    assert result.returncode == 1
    assert "over 10%: burn" in result.stderr
    assert "per call" in result.stdout


def test_the_statistics_are_those_of_the_times():
    result = jitprof.Benchmark("f", (4e-3, 1e-3, 3e-3, 2e-3), 4, 2.5e-3, None, None)
    vars(result)["compile_seconds"] = 1.5
    assert (result.quantile(0), result.quantile(1)) == (1e-3, 4e-3)
    assert result.stdev == pytest.approx(math.sqrt(5 / 3) * 1e-3)
    assert repr(result) == (
        "<Benchmark of f: median 2.5 ms, quartiles 1.75 ms to 3.25 ms, 4 calls, 1.5 s compiling>"
    )


def test_short_calls_are_batched_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(harness, "_MOST_TIMES", 20)
    result = jitprof.benchmark(int, calls=100_003)
    assert result.calls == 100_003
    assert 10 <= len(result.times) <= 20


def test_a_late_compile_is_in_neither_the_times_nor_the_profile():
    kernel, calls = numba.njit(roots), itertools.count()
    started = []

    def call():
        started.append(time.perf_counter())
        # The 42nd call is a timed one: at most 41 come before those, and at least two.
        kernel(1e6 if next(calls) >= 41 else 1_000_000)

    result = jitprof.benchmark(call, calls=40)
    assert len(kernel.signatures) == 2
    assert len(started) > 42 + 40
    assert sum(result.times) <= time.perf_counter() - started[42]
    assert result.compile_seconds > 0
    assert not result.profile._runs[0].compiles
    assert "compiler" not in {stack.state for stack in result.profile.stacks}
    lines = {stack.frames[-1].line for stack in under(fold(result.profile).stacks, "roots")}
    assert roots.__code__.co_firstlineno + 3 in lines


def test_a_function_that_always_compiles_is_refused(monkeypatch):
    monkeypatch.setattr(harness_compiles, "_MOST_COMPILING_CALLS", 2)
    with pytest.raises(jitprof.JitprofError, match="no steady state"):
        jitprof.benchmark(lambda: numba.njit(lambda: 0)())


@pytest.mark.parametrize("good_calls", [0, 2, 8])
def test_an_exception_comes_through_and_leaves_no_profiler_running(good_calls):
    with pytest.raises(IndexError):
        jitprof.benchmark(([0] * good_calls).pop, calls=5)
    with jitprof.Profiler():
        pass


def test_under_a_running_profiler_the_result_is_a_part_of_its_recording(tmp_path):
    source = """
        import time, jitprof, numba

        def burn(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end:
                sum(range(2000))

        def before(): burn(0.05)
        def timed(): burn(0.01), kernel()
        def after(): burn(0.05)

        kernel = numba.njit(lambda: 0)
        before()
        result = jitprof.benchmark(timed, calls=20)
        after()
        seconds = {each.name: each.total_seconds for each in result.profile.functions}
        assert 0.17 < seconds["timed"] < 0.23 and "before" not in seconds, seconds
        assert result.compile_seconds > 0
    """
    profile = profile_program(tmp_path, source)
    assert all(samples(under(profile.stacks, name)) for name in ("before", "timed", "after"))


@pytest.mark.parametrize(
    "options",
    [{"seconds": 0}, {"seconds": math.nan}, {"calls": 1.5}, {"calls": True}, {"kwargs": [1]}],
)
def test_a_senseless_option_is_refused_by_name(options):
    with pytest.raises(jitprof.JitprofError, match=f"^{next(iter(options))} must be"):
        jitprof.benchmark(int, **options)


def test_a_cached_kernel_gets_lines_from_a_recompile_that_is_not_counted(tmp_path):
    source = """
        import math, sys, time, numba, jitprof
        from numba.extending import overload

        compiled = []

        def slow_to_compile(): pass

        @overload(slow_to_compile)
        def _():
            end = time.thread_time() + 0.3
            while not compiled and time.thread_time() < end:
                pass
            compiled.append(True)
            return lambda: 0.0

        @numba.njit(cache=True)
        def kernel(count):
            total = slow_to_compile()
            for i in range(count):
                total += math.sqrt(i)
            return total

        if sys.argv[1] == "fill":
            kernel(1)
        else:
            numba.njit(lambda: 0)()
            call_seconds = []

            def call():
                began = time.thread_time()
                kernel(1_000_000)
                call_seconds.append(time.thread_time() - began)

            result = jitprof.benchmark(call, calls=30)
            lines = {frame.line for stack in result.profile.stacks for frame in stack.frames
                     if frame.name == "kernel"}
            assert compiled and 20 in lines, lines
            # All compiling is in the first call, of which the recompile is 0.3 s at least.
            assert 0 < result.compile_seconds < call_seconds[0] - 0.3, (result, call_seconds)
    """
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "XDG_CACHE_HOME": str(tmp_path / "own")}
    run_program(tmp_path, source, "fill", env=env)
    # Writing the program again would make the cache stale.
    result = python("program.py", "time", cwd=tmp_path, env=env)
    assert (result.returncode, result.stderr) == (0, "")
