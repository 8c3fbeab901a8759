"""The instructions that hint at why a loop is slow."""

import re
from dataclasses import replace

from jitprof.machine.instruction import Instruction, Role

# Each is matched against the start of an instruction's text.
_ROLES = (
    (re.compile(r"fdiv [hsd]\d"), Role.FLOAT_DIVISION),
    (re.compile(r"fc?cmpe? "), Role.FLOAT_COMPARE),
    (re.compile(r"f(add|sub|n?madd|n?msub) [hsd]\d"), Role.FLOAT_SUM),
    (re.compile(r"fadda "), Role.FLOAT_SUM | Role.LANE_READ),
    (re.compile(r"(mov|dup) [hsd]\d+, v"), Role.LANE_READ),
    (re.compile(r"st\w+ "), Role.STORE),
)


def with_roles(instruction: Instruction) -> Instruction:
    """`instruction` with its `roles` filled in."""
    text = instruction.text
    roles = next((roles for pattern, roles in _ROLES if pattern.match(text)), None)
    return replace(instruction, roles=roles) if roles else instruction
