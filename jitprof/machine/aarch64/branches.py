"""Where an instruction goes next, from its bits alone: no disassembler knows them all."""

from collections.abc import Iterator
from typing import NamedTuple

from jitprof.machine.instruction import Flow

INSTRUCTION_SIZE = 4


class _Form(NamedTuple):
    mask: int
    bits: int
    flow: Flow
    distance_at: int = 0
    distance_width: int = 0
    """It is signed, and counts instructions."""


_FORMS = (
    _Form(0xFC000000, 0x14000000, Flow.JUMP, 0, 26),  # b
    _Form(0xFC000000, 0x94000000, Flow.CALL, 0, 26),  # bl
    _Form(0xFF000000, 0x54000000, Flow.BRANCH, 5, 19),  # b.cond
    _Form(0x7E000000, 0x34000000, Flow.BRANCH, 5, 19),  # cbz, cbnz
    _Form(0x7E000000, 0x36000000, Flow.BRANCH, 5, 14),  # tbz, tbnz
    # These three include the forms that authenticate their pointer.
    _Form(0xFEFF0000, 0xD61F0000, Flow.COMPUTED_JUMP),  # br
    _Form(0xFEFF0000, 0xD63F0000, Flow.CALL),  # blr
    _Form(0xFFFF0000, 0xD65F0000, Flow.LEAVE),  # ret
    _Form(0xFFE0001F, 0xD4200000, Flow.LEAVE),  # brk
    _Form(0xFFE0001F, 0xD4400000, Flow.LEAVE),  # hlt
    _Form(0xFFFF0000, 0x00000000, Flow.LEAVE),  # udf
)


def words(code: bytes) -> Iterator[tuple[int, bytes]]:
    """Each instruction's offset and bytes. The last may be cut short."""
    for offset in range(0, len(code), INSTRUCTION_SIZE):
        yield offset, code[offset : offset + INSTRUCTION_SIZE]


def flow_of(word: bytes) -> tuple[Flow, int | None]:
    """An instruction's flow, and the distance to its target in bytes if it holds one."""
    number = int.from_bytes(word, "little")
    for mask, bits, flow, at, width in _FORMS if len(word) == INSTRUCTION_SIZE else ():
        if number & mask == bits:
            if not width:
                return flow, None
            sign = 1 << (width - 1)
            field = (number >> at) % (1 << width)
            return flow, ((field ^ sign) - sign) * INSTRUCTION_SIZE
    return Flow.NEXT, None
