"""register_code: every source of rules, lifetimes, and what it refuses."""

import ctypes
import gc
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import jitprof
from jitprof import Rule
from support.executable import FRAME_OF_32, JUNK_IN_RBP, KEEPS_RBP, LEAF, Memory, keep_calling
from support.programs import profile_program
from support.stacks import assert_complete, names, samples, under

JUNK_TABLE = [
    Rule(0, 8),
    Rule(1, 16, saved_fp=16),
    Rule(5, 32, saved_fp=16),
    Rule(18, 16, saved_fp=16),
    Rule(19, 8),
]


def profile_of(function, seconds=0.15):
    with jitprof.Profiler(rate=4000) as profiler:
        keep_calling(function, seconds)
    return under(profiler.profile.stacks, "keep_calling")


@pytest.mark.short
@pytest.mark.parametrize(
    ("code", "stack"),
    [
        pytest.param(FRAME_OF_32, None, id="derived"),
        pytest.param(JUNK_IN_RBP, None, id="derived, junk in rbp"),
        pytest.param(KEEPS_RBP, None, id="derived, realigned"),
        pytest.param(FRAME_OF_32, 32, id="constant"),
        pytest.param(JUNK_IN_RBP, 32, id="constant, junk in rbp"),
        pytest.param(FRAME_OF_32, [(0, 8), (4, 32), (12, 8)], id="table"),
        pytest.param(JUNK_IN_RBP, JUNK_TABLE, id="rules, junk in rbp"),
        pytest.param(KEEPS_RBP, jitprof.FRAME_POINTER, id="frame pointer"),
    ],
)
def test_hand_assembled_code_has_whole_stacks(code, stack):
    memory = Memory(code)
    with jitprof.register_code(memory.address, len(code), "spin", stack, file=Path("spin.s")):
        stacks = profile_of(memory.function())
    spinning = under(stacks, "spin")
    assert samples(spinning) > 0.8 * samples(stacks)
    assert_complete(spinning, at_least=1)
    assert {names(stack)[-3:] for stack in spinning} == {("profile_of", "keep_calling", "spin")}
    assert {(stack.state, stack.frames[-1].file) for stack in spinning} == {("jit", "spin.s")}


@pytest.mark.short
def test_unregistered_code_is_a_gap_with_the_python_frames_above_it():
    memory = Memory(FRAME_OF_32)
    stacks = profile_of(memory.function())
    unknown = [stack for stack in stacks if stack.state == "unknown"]
    assert samples(unknown) > 0.8 * samples(stacks)
    for stack in unknown:
        assert not stack.complete
        assert names(stack)[-3:] == ("profile_of", "keep_calling", "[unknown code]")


@pytest.mark.parametrize("stack", [[(0, 16)], [(0, 4096)], [(0, 2**30)], [Rule(0, 16, "fp")]])
def test_wrong_rules_give_incomplete_stacks(stack):
    memory = Memory(JUNK_IN_RBP)
    with jitprof.register_code(memory.address, len(JUNK_IN_RBP), "spin", stack):
        spinning = under(profile_of(memory.function()), "spin")
    assert samples(stack for stack in spinning if not stack.complete) > 0.99 * samples(spinning)


def test_a_reused_address_takes_the_name_alive_at_sample_time():
    def first_caller():
        keep_calling(memory.function(), 0.005)

    def second_caller():
        keep_calling(memory.function(), 0.005)

    memory = Memory()
    turns = [("first", LEAF, first_caller), ("second", FRAME_OF_32, second_caller)]
    with jitprof.Profiler(rate=4000) as profiler:
        for name, code, caller in turns * 20:
            memory.write(code)
            with jitprof.register_code(memory.address, len(code), name):
                caller()
    stacks = [stack for stack in profiler.profile.stacks if stack.state == "jit"]
    assert_complete(stacks, at_least=1)
    seen = {(names(stack)[-3].rpartition(".")[2], names(stack)[-1]) for stack in stacks}
    assert seen == {("first_caller", "first"), ("second_caller", "second")}


def test_dropping_the_handle_unregisters_nothing():
    memory = Memory(LEAF)
    _KEPT_FOR_GOOD.append(memory)
    jitprof.register_code(memory.address, len(LEAF), "naïve \ud800 名前")
    gc.collect()
    assert_complete(under(profile_of(memory.function()), "naïve \ud800 名前"))


