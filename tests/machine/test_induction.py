"""Strides and trip counts, from machine code and sampled registers."""

import struct
from dataclasses import replace

import pytest

from jitprof.machine.induction import Induction
from jitprof.machine.listing import listing
from jitprof.model.sampled_code import Code
from jitprof.recording.constants import VALUE_ADDRESS, VALUE_OTHER
from jitprof.recording.registers import RegisterSample

pytestmark = pytest.mark.portable

# addsd xmm0, [rdi]; add rdi, rsi; dec rdx; jne; ret
X86_64 = bytes.fromhex("f20f5807 4801f7 48ffca 75f4 c3")
# The same, with `add rdi, [rsp + 8]`.
SPILLED = bytes.fromhex("f20f5807 48037c2408 48ffca 75f2 c3")
# ldr d1, [x0]; add x0, x0, x1; subs x2, x2, #1; b.ne; ret
AARCH64 = struct.pack("<5I", 0xFD400001, 0x8B010000, 0xF1000442, 0x54FFFFA1, 0xD65F03C0)
# ldr d1, [x0], #24; subs x2, x2, #1; b.ne; ret
POST_INDEXED = struct.pack("<4I", 0xFC418401, 0xF1000442, 0x54FFFFC1, 0xD65F03C0)
STRIDE = 9 << 4 | 12  # 12 << 9


def induction(architecture, instructions, stride_register, counter, stride=STRIDE):
    samples = []
    for left in 2, 5, 1, 3, 4:
        registers = [VALUE_ADDRESS] * 33
        registers[counter] = left
        if stride_register is not None:
            registers[stride_register] = stride
        samples.append(RegisterSample(0, 1, 0, 0, 0, registers, [VALUE_OTHER, stride]))
    code = Code("f", None, None, "f", "()", architecture, 0, instructions, {}, False, lambda _: ())
    code = replace(code, registers=samples)
    (loop,) = listing(code).loops
    return Induction(code, loop)


@pytest.mark.parametrize(
    ("case", "stride"),
    [
        (("x86_64", X86_64, 4, 1), 6144),
        (("x86_64", SPILLED, None, 1), 6144),
        (("aarch64", AARCH64, 1, 2), 6144),
        (("aarch64", POST_INDEXED, None, 2), 24),
        (("x86_64", X86_64, 4, 1, VALUE_OTHER), None),
    ],
)
def test_a_loop_has_the_stride_and_the_count_that_its_registers_had(case, stride):
    found = induction(*case)
    assert [found.stride(each) for each in found.accesses] == [stride]
    assert found.iterations in (5, 6)
