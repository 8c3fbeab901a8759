"""The instruction decoder, against capstone."""

import random
import re

import capstone
import pytest

from support.compiled_code import compile_ir, libc, openblas
from support.machine_code import decode, ends_in_call, instruction_offsets

MANY_KINDS_OF_INSTRUCTION = """
define i64 @kernel(ptr %p, i64 %n, half %h) nounwind uwtable {
  %a = load <32 x half>, ptr %p
  %b = fmul <32 x half> %a, %a
  %fused = call <32 x half> @llvm.fma(<32 x half> %b, <32 x half> %a, <32 x half> %a)
  store volatile <32 x half> %fused, ptr %p
  %bits = bitcast half %h to i16
  store volatile i16 %bits, ptr %p
  %rounded = fptoui half %h to i64
  %c = load volatile <16 x i32>, ptr %p
  %rotated = call <16 x i32> @llvm.fshl(<16 x i32> %c, <16 x i32> %c, <16 x i32> splat (i32 3))
  %less = icmp ult <16 x i32> %rotated, %c
  %mask = bitcast <16 x i1> %less to i16
  store volatile i16 %mask, ptr %p
  %long = load volatile x86_fp80, ptr %p
  %whole = fptosi x86_fp80 %long to i64
  %shifted = shl i64 %whole, %n
  %zeros = call i64 @llvm.ctlz(i64 %shifted, i1 0)
  %result = udiv i64 %zeros, %rounded
  ret i64 %result
}
"""

# Capstone says that these write a register which they only read.
ONLY_READ = {"test", "cdq", "cqo", "cwd", "bt"}


@pytest.fixture(scope="module")
def disassembler():
    result = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    result.detail = True
    return result


def whole_register(name):
    if match := re.fullmatch(r"(r\d+)[dwb]?", name):
        return match[1]
    if match := re.fullmatch(r"[re]?([abcd])[xlh]", name):
        return f"r{match[1]}x"
    match = re.fullmatch(r"[re]?(si|di|bp|sp)l?", name)
    return match and f"r{match[1]}"


def flows_of(instruction):
    name = instruction.mnemonic.split()[-1]
    if name in ("call", "ret"):
        return {"call" if name == "call" else "return"}
    if name == "jmp":
        return {"jump", "unrelocated", "computed", "external"}
    return {"branch"} if name.startswith(("j", "loop", "xbegin")) else {"next", "trap"}


def agrees(ours, theirs):
    if ours is None or ours.length != theirs.size or ours.flow not in flows_of(theirs):
        return False
    if ours.flow in ("jump", "branch") and ours.target % 2**64 != theirs.operands[0].imm % 2**64:
        return False
    if ours.flow in ("call", "return", "trap") or theirs.mnemonic in ONLY_READ:
        return True
    written = {whole_register(theirs.reg_name(each)) for each in theirs.regs_access()[1]} - {None}
    return written <= ours.writes


def disagreements(disassembler, encodings):
    """Capstone lacks the newest instructions, so only those that it knows are compared."""
    return [
        f"{code.hex()}: {theirs.mnemonic} {theirs.op_str}"
        for code in sorted(encodings)
        for theirs in disassembler.disasm(code, 0, 1)
        if not agrees(decode(code), theirs)
    ]


def distinct_encodings(functions):
    """One instruction for each way of starting, with bytes after it in case it is cut short."""
    found = {}
    for function in functions:
        for offset in instruction_offsets(function.code):
            length = decode(function.code, offset).length
            code = function.code[offset : offset + 15]
            found[code[: min(length, 5 if code[0] == 0x62 else 4)], length] = code
    return found.values()


def test_libc_is_decoded_as_capstone_does(disassembler):
    encodings = distinct_encodings(libc().functions_with_cfi[::2])
    assert len(encodings) > 10_000
    assert disagreements(disassembler, encodings) == []


def test_openblas_is_decoded_as_capstone_does(disassembler):
    encodings = distinct_encodings(openblas().named_functions[::20])
    assert len(encodings) > 10_000
    assert disagreements(disassembler, encodings) == []


@pytest.mark.parametrize("cpu", ["x86-64", "haswell", "bdver2", "znver4", "sapphirerapids"])
def test_llvms_output_is_decoded_as_capstone_does(disassembler, cpu):
    (function,) = compile_ir(MANY_KINDS_OF_INSTRUCTION, cpu=cpu)
    *_, last = instruction_offsets(function.code)
    assert decode(function.code, last).flow == "return"
    assert disagreements(disassembler, distinct_encodings([function])) == []


def test_random_instructions_are_refused_or_decoded_as_capstone_does(disassembler):
    rng = random.Random(0)
    starts = [
        "",
        "48",
        "66",
        "0f",
        "660f",
        "f30f",
        "f2480f",
        "660f38",
        "660f3a",
        "c5",
        "c4e2",
        "c4e3",
    ]
    candidates = [bytes.fromhex(start) + rng.randbytes(14) for start in starts for _ in range(2000)]
    # Nothing runs after a trap, and capstone takes `f2 0f 7e`, which is invalid, for a move.
    encodings = [
        code
        for code in candidates
        if decode(code) and decode(code).flow != "trap" and not code.startswith(b"\xf2\x48\x0f\x7e")
    ]
    assert len(encodings) > 10_000
    assert disagreements(disassembler, encodings) == []


@pytest.mark.parametrize(
    ("encoding", "writes"),
    [
        pytest.param("62f57d087ec5", {"rbp"}, id="vmovw ebp, xmm0"),
        pytest.param("62f5fe0878e8", {"rbp"}, id="vcvttsh2usi rbp, xmm0"),
        pytest.param("62f67d48a8e5", set(), id="vfmadd213ph zmm4, zmm0, zmm5"),
        pytest.param("c5fb93e8", {"rbp"}, id="kmovd ebp, k0"),
    ],
)
def test_instructions_newer_than_capstone_are_decoded(encoding, writes):
    code = bytes.fromhex(encoding)
    instruction = decode(code)
    assert (instruction.length, instruction.writes) == (len(code), writes)


@pytest.mark.parametrize(
    "encoding",
    [
        pytest.param("d51050", id="push r16"),
        pytest.param("62f46418fff5", id="push2"),
        pytest.param("62f97c481000", id="vmovups zmm0, [r16]"),
        pytest.param("4881ec0010", id="cut short"),
        pytest.param("66" * 15 + "90", id="too long"),
    ],
)
def test_apx_and_broken_instructions_are_refused(encoding):
    assert decode(bytes.fromhex(encoding)) is None


def test_every_call_in_libc_is_recognised_from_its_end():
    calls = [
        function.code[offset : offset + instruction.length]
        for function in libc().functions_with_cfi[::4]
        for offset in instruction_offsets(function.code)
        if (instruction := decode(function.code, offset)).flow == "call"
    ]
    assert len(calls) > 1000
    assert all(ends_in_call(call) for call in calls)
