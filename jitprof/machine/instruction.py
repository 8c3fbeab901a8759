"""One machine instruction, in terms that hold for every architecture."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, Flag, auto


class Flow(Enum):
    """Where execution goes after an instruction."""

    NEXT = auto()
    CALL = auto()
    BRANCH = auto()
    """To `target`, or to the next instruction."""
    JUMP = auto()
    COMPUTED_JUMP = auto()
    LEAVE = auto()
    """A return, a trap, a tail call, or a call that never returns."""


class Role(Flag):
    """What the findings look for."""

    NONE = 0
    STORE = auto()
    GATHER = auto()
    """A gather or a scatter."""
    SIGN_TEST = auto()
    """It spreads an integer's sign over a register, or selects by it, as wraparound does."""
    ON_FLOATS = auto()
    ON_DOUBLES = auto()
    """Arithmetic on numbers of that size."""


@dataclass(frozen=True, slots=True)
class Instruction:
    """One instruction. Offsets count from the start of its region."""

    offset: int
    size: int
    mnemonic: str
    operands: str = ""
    flow: Flow = Flow.NEXT
    target: int | None = None
    """The offset to which it jumps or branches."""
    reference: str | None = None
    """The linker's symbol for its relocated operand; empty if that has no name."""
    callee: str | None = None
    """The linker's symbol for what it calls, where that is sure."""
    vector_bits: int = 0
    """The width of the vectors that it works on. Shuffling registers about is not work."""
    element_bits: int | None = None
    is_scalable: bool = False
    """Whether `vector_bits` is only the least that a CPU may have, as with SVE."""
    roles: Role = Role.NONE
    is_decoded: bool = True
    comment: str = ""

    @property
    def end(self) -> int:
        return self.offset + self.size

    @property
    def falls_through(self) -> bool:
        return self.flow in (Flow.NEXT, Flow.CALL, Flow.BRANCH)

    @property
    def text(self) -> str:
        text = f"{self.mnemonic} {self.operands}".rstrip()
        return f"{text}  ; {self.comment}" if self.comment else text


def with_role(
    instruction: Instruction, roles: Iterable[tuple[re.Pattern[str], Role]]
) -> Instruction:
    """With the role of the first pattern that matches the start of its text."""
    text = instruction.text
    role = next((role for pattern, role in roles if pattern.match(text)), None)
    return replace(instruction, roles=role) if role else instruction


def undecoded(offset: int, data: bytes) -> Instruction:
    """An instruction that stands for bytes which the disassembler does not know."""
    return Instruction(offset, len(data), "(bytes)", data.hex(" "), is_decoded=False)
