"""The instructions that hint at why a loop is slow."""

import re
from dataclasses import replace

from jitprof.machine.instruction import Instruction, Role

_ARITHMETIC = r"v?(add|sub|mul|div|sqrt|fn?m(add|sub)\d+)[sp]"
# Each is matched against the start of an instruction's text.
_ROLES = (
    (re.compile(r"vp?(gather|scatter)"), Role.GATHER),
    (re.compile(r"(\w*mov\w*|add|sub|inc|dec|and|or|xor) \w+ ptr \["), Role.STORE),
    (re.compile(r"sar \w+, 0x3f|cmovn?s "), Role.SIGN_TEST),
    (re.compile(rf"{_ARITHMETIC}s "), Role.ON_FLOATS),
    (re.compile(rf"{_ARITHMETIC}d "), Role.ON_DOUBLES),
)


def with_roles(instruction: Instruction) -> Instruction:
    """`instruction` with its `roles` filled in."""
    text = instruction.text
    roles = next((roles for pattern, roles in _ROLES if pattern.match(text)), None)
    return replace(instruction, roles=roles) if roles else instruction
