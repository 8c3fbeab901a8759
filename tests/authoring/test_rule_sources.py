"""Hand-assembled code under every source of rules, called through ctypes and cffi."""

import ctypes
import struct

import cffi
import pytest

import jitprof
from jitprof import Cfi
from support.compilers import guest_library
from support.executable import (
    FRAME_OF_32,
    FRAME_OF_32_TABLE,
    JUNK_IN_RBP,
    JUNK_IN_RBP_CFI,
    JUNK_IN_RBP_RULES,
    KEEPS_RBP,
    LEAF,
    Memory,
    profile_of,
)
from support.platforms import IS_ARM
from support.stacks import assert_complete, names, samples, under

CIE = bytes.fromhex(
    "14000000 00000000 01 7a5200 04 78 1e 01 1b 0c1f00 0000 0000"
    if IS_ARM
    else "14000000 00000000 01 7a5200 01 78 10 01 1b 0c0708 9001 0000"
)
SHORT = pytest.mark.short_emulated

HOOKS = """
#include <jitprof.h>

/* For JUNK_IN_RBP, whose address is the data. */
intptr_t for_junk(const jitprof_registers *at, jitprof_saved *saved, void *start) {
    uintptr_t offset = at->ip - (uintptr_t)start;
#ifdef __aarch64__
    if (offset == 0 || offset == 24)
        return 0;
    *saved = (jitprof_saved){.fp = 32, .lr = 24};
    return 32;
#else
    if (offset == 0 || offset == 19)
        return 8;
    saved->fp = 16;
    return offset == 1 || offset == 18 ? 16 : 32;
#endif
}

intptr_t answer(const jitprof_registers *at, jitprof_saved *saved, void *data) {
    (void)at, (void)saved;
    return (intptr_t)data;
}

void in_library(int count) {
    for (volatile int i = 0; i < count; i++) {}
}
"""


@pytest.fixture(scope="module")
def hooks(tmp_path_factory):
    return ctypes.CDLL(str(guest_library(tmp_path_factory.mktemp("hooks"), HOOKS)))


def address_of(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def eh_frame(*functions):
    """A CIE, and an FDE for each (start, size, instructions), with relative addresses."""
    data = CIE
    for start, size, instructions in functions:
        relative_start = 0x5000 + start - (len(data) + 8)
        body = struct.pack("<IiIB", len(data) + 4, relative_start, size, 0) + instructions
        data += struct.pack("<I", len(body)) + body
    return data + bytes(4)


def through_ctypes(memory, offset=0):
    return memory.function(offset)


def through_cffi(memory, offset=0):
    return cffi.FFI().cast("void(*)(int)", memory.address + offset)


# Both go through libffi, so one will do where samples come slowly.
CALLS = [pytest.param(through_ctypes, marks=pytest.mark.portable), through_cffi]


def assert_whole_stacks(stacks):
    spinning = under(stacks, "spin")
    assert samples(spinning) > 0.8 * samples(stacks)
    assert_complete(spinning, at_least=1)
    assert {names(stack)[-3:] for stack in spinning} == {("profile_of", "keep_calling", "spin")}
    assert {stack.state for stack in spinning} == {"jit"}


@pytest.mark.short
@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("code", "stack"),
    [
        pytest.param(FRAME_OF_32, None, id="derived"),
        pytest.param(JUNK_IN_RBP, None, id="derived, junk in rbp", marks=SHORT),
        pytest.param(KEEPS_RBP, None, id="derived, realigned"),
        pytest.param(FRAME_OF_32, 32, id="constant", marks=SHORT),
        pytest.param(JUNK_IN_RBP, 32, id="constant, junk in rbp"),
        pytest.param(FRAME_OF_32, FRAME_OF_32_TABLE, id="table"),
        pytest.param(JUNK_IN_RBP, JUNK_IN_RBP_RULES, id="rules, junk in rbp", marks=SHORT),
        pytest.param(KEEPS_RBP, jitprof.FRAME_POINTER, id="frame pointer"),
        pytest.param(JUNK_IN_RBP, Cfi(JUNK_IN_RBP_CFI), id="bare CFI, junk in rbp"),
        pytest.param(
            JUNK_IN_RBP,
            Cfi(eh_frame((0, len(JUNK_IN_RBP), JUNK_IN_RBP_CFI))),
            id="eh_frame, junk in rbp",
        ),
    ],
)
def test_hand_assembled_code_has_whole_stacks(code, stack, call):
    memory = Memory(code)
    with jitprof.register_code(memory.address, len(code), "spin", stack):
        assert_whole_stacks(profile_of(call(memory)))