_KEPT_FOR_GOOD = []


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"size": 0}, "has 0 bytes"),
        ({"size": 1.5}, "the size must be an integer"),
        ({"address": 0}, "not all mapped"),
        ({"address": 4096}, "not all mapped"),
        ({"address": 2**64 - 8}, "not all mapped"),
        ({"name": ""}, "name must be a string"),
        ({"stack": 12}, "not a multiple of 8"),
        ({"stack": 0}, "must be from 8"),
        ({"stack": True}, "must be an integer"),
        ({"stack": "rbp"}, "stack must be None"),
        ({"stack": []}, "table is empty"),
        ({"stack": [(4, 8), (0, 8)]}, "not sorted"),
        ({"stack": [(99, 8)]}, "outside the region"),
        ({"stack": [(0, 8, "sp")]}, "a row must be"),
        ({"stack": [Rule(0, 8, "rbx")]}, "base must be"),
        ({"stack": [Rule(0, 16, saved_fp=8)]}, "saved_fp at code offset 0"),
        ({"stack": [Rule(0, 16, saved_lr=8)]}, "no link register"),
    ],
)
def test_bad_input_names_its_cause_and_registers_nothing(changes, cause):
    memory = Memory(FRAME_OF_32)
    arguments = {"address": memory.address, "size": len(FRAME_OF_32), "name": "f"}
    with pytest.raises(ValueError, match=cause) as raised:
        jitprof.register_code(**arguments | changes)
    assert isinstance(raised.value, jitprof.JitprofError)
    jitprof.register_code(**arguments).close()


class RegistryAgainstAList(RuleBasedStateMachine):
    SPAN = 256
    memory = Memory()
    core = ctypes.CDLL(str(Path(jitprof.__file__).with_name("libjitprof.so")))
    core.jp_registry_find.restype = ctypes.POINTER(ctypes.c_size_t * 2)  # its start and end

    def __init__(self):
        super().__init__()
        self.alive = {}

    @rule(start=st.integers(0, SPAN - 1), size=st.integers(1, 12))
    def register(self, start, size):
        wanted = range(self.memory.address + start, self.memory.address + start + size)
        if any(set(wanted) & set(taken) for taken in self.alive):
            with pytest.raises(ValueError, match="overlaps"):
                jitprof.register_code(wanted.start, size, "f", [(0, 8)])
        else:
            self.alive[wanted] = jitprof.register_code(wanted.start, size, "f", [(0, 8)])

    @precondition(lambda self: self.alive)
    @rule(data=st.data())
    def close_twice(self, data):
        region = self.alive.pop(list(self.alive)[data.draw(st.integers(0, len(self.alive) - 1))])
        region.close()
        region.close()

    @invariant()
    def every_address_finds_its_region(self):
        owners = {address: taken for taken in self.alive for address in taken}
        for address in range(self.memory.address, self.memory.address + self.SPAN + 16):
            found = self.core.jp_registry_find(ctypes.c_size_t(address))
            assert (range(*found.contents) if found else None) == owners.get(address)

    def teardown(self):
        for region in self.alive.values():
            region.close()


test_the_registry_agrees_with_a_list = RegistryAgainstAList.TestCase
test_the_registry_agrees_with_a_list.settings = settings(max_examples=40, stateful_step_count=60)


def test_the_programs_word_wins_over_code_that_jitprof_found(tmp_path):
    source = """
        import ctypes, jitprof, numba

        @numba.cfunc("float64(int64)")
        def spin(count):
            x = 0.3
            for _ in range(count):
                x = 3.9 * x * (1 - x)
            return x

        def before(): spin.ctypes(30_000_000)
        def during(): spin.ctypes(30_000_000)
        def after(): spin.ctypes(30_000_000)

        before()
        with jitprof.register_code(spin.address, 100, "mine"):
            during()
        after()
    """
    stacks = [stack for stack in profile_program(tmp_path, source).stacks if stack.state == "jit"]
    for caller, callee in [("before", "spin"), ("during", "mine"), ("after", "spin")]:
        assert names(under(stacks, caller)[0], "jit")[0] == callee
