"""Code that comes and goes in great numbers."""

import pytest

from support.kernels import NUMBA
from support.stacks import assert_complete, names, samples, under


def test_100_000_functions_that_are_made_and_dropped_keep_their_names(record):
    growth, profile = record("""
        def make_and_call(number):
            scope = {}
            exec(f"def inner_{number}():\\n for _ in range(1000): pass\\n"
                 f"def outer_{number}(): inner_{number}()", scope)
            with marks[number % 7]:
                scope[f"outer_{number}"]()
            scope.clear()
        marks = [jitprof.virtual_function(f"mark_{rest}") for rest in range(7)]
        with profiler():
            for number in range(50_000):
                if number == 10_000:
                    early = kilobytes()
                make_and_call(number)
            tell(kilobytes() - early)
    """)
    assert growth < 30_000  # kB; from 3.12, Python itself keeps some of each name
    chains = {names(stack, "python", "virtual")[-3:] for stack in profile.stacks if stack.complete}
    chains = [chain for chain in chains if chain and chain[-1].startswith("inner_")]
    assert len(chains) > 50
    for mark, outer, inner in chains:
        number = int(inner.removeprefix("inner_"))
        assert (mark, outer) == (f"mark_{number % 7}", f"outer_{number}")


def test_a_reused_address_takes_the_name_alive_at_sample_time(record):
    _, profile = record("""
        from support.executable import FRAME_OF_32, LEAF, Memory
        def call_first(): function(300_000)
        def call_second(): function(300_000)
        memory = Memory()
        function = memory.function()
        turns = [("first", LEAF, call_first), ("second", FRAME_OF_32, call_second)]
        with profiler():
            for name, code, caller in turns * 2000:
                memory.write(code)
                with jitprof.register_code(memory.address, len(code), name):
                    caller()
    """)
    stacks = [stack for stack in profile.stacks if stack.state == "jit"]
    assert_complete(stacks, at_least=1)
    assert {names(stack)[-2:] for stack in stacks} == {
        ("call_first", "first"),
        ("call_second", "second"),
    }


def test_200_000_regions_register_in_near_linear_time_while_sampling(record):
    (early, late), profile = record("""
        import gc, random
        from support.executable import LEAF, Memory
        gc.disable()
        memory = Memory(LEAF.ljust(8) * 200_000, size=8 * 200_000)
        numbers = random.Random(1).sample(range(200_000), 200_000)
        marks = [jitprof.virtual_function(f"mark_{rest}") for rest in range(7)]
        costs = []
        with profiler():
            for start in range(0, 200_000, 2000):
                before = time.thread_time()
                for number in numbers[start : start + 2000]:
                    jitprof.register_code(memory.address + 8 * number, len(LEAF), f"code_{number}")
                costs.append(time.thread_time() - before)
                with marks[number % 7]:
                    function, end = memory.function(8 * number), time.thread_time() + 0.003
                    while time.thread_time() < end:
                        function(2_000_000)
        tell([min(costs[:5]), min(costs[-5:])])
    """)
    assert late < 4 * early  # were it quadratic, the last would cost 100 times the first
    stacks = [stack for stack in profile.stacks if stack.state == "jit"]
    assert_complete(stacks, at_least=1)
    for mark, code in {names(stack)[-2:] for stack in stacks}:
        assert mark == f"mark_{int(code.removeprefix('code_')) % 7}"


def test_typed_containers_raise_no_warning(record):
    pytest.importorskip("numba")
    source = """
from numba.typed import Dict, List

@njit
def fill(n):
    words, lengths = List(), Dict()
    for i in range(n):
        words.append(i % 1000)
        lengths[i % 1000] = len(words)
    return len(lengths)

def work():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        fill(1_000_000)

with profiler():
    fill(1)
    work()
"""
    _, profile = record(NUMBA + source, env={"PYTHONWARNINGS": "error"})
    assert_complete(under(profile.stacks, "work"))
    assert samples(under(profile.stacks, "fill"))
