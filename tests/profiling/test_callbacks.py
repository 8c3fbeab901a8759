"""Samples as they arrive, and pausing."""

import random
import threading
from collections import Counter

import pytest

import jitprof
from support.executable import keep_calling
from support.programs import WATCHDOG_SECONDS, python, write_program
from support.stacks import assert_share, names, under
from support.work import count_to


def tally(stacks):
    counts = Counter()
    for stack in stacks:
        counts[stack.frames, stack.state, stack.thread_id] += stack.samples
    return counts


@pytest.mark.short
def test_every_sample_reaches_the_callback_once_and_while_the_program_runs():
    delivered, has_arrived = [], threading.Event()
    profiler = jitprof.Profiler()

    @profiler.on_samples
    def collect(stack):
        delivered.append(stack)
        if stack.state == "tracing":
            has_arrived.set()

    with profiler, jitprof.virtual_function("zone"):
        with jitprof.state("tracing"):
            keep_calling(count_to, 0.2)
        assert has_arrived.wait(WATCHDOG_SECONDS)
        keep_calling(count_to, 0.2)
    assert tally(delivered) == tally(profiler.profile.stacks)
    assert ("zone", "keep_calling", "count_to") in {names(stack)[-3:] for stack in delivered}


def test_a_callback_may_be_added_late_and_may_stop_the_profiler():
    has_stopped = threading.Event()
    with jitprof.Profiler() as profiler:
        keep_calling(count_to, 0.05)
        profiler.on_samples(lambda stack: (profiler.stop(), has_stopped.set()))
        assert has_stopped.wait(WATCHDOG_SECONDS)
    assert under(profiler.profile.stacks, "count_to")


def test_a_callback_that_raises_is_shown_once_and_harms_nothing(tmp_path):
    source = """
        import jitprof
        with jitprof.Profiler() as profiler:
            profiler.on_samples(lambda stack: exit())
            profiler.on_samples(lambda stack: 1 / 0)
            sum(x for x in range(10**7))
        assert profiler.profile.samples
    """
    result = python(write_program(tmp_path, source), cwd=tmp_path)
    assert (result.returncode, result.stderr.count("ZeroDivisionError")) == (0, 1)


@pytest.mark.short
def test_paused_time_counts_nowhere_however_short_the_pauses():
    def unwanted():
        count_to(chance.randrange(180_000))  # or the loop may fall in step with the clock

    def heavy():
        count_to(90_000)

    chance = random.Random(0)
    with jitprof.Profiler(rate=2000) as profiler:
        for _ in range(600):
            profiler.pause()
            profiler.pause()
            unwanted()
            profiler.resume()
            heavy()
            count_to(30_000)
    profile = profiler.profile
    stacks = under(profile.stacks, "count_to")
    assert not under(stacks, unwanted.__qualname__)
    assert_share(under(stacks, heavy.__qualname__), stacks, 0.75)
    assert profile.unsampled_seconds < 0.3 * profile.seconds


def test_only_a_running_profiler_can_pause():
    with pytest.raises(RuntimeError, match="cannot pause a profiler that is not running"):
        jitprof.Profiler().pause()
