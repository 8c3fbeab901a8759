"""Which registers hold a symbol's address after an instruction."""

import re

from jitprof.machine.callees import Held
from jitprof.machine.instruction import Flow, Instruction

_REGISTER = re.compile(r"\b[wx](\d+)\b")
_SAVED_BY_CALLEE = frozenset(f"x{number}" for number in range(19, 30))
# An address takes four moves, or `adrp` and then an addition or a load from the GOT.
_BUILDS_AN_ADDRESS = ("mov", "movz", "movk", "adr", "adrp", "add", "ldr")
_WRITES_NONE = re.compile(r"c?cm[pn]|tst|nop|bti|b|br|bc?\.\w+|[ct]bn?z|st(r|ur|lr|n?p)[bh]?")
_WRITES_UNNAMED = re.compile(r"(pac|aut|xpac)\w+|hint|svc|ld64b")


def held_after(instruction: Instruction, held: Held) -> Held:
    """What the registers hold after `instruction`, given what they `held` before it."""
    first, _, rest = instruction.operands.partition(", ")
    if instruction.reference and instruction.mnemonic in _BUILDS_AN_ADDRESS and first[:1] == "x":
        return held | {first: instruction.reference}
    if not held:
        return held
    if instruction.mnemonic == "mov" and first[:1] == "x" and rest in held:
        return held | {first: held[rest]}
    return {register: held[register] for register in _kept(instruction, held)}


def written_by(instruction: Instruction) -> set[str]:
    """The general registers that an instruction may change."""
    everything = {f"x{number}": "" for number in range(31)}
    return everything.keys() - _kept(instruction, everything)


def _kept(instruction: Instruction, held: Held) -> set[str]:
    """The registers of `held` that an instruction is known to leave alone."""
    operands = instruction.operands
    if instruction.flow is Flow.CALL:
        return held.keys() & _SAVED_BY_CALLEE
    if not instruction.is_decoded or _WRITES_UNNAMED.fullmatch(instruction.mnemonic):
        return set()
    if "!" in operands or "], " in operands:  # it steps its base
        written = operands
    elif _WRITES_NONE.fullmatch(instruction.mnemonic):
        written = ""
    else:  # pairs and atomics write more than their first operand
        written = operands.partition(", [" if ", [" in operands else ", ")[0]
    return held.keys() - {f"x{number}" for number in _REGISTER.findall(written)}
