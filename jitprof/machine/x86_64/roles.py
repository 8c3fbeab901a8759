"""The instructions that hint at why a loop is slow."""

import re
from dataclasses import replace

from jitprof.machine.instruction import Instruction, Role

_ROLES = (
    (re.compile(r"v?div(ss|sd)"), Role.FLOAT_DIVISION),
    (re.compile(r"v?u?comi(ss|sd)"), Role.FLOAT_COMPARE),
    (re.compile(r"v?(add|sub)(ss|sd)|vfn?m(add|sub)231(ss|sd)"), Role.FLOAT_SUM),
)


def with_roles(instruction: Instruction) -> Instruction:
    """`instruction` with its `roles` filled in."""
    mnemonic = instruction.mnemonic
    if "mov" in mnemonic and "[" in instruction.operands.partition(",")[0]:
        return replace(instruction, roles=Role.STORE)
    roles = next((roles for pattern, roles in _ROLES if pattern.fullmatch(mnemonic)), None)
    return replace(instruction, roles=roles) if roles else instruction
