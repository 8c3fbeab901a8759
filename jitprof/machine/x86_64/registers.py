"""Which registers hold a symbol's address after an instruction."""

import re

from jitprof.machine.callees import Held
from jitprof.machine.instruction import Flow, Instruction

FULL_NAMES = {
    **{part: f"r{x}x" for x in "abcd" for part in (f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h")},
    **{part: f"r{x}" for x in ("si", "di", "bp") for part in (f"r{x}", f"e{x}", x, f"{x}l")},
    **{f"r{number}{size}": f"r{number}" for number in range(8, 16) for size in ("", "d", "w", "b")},
}
_SAVED_BY_CALLEE = ("rbx", "rbp", "r12", "r13", "r14", "r15")
_WRITES_NONE = re.compile(r"cmp|test|push|bt|nop|j\w+|prefetch\w*|[lms]fence|endbr64|pause")
# Of the general registers, these write at most their first operand.
_WRITES_FIRST = re.compile(
    r"mov(abs|zx|sxd?|be)?|lea|add|adc|sub|sbb|andn?|or|xor|not|neg|inc|dec|pop|bswap|bs[fr]|bzhi"
    r"|(sh[lr]|sa[lr]|ro[lr])[xd]?|set\w+|cmov\w+|(pop|lz|tz)cnt|bls\w+|bt[crs]|bextr|[kf]\w+"
    r"|(?!v?pcmp[ei]str)[vp]\w+"
)
_ACCUMULATOR = re.compile(r"i?mul|i?div|c[dqwb]\w{1,2}")


def held_after(instruction: Instruction, held: Held) -> Held:
    """What the registers hold after `instruction`, given what they `held` before it."""
    operands = instruction.operands.split(", ")
    first = operands[0]
    # The other forms of `movabs` go through memory.
    if (
        instruction.mnemonic == "movabs"
        and instruction.reference
        and "ptr [" not in instruction.operands
    ):
        return held | {first: instruction.reference}
    if not held:
        return held
    if instruction.mnemonic == "mov" and first in FULL_NAMES and operands[1] in held:
        return held | {first: held[operands[1]]}
    return {register: held[register] for register in _kept(instruction, operands, held)}


def written_by(instruction: Instruction) -> set[str]:
    """The general registers that an instruction may change, by their full names."""
    everything = dict.fromkeys(FULL_NAMES.values(), "")
    return everything.keys() - _kept(instruction, instruction.operands.split(", "), everything)


def _kept(instruction: Instruction, operands: list[str], held: Held) -> set[str]:
    """The registers of `held` that an instruction is known to leave alone."""
    operation = instruction.mnemonic.removeprefix("lock ")
    if instruction.flow is Flow.CALL:
        return held.keys() & _SAVED_BY_CALLEE
    if _WRITES_NONE.fullmatch(operation):
        return set(held)
    is_plain = "mm" in instruction.operands or (operation == "imul" and len(operands) > 1)
    if _WRITES_FIRST.fullmatch(operation) or (is_plain and "str" not in operation):
        return held.keys() - {FULL_NAMES.get(operands[0])}
    if _ACCUMULATOR.fullmatch(operation):
        return held.keys() - {"rax", "rdx"}
    if operation in ("xchg", "xadd", "cmpxchg", "mulx"):
        return held.keys() - {"rax", *map(FULL_NAMES.get, operands)}
    return set()
