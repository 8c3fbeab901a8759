"""The ways to say where a function's caller is."""

import enum
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias


class Rule(NamedTuple):
    """Where the caller's frame is, from `code_offset` up to the next rule.

    |      ...       |
    +----------------+ <- the caller's stack pointer = `base` register + `stack_offset`
    | return address |
    | caller's rbp   | <- `saved_fp` bytes below that; None while it is still in rbp
    |      ...       |

    On arm64, x29 has the part of rbp. The return address is `saved_lr` bytes below the caller's
    stack pointer; None says that it is still in the link register.
    """

    code_offset: int
    stack_offset: int
    base: Literal["sp", "fp"] = "sp"
    saved_fp: int | None = None
    saved_lr: int | None = None


class Cfi(NamedTuple):
    """DWARF call-frame information: .eh_frame entries, or the bare instructions of one FDE."""

    data: bytes | bytearray | memoryview


class OffsetHook(NamedTuple):
    """A native `jitprof_offset_hook`, which is asked at each sample and given `data`."""

    function_address: int
    data: int = 0


class Convention(enum.Enum):
    """Rules that a calling convention implies."""

    FRAME_POINTER = enum.auto()

    def __repr__(self) -> str:
        return f"jitprof.{self.name}"


FRAME_POINTER = Convention.FRAME_POINTER

RuleSource: TypeAlias = (
    int | Iterable[Rule | tuple[int, int]] | Convention | Cfi | OffsetHook | None
)
