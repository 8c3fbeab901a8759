"""The integer arithmetic and the address of an arm64 instruction."""

import re

from jitprof.base.polynomials import plus, product
from jitprof.machine.aarch64.registers import written_by
from jitprof.machine.effects import Effect, Location, Sum
from jitprof.machine.instruction import Instruction

_OPERAND = re.compile(r"(?:[wx](\d+)|#(-?\w+)|[wx]zr)(?:, (?:lsl|[su]xt[wx]) #(\d+))?(?=, |$)")
_MEMORY = re.compile(r"(.*?), \[([^\]]*)\](!|, .*)?")
_ON_STACK = re.compile(r"sp(?:, #(\w+))?")


def effect_of(instruction: Instruction) -> Effect:
    """A conditional select counts as its first operand."""
    name, operands = instruction.mnemonic, instruction.operands
    writes: dict[Location, Sum | None] = {
        Location(int(x[1:])): None for x in written_by(instruction)
    }
    if memory := _MEMORY.fullmatch(operands):
        return _access(name, writes, *memory.groups())
    values = _values(operands.rpartition(", ")[0] if name in ("cbz", "cbnz") else operands)
    match name, values:
        case "cmp" | "cmn", [one, other]:
            return Effect(compares=plus(one, other, -1 if name == "cmp" else 1))
        case "cbz" | "cbnz", [one]:
            return Effect(compares=one)
    result = _arithmetic(name, values[1:])
    if len(writes) == 1:
        writes = dict.fromkeys(writes, result)
    return Effect(writes, None, result if name in ("adds", "subs") else None)


def _arithmetic(name: str, values: list[Sum]) -> Sum | None:
    match name, values:
        case "mov" | "sxtw" | "csel", [source, *_]:
            return source
        case "add" | "adds" | "sub" | "subs", [one, other]:
            return plus(one, other, 1 if name.startswith("add") else -1)
        case "mul" | "madd", [one, other, *addend]:
            return plus(product(one, other), addend[0] if addend else {})
        case "lsl", [one, bits] if bits.keys() == {()}:
            return plus({}, one, 1 << bits[()] % 64)
    return None


def _access(
    name: str, writes: dict[Location, Sum | None], data: str, inside: str, step: str | None
) -> Effect:
    if on_stack := _ON_STACK.fullmatch(inside):
        for index, register in enumerate(data.split(", ")):
            slot = Location(int(on_stack[1] or "0", 0) + 8 * index, is_on_stack=True)
            value = next(iter(_values(register)), None)
            if name.startswith("st"):
                writes[slot] = value
            elif value and register.startswith("x"):
                writes[Location(int(register[1:]))] = {(slot,): 1}
        return Effect(writes)
    base, *offset = _values(inside) or [{}]
    address = plus(base, offset[0] if offset else {})
    if step and base:
        after = address if step == "!" else plus(base, next(iter(_values(step[2:])), {}))
        writes |= {register: after for (register,) in base}
    return Effect(writes, address or None)


def _values(operands: str) -> list[Sum]:
    """Empty unless every operand is an integer register or a number."""
    found = list(_OPERAND.finditer(operands))
    if ", ".join(each[0] for each in found) != operands:
        return []
    try:
        return [plus({}, _term(x[1], x[2]), 1 << int(x[3] or 0) % 64) for x in found]
    except ValueError:  # a float, or a symbol
        return []


def _term(register: str | None, number: str | None) -> Sum:
    return {(Location(int(register)),): 1} if register else {(): int(number or "0", 0)}
