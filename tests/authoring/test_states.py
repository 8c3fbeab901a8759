"""VM states: those a runtime sets, and CPython's collector."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import jitprof
from support.executable import keep_calling, profile_of
from support.stacks import assert_share, samples, under
from support.work import count_to

pytestmark = [pytest.mark.short, pytest.mark.portable]


def in_state(stacks, state):
    return [stack for stack in stacks if stack.state == state]


def test_time_splits_by_the_state_that_is_set():
    def four_turns(count):
        with jitprof.state("gc"):
            count_to(count)
            with jitprof.state("träumen"):
                count_to(count)
            count_to(count)
        count_to(count)

    stacks = under(profile_of(four_turns, 0.3, count=300_000), "count_to")
    for state, share in {"gc": 0.5, "träumen": 0.25}.items():
        assert_share(in_state(stacks, state), stacks, share)
    assert {stack.state for stack in stacks} <= {"gc", "träumen", "interpreter", "native"}


def test_a_state_is_one_threads_own():
    other = threading.Thread(target=keep_calling, args=(count_to, 0.1))
    with jitprof.Profiler() as profiler, jitprof.state("waiting"):
        other.start()
        other.join()
    stacks = under(profiler.profile.stacks, "count_to")
    assert stacks
    assert not in_state(stacks, "waiting")


def test_tasks_that_leave_their_blocks_out_of_order_leave_no_state_behind():
    async def hold(name):
        with jitprof.state(name):
            await asyncio.sleep(0)

    async def both():
        await asyncio.gather(hold("first"), hold("second"))

    asyncio.run(both())
    assert profile_of(count_to, 0.05)[0].state == "interpreter"


def suspended_in_a_block():
    def hold():
        with jitprof.state("held"):
            yield

    generator = hold()
    next(generator)
    return generator


def on_another_thread(work):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result()


def test_a_block_that_ends_on_another_thread_ends_the_first_threads_state():
    with jitprof.state("outer"):
        on_another_thread(suspended_in_a_block().close)
        assert profile_of(count_to, 0.05)[0].state == "outer"
    on_another_thread(suspended_in_a_block().close)
    assert profile_of(count_to, 0.05)[0].state == "interpreter"


def test_a_block_may_end_after_its_thread_has():
    with jitprof.state("own"):
        on_another_thread(suspended_in_a_block).close()
        assert profile_of(count_to, 0.05)[0].state == "own"


def test_cpythons_collector_shows_as_gc():
    def collect():
        keep_calling(gc.collect, 0.3, count=2)

    with jitprof.Profiler(rate=2000) as profiler:
        collect()
        keep_calling(count_to, 0.1)
    stacks = profiler.profile.stacks
    collecting = under(stacks, collect.__qualname__)
    assert samples(in_state(collecting, "gc")) > 0.95 * samples(collecting) > 10
    assert not in_state(under(stacks, "count_to"), "gc")


def test_a_state_needs_a_name():
    with pytest.raises(ValueError, match="a state's name must be a string"):
        jitprof.state("")
