"""What verify accepts, what it finds, and how it says so."""

import ctypes
import pickle
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitprof
from jitprof import Rule, VerifyError
from support.compilers import shared_library
from support.executable import (
    FRAME_OF_32,
    JUNK_IN_RBP,
    JUNK_IN_RBP_CFI,
    JUNK_IN_RBP_RULES,
    KEEPS_RBP,
    LEAF,
    Memory,
)
from support.framed_code import call_chains

# push rbx; mov rbx, rsp; and rsp, -64; mov rsp, rbx; pop rbx; ret
FRAME_IN_RBX = bytes.fromhex("53 4889e3 4883e4c0 4889dc 5b c3")

# sub rsp, 8; call rdi; add rsp, 8; ret
CALLS_BACK = bytes.fromhex("4883ec08 ffd7 4883c408 c3")
CALLS_BACK_RULES = [(0, 8), (4, 16), (10, 8)]

NOT_MINE, UNKNOWN = 2**32 - 1, 2**32 - 2
HOOKS = """
#include "include/jitprof.h"

intptr_t frame_of_32(const jitprof_registers *at, jitprof_saved *saved, void *start) {
    uintptr_t offset = at->ip - (uintptr_t)start;
    saved->fp = 0;
    return offset == 0 || offset == 12 ? 8 : 32;
}

intptr_t always(const jitprof_registers *at, jitprof_saved *saved, void *answer) {
    (void)at, (void)saved;
    return (int32_t)(intptr_t)answer;
}
"""


@pytest.fixture(scope="module")
def hooks(tmp_path_factory):
    library = ctypes.CDLL(shared_library(tmp_path_factory.mktemp("hooks"), "hooks", HOOKS))
    return lambda name: ctypes.cast(library[name], ctypes.c_void_p).value


def verify_code(code, stack, argument=2, entry=0, memory=None):
    memory = memory or Memory(code)
    function = ctypes.CFUNCTYPE(None, ctypes.c_size_t)(memory.address + entry)
    with jitprof.register_code(memory.address, len(code), "code", stack) as region:
        return jitprof.verify(region, lambda: function(argument) or "finished")


def fault_in(*arguments, **options):
    with pytest.raises(VerifyError) as caught:
        verify_code(*arguments, **options)
    return caught.value


@pytest.mark.short
@pytest.mark.parametrize(
    ("code", "stack"),
    [
        pytest.param(LEAF, 8, id="leaf"),
        pytest.param(FRAME_OF_32, 32, id="constant"),
        pytest.param(FRAME_OF_32, [(0, 8), (4, 32), (12, 8)], id="pairs"),
        pytest.param(JUNK_IN_RBP, JUNK_IN_RBP_RULES, id="rules"),
        pytest.param(JUNK_IN_RBP, None, id="derived"),
        pytest.param(KEEPS_RBP, jitprof.FRAME_POINTER, id="frame pointer"),
        pytest.param(JUNK_IN_RBP, jitprof.Cfi(JUNK_IN_RBP_CFI), id="cfi"),
    ],
)
def test_right_rules_are_accepted_and_the_result_is_returned(code, stack):
    assert verify_code(code, stack) == "finished"


@settings(max_examples=40)
@given(call_chains(), st.data())
def test_a_one_word_error_is_found_at_any_instruction(chain, data):
    assembler, entry = chain
    rules = [instruction.rule for instruction in assembler.listing]
    assert verify_code(assembler.code, rules, entry=entry) == "finished"

    index = data.draw(st.integers(0, len(rules) - 1))
    mnemonic, right = assembler.listing[index]
    error = data.draw(st.sampled_from([8, -8] if right.stack_offset > 16 else [8]))
    rules[index] = right._replace(stack_offset=right.stack_offset + error)
    fault = fault_in(assembler.code, rules, entry=entry)
    assert (fault.code_offset, fault.instruction.split()[0]) == (right.code_offset, mnemonic)
    assert (fault.registered, fault.right) == (rules[index], right)


def test_the_error_gives_the_place_the_instruction_and_both_offsets():
    fault = fault_in(FRAME_OF_32, [(0, 8), (4, 24), (12, 8)])
    assert isinstance(fault, jitprof.JitprofError)
    assert "'code'" in str(fault)
    assert str(fault).endswith(
        "at `dec edi`: the rule at code offset 4 has the stack offset sp+24; the right one is sp+32"
    )
    assert vars(pickle.loads(pickle.dumps(fault))) == vars(fault)


def test_the_error_says_where_the_frame_pointer_really_is():
    fault = fault_in(JUNK_IN_RBP, [rule[:2] for rule in JUNK_IN_RBP_RULES])
    assert (fault.registered, fault.right) == (Rule(10, 32), Rule(10, 32, saved_fp=16))
    assert str(fault).endswith("frame pointer in its register; it is at saved_fp=16")


def test_no_rule_is_right_for_code_that_keeps_the_frame_pointer_in_another_register():
    # It fills the red zone first, where an earlier call may have left the frame pointer.
    fill = bytes.fromhex("4883c8ff 488d7c2480 b910000000 f348ab")  # rep stosq of -1, 16 times
    code = fill + bytes.fromhex("4889e8 bdad0b0000 4889c5 c3")  # rbp to rax, 0xbad to rbp, and back
    function = ctypes.CFUNCTYPE(None)((memory := Memory(code)).address)
    with jitprof.register_code(memory.address, len(code), "code", [(0, 8)]) as region:
        with pytest.raises(VerifyError, match="it is nowhere") as caught:
            jitprof.verify(region, function)
        assert (caught.value.code_offset, caught.value.right) == (len(fill) + 8, None)


