"""What is particular to arm64."""

from jitprof.machine.aarch64.registers import held_after
from jitprof.machine.aarch64.roles import ROLES
from jitprof.machine.aarch64.sweep import sweep
from jitprof.machine.aarch64.vectors import with_vector_work
from jitprof.machine.callees import with_callees
from jitprof.machine.instruction import Instruction, with_role
from jitprof.model.sampled_code import Code


def decode(code: Code) -> list[Instruction]:
    """A region's instructions by offset, with their vector work, roles and callees."""
    instructions = map(with_vector_work, sweep(code))
    return with_callees([with_role(each, ROLES) for each in instructions], held_after)
