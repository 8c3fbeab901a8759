"""The integer arithmetic and the address of an x86-64 instruction."""

import re

from jitprof.base.polynomials import plus, product
from jitprof.machine.effects import Effect, Location, Sum
from jitprof.machine.instruction import Instruction
from jitprof.machine.x86_64.registers import FULL_NAMES, written_by

_BY_NUMBER = (
    "rax",
    "rdx",
    "rcx",
    "rbx",
    "rsi",
    "rdi",
    "rbp",
    "rsp",
    *(f"r{n}" for n in range(8, 16)),
)
_LOCATIONS = {name: Location(_BY_NUMBER.index(full)) for name, full in FULL_NAMES.items()}
_NUMBER = re.compile(r"-?(0x[0-9a-f]+|\d+)")
_ON_STACK = re.compile(r"qword ptr \[rsp(?: ([+-] \w+))?\]")
_ADDRESS = re.compile(r"\[([^\]]*)\]")
_TERM = re.compile(r"(?:^|([+-]) )(\w+)(?:\*(\d))?")
_ONE: Sum = {(): 1}


def effect_of(instruction: Instruction) -> Effect:
    """A conditional move counts as not made, which leaves an index as it was before wraparound."""
    name, operands = instruction.mnemonic, instruction.operands.split(", ")
    address = None if name in ("lea", "nop") else _address(instruction.operands)
    values = [_value(each) for each in operands]
    result = _address(operands[-1]) if name == "lea" else _arithmetic(name, values)
    if name == "xor" and operands[0] == operands[1]:
        result = {}
    if name == "cmp" or (name == "test" and operands[0] == operands[1]):
        return Effect({}, address, result)
    writes: dict[Location, Sum | None] = {_LOCATIONS[x]: None for x in written_by(instruction)}
    target = _location(operands[0])
    if target and (target in writes or (target.is_on_stack and name != "test")):
        writes[target] = result
    return Effect(writes, address, result if name in ("add", "sub", "inc", "dec") else None)


def _arithmetic(name: str, values: list[Sum | None]) -> Sum | None:
    match name, values:
        case "mov" | "movsxd" | "movabs", [_, source]:
            return source
        case "add" | "sub" | "cmp", [{} as one, {} as other]:
            return plus(one, other, 1 if name == "add" else -1)
        case "inc" | "dec", [{} as one]:
            return plus(one, _ONE, 1 if name == "inc" else -1)
        case "imul", [*_, {} as one, {} as other]:
            return product(one, other)
        case "shl", [{} as one, {} as bits] if bits.keys() == {()}:
            return plus({}, one, 1 << bits[()] % 64)
    return values[0] if name == "test" or name.startswith("cmov") else None


def _location(operand: str) -> Location | None:
    if found := _ON_STACK.fullmatch(operand):
        return Location(int((found[1] or "0").replace(" ", ""), 0), is_on_stack=True)
    return _LOCATIONS.get(operand)


def _value(operand: str) -> Sum | None:
    if _NUMBER.fullmatch(operand):
        return plus({}, _ONE, (int(operand, 0) + 2**63) % 2**64 - 2**63)
    location = _location(operand)
    return {(location,): 1} if location else None


def _address(operands: str) -> Sum | None:
    found = _ADDRESS.search(operands)
    total: Sum = {}
    for sign, term, scale in _TERM.findall(found[1]) if found else ():
        if (value := _value(term)) is None:
            return None
        total = plus(total, value, int(f"{sign}{scale or 1}"))
    return total or None
