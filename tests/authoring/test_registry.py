"""register_code: lifetimes, lines, inlined calls, and what it refuses."""

import ctypes
import gc
import threading
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import jitprof
from jitprof import Rule
from support.executable import (
    FRAME_OF_32,
    JUNK_IN_RBP,
    LEAF,
    SPIN,
    Memory,
    keep_calling,
    profile_of,
)
from support.programs import WATCHDOG_SECONDS, profile_program
from support.stacks import assert_complete, assert_share, names, samples, under


@pytest.mark.parametrize("stack", [[(0, 16)], [(0, 4096)], [(0, 2**30)], [Rule(0, 16, "fp")]])
def test_wrong_rules_give_incomplete_stacks(stack):
    memory = Memory(JUNK_IN_RBP)
    with jitprof.register_code(memory.address, len(JUNK_IN_RBP), "spin", stack):
        spinning = under(profile_of(memory.function()), "spin")
    assert samples(stack for stack in spinning if not stack.complete) > 0.99 * samples(spinning)


def test_patched_and_moved_code_leaves_earlier_samples_their_meaning():
    def run(caller, offset):
        with jitprof.virtual_function(caller):
            keep_calling(memory.function(offset), 0.06)

    memory = Memory(LEAF)
    region = jitprof.register_code(memory.address, len(LEAF), "first", lines=[(0, 10)])
    with region, jitprof.Profiler(rate=4000) as profiler:
        run("as made", 0)
        memory.write(JUNK_IN_RBP)
        region.update(size=len(JUNK_IN_RBP), name="second")
        run("patched", 0)
        memory.write(bytes(8) + JUNK_IN_RBP)  # onto part of itself
        region.update(address=memory.address + 8, lines=[(0, 30)])
        run("moved", 8)
    stacks = [stack for stack in profiler.profile.stacks if stack.state == "jit"]
    assert_complete(stacks, at_least=1)
    seen = {(*names(stack, "virtual", "jit"), stack.frames[-1].line) for stack in stacks}
    assert seen == {("as made", "first", 10), ("patched", "second", 10), ("moved", "second", 30)}


@pytest.mark.short
def test_an_address_expands_to_its_line_and_the_calls_inlined_there():
    keep_count = bytes.fromhex("89f8")  # mov eax, edi
    turn = bytes.fromhex("89c7") + SPIN  # mov edi, eax; spin
    code = keep_count + 4 * turn + b"\xc3"
    last_turn = len(keep_count + 3 * turn)
    outer = jitprof.virtual_function("outer", "guest.lang", 20)
    inner = jitprof.virtual_function("inner", "other.lang", 40)
    memory = Memory(code)
    tables = {
        "first_line": 2,
        "lines": [(0, 3), (last_turn, 4)],
        "inlined": [(last_turn, len(code) - 1, [(outer, 21), (inner, 44)])],
    }
    with jitprof.register_code(memory.address, len(code), "trace", file="guest.lang", **tables):
        stacks = under(profile_of(memory.function(), 0.4), "trace")
    inlined = under(stacks, "inner")
    assert_share(inlined, stacks, 0.25)
    assert {stack.frames[-3:] for stack in inlined} == {
        (
            jitprof.Frame("trace", "jit", "guest.lang", 2, 4),
            jitprof.Frame("outer", "virtual", "guest.lang", 20, 21, inlined=True),
            jitprof.Frame("inner", "virtual", "other.lang", 40, 44, inlined=True),
        )
    }
    assert stacks[0].frames[-1].line == 3
    assert {stack.state for stack in stacks} == {"jit"}


def test_a_close_waits_for_an_update_on_another_thread(monkeypatch):
    memory, events = Memory(LEAF), []
    region = jitprof.register_code(memory.address, len(LEAF), "f")
    is_updating, is_closed = threading.Event(), threading.Event()

    def stall(*arguments):
        """Within the update, which has the native region to itself."""
        is_updating.set()
        is_closed.wait(0.3)
        events.append("updated")

    updater = threading.Thread(target=region.update, kwargs={"name": "g"})
    with monkeypatch.context() as patch:
        patch.setattr("jitprof.authoring.code_description.check", stall)
        updater.start()
        assert is_updating.wait(WATCHDOG_SECONDS)
        region.close()
        events.append("closed")
        is_closed.set()
        updater.join()
    assert events == ["updated", "closed"]
    jitprof.register_code(memory.address, len(LEAF), "successor").close()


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
        ({"stack": [(0, 12)]}, "is 12, which is not a multiple of 8"),
        ({"stack": jitprof.Cfi(b"")}, "Cfi needs bytes"),
        ({"stack": jitprof.Cfi(b"\x3f\x3f")}, "is not DWARF"),
        ({"stack": jitprof.Cfi(b"\x0e")}, "cut short"),
        ({"stack": jitprof.OffsetHook(8)}, "hook is not mapped"),
        ({"stack": jitprof.OffsetHook(ctypes.CFUNCTYPE(None)(print))}, "native function"),
        ({"stack": jitprof.OffsetHook(id(object()))}, "not mapped as code"),
        ({"lines": [(4, 1), (0, 2)]}, "line table is not sorted"),
        ({"lines": [(13, 1)]}, "outside the region"),
        ({"lines": [(0, -1)]}, "a line is -1"),
        ({"lines": {0: 1}}, "a row must be"),
        ({"inlined": [(0, 8, []), (4, 9, [])]}, "rows overlap"),
        ({"inlined": [(4, 4, [])]}, "is empty or ends outside"),
        ({"inlined": [(0, 99, [])]}, "is empty or ends outside"),
        ({"inlined": [(0, 4, [("f", 1)])]}, "must come from virtual_function"),
    ],
)
def test_bad_input_names_its_cause_and_registers_nothing(changes, cause):
    memory = Memory(FRAME_OF_32)
    arguments = {"address": memory.address, "size": len(FRAME_OF_32), "name": "f"}
    with pytest.raises(ValueError, match=cause) as raised:
        jitprof.register_code(**arguments | changes)
    assert isinstance(raised.value, jitprof.JitprofError)
    with jitprof.register_code(**arguments) as region:
        with pytest.raises(ValueError, match=cause):
            region.update(**changes)
        with pytest.raises(ValueError, match="overlaps"):
            jitprof.register_code(**arguments)
    with pytest.raises(RuntimeError, match="is closed"):
        region.update(name="g")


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

    @precondition(lambda self: self.alive)
    @rule(data=st.data(), start=st.integers(0, SPAN - 1), size=st.integers(1, 12))
    def move(self, data, start, size):
        old = list(self.alive)[data.draw(st.integers(0, len(self.alive) - 1))]
        wanted = range(self.memory.address + start, self.memory.address + start + size)
        if any(set(wanted) & set(taken) for taken in self.alive if taken != old):
            with pytest.raises(ValueError, match="overlaps"):
                self.alive[old].update(wanted.start, size)
        else:
            self.alive[old].update(wanted.start, size)
            self.alive[wanted] = self.alive.pop(old)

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