def test_a_rule_that_is_wrong_only_at_the_last_byte_of_a_call_is_found():
    callback = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value
    fault = fault_in(CALLS_BACK, [(0, 8), (4, 16), (5, 24), (6, 16), (10, 8)], callback)
    assert (fault.instruction, fault.right) == ("call rdi", Rule(4, 16))


def test_cfi_that_keeps_the_frame_in_another_register_is_checked_too():
    def cfi(offset):  # def_cfa_register rbx for the body
        return jitprof.Cfi(bytes.fromhex(f"41 0e10 8302  43 0c03{offset:02x}  48 0c0708 c3"))

    assert verify_code(FRAME_IN_RBX, cfi(16)) == "finished"
    fault = fault_in(FRAME_IN_RBX, cfi(24))
    assert (fault.registered, fault.right) == (Rule(4, 24), Rule(4, 16))


def test_a_right_hook_is_accepted(hooks):
    memory = Memory(FRAME_OF_32)
    hook = jitprof.OffsetHook(hooks("frame_of_32"), memory.address)
    assert verify_code(FRAME_OF_32, hook, memory=memory) == "finished"


def test_a_frame_that_the_hook_disowns_is_checked_as_it_would_be_unwound(hooks):
    assert verify_code(FRAME_OF_32, jitprof.OffsetHook(hooks("always"), NOT_MINE)) == "finished"


def test_a_wrong_hook_is_found(hooks):
    fault = fault_in(FRAME_OF_32, jitprof.OffsetHook(hooks("always"), 8))
    assert (fault.registered, fault.right) == (Rule(4, 8), Rule(4, 32))


def test_a_missing_rule_is_a_failure(hooks):
    fault = fault_in(LEAF, jitprof.OffsetHook(hooks("always"), UNKNOWN))
    assert (fault.registered, fault.right) == (None, Rule(0, 8))
    assert "no rule" in str(fault)


def test_recursion_is_followed():
    # push rbx; dec edi; jz out; call itself; out: pop rbx; ret
    code = bytes.fromhex("53 ffcf 7405 e8f6ffffff 5b c3")
    assert verify_code(code, [(0, 8), (1, 16), (11, 8)], argument=300) == "finished"


def test_code_that_is_entered_by_a_jump_answers_for_the_frame_of_the_jumper():
    memory = Memory(bytes.fromhex("53 eb00 5b c3"))  # push rbx; jmp on; on: pop rbx; ret
    with jitprof.register_code(memory.address + 3, 2, "tail", [(0, 16), (1, 8)]) as region:
        assert jitprof.verify(region, partial(memory.function(), 0)) is None


def test_a_call_that_only_reads_its_own_address_is_no_frame():
    code = bytes.fromhex("e800000000 58 c3")  # call on; on: pop rax; ret
    assert verify_code(code, [(0, 8), (5, 16), (6, 8)]) == "finished"


def test_code_that_is_entered_again_from_a_python_callback_is_checked():
    memory = Memory(CALLS_BACK + FRAME_OF_32)
    callback = ctypes.CFUNCTYPE(None)(partial(memory.function(len(CALLS_BACK)), 1))
    address = ctypes.cast(callback, ctypes.c_void_p).value
    fault = fault_in(CALLS_BACK + FRAME_OF_32, CALLS_BACK_RULES, address, memory=memory)
    assert fault.right == Rule(len(CALLS_BACK) + 4, 32)


@pytest.fixture
def wrong():
    """A region whose rule is wrong, and a call of it."""
    memory = Memory(FRAME_OF_32)
    with jitprof.register_code(memory.address, len(FRAME_OF_32), "wrong", [(0, 8)]) as region:
        yield region, partial(memory.function(), 1)


def test_a_call_that_never_enters_the_region_is_a_failure(wrong):
    with pytest.raises(VerifyError, match="never entered") as caught:
        jitprof.verify(wrong[0], lambda: None)
    assert caught.value.code_offset is None


def test_the_call_finishes_before_the_error_is_raised(wrong):
    region, call = wrong
    results = []
    with pytest.raises(VerifyError):
        jitprof.verify(region, lambda: results.extend([call(), call()]))
    assert results == [None, None]


def test_an_exception_from_the_call_passes_through_and_ends_the_stepping(wrong):
    region, call = wrong
    with pytest.raises(ZeroDivisionError):
        jitprof.verify(region, lambda: 1 / 0)
    with pytest.raises(VerifyError, match="code offset 4"):
        jitprof.verify(region, call)


def test_rules_that_are_updated_during_the_call_are_the_ones_checked(wrong):
    region, call = wrong

    def mend_and_call():
        region.update(stack=[(0, 8), (4, 32), (12, 8)])
        return call()

    assert jitprof.verify(region, mend_and_call) is None


def test_verifying_inside_a_verified_call_is_refused(wrong):
    with pytest.raises(jitprof.JitprofError, match="already verifying"):
        jitprof.verify(wrong[0], partial(jitprof.verify, *wrong))


def test_bad_arguments_are_refused_with_the_cause(wrong):
    region, call = wrong
    with pytest.raises(jitprof.JitprofError, match="needs a region"):
        jitprof.verify(None, call)
    with pytest.raises(jitprof.JitprofError, match="needs a function"):
        jitprof.verify(region, call())
    region.close()
    with pytest.raises(jitprof.JitprofError, match="closed"):
        jitprof.verify(region, call)