@SHORT
@pytest.mark.parametrize("call", CALLS)
def test_unregistered_code_is_a_gap_with_the_python_frames_above_it(call):
    memory = Memory(JUNK_IN_RBP)
    stacks = profile_of(call(memory))
    unknown = [stack for stack in stacks if stack.state == "unknown"]
    assert samples(unknown) > 0.8 * samples(stacks)
    for stack in unknown:
        assert not stack.complete
        assert names(stack)[-3:] == ("profile_of", "keep_calling", "[unknown code]")


@pytest.mark.parametrize(
    ("second", "stack"),
    [
        (JUNK_IN_RBP, Cfi(eh_frame((32, len(JUNK_IN_RBP), JUNK_IN_RBP_CFI), (0, len(LEAF), b"")))),
        (KEEPS_RBP, jitprof.FRAME_POINTER),
    ],
    ids=["CFI", "frame pointer"],
)
def test_a_region_may_hold_several_functions(second, stack):
    memory = Memory(LEAF.ljust(32, b"\xcc") + second)
    with jitprof.register_code(memory.address, 32 + len(second), "spin", stack):
        assert_whole_stacks(profile_of(memory.function(32)))
        assert_whole_stacks(profile_of(memory.function(0)))


@pytest.mark.short
@pytest.mark.parametrize("call", CALLS)
def test_a_hook_says_where_the_caller_and_its_frame_pointer_are(hooks, call):
    memory = Memory(JUNK_IN_RBP)
    hook = jitprof.OffsetHook(address_of(hooks.for_junk), data=memory.address)
    with jitprof.register_code(memory.address, len(JUNK_IN_RBP), "spin", hook):
        assert_whole_stacks(profile_of(call(memory)))


def answering(hooks, answer):
    return jitprof.OffsetHook(address_of(hooks.answer), answer % 2**64)


@pytest.mark.portable
def test_generated_code_that_a_hook_disowns_is_unwound_by_its_instructions(hooks):
    memory = Memory(JUNK_IN_RBP)
    with jitprof.register_code(memory.address, len(JUNK_IN_RBP), "spin", answering(hooks, -1)):
        assert_whole_stacks(profile_of(memory.function()))


@pytest.mark.parametrize(("answer", "leaf"), [(-1, "in_library"), (8, "hooked")])
def test_a_hook_over_a_library_has_only_the_frames_that_it_claims(hooks, answer, leaf):
    with jitprof.register_code(
        address_of(hooks.in_library), 48, "hooked", answering(hooks, answer)
    ):
        stacks = profile_of(hooks.in_library)
    assert samples(under(stacks, leaf)) > 0.8 * samples(stacks)
    assert_complete(under(stacks, leaf), at_least=1)


@pytest.mark.parametrize("answer", [-2, -77, 0, 3, 16, 2**30, 2**62])
def test_a_hook_that_does_not_know_or_is_wrong_gives_incomplete_stacks(hooks, answer):
    memory = Memory(JUNK_IN_RBP)
    with jitprof.register_code(memory.address, len(JUNK_IN_RBP), "spin", answering(hooks, answer)):
        spinning = under(profile_of(memory.function(), 0.08), "spin")
    assert samples(stack for stack in spinning if not stack.complete) > 0.98 * samples(spinning)
