"""The ways to say where a function's caller is, and checking that they make sense."""

import enum
import operator
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from jitprof.errors import UsageError

WORD = 8
LARGEST_OFFSET = 2**31 - WORD


class Rule(NamedTuple):
    """Where the caller's frame is, from `code_offset` up to the next rule.

    |      ...       |
    +----------------+ <- the caller's stack pointer = `base` register + `stack_offset`
    | return address |
    | caller's rbp   | <- `saved_fp` bytes below that; None while it is still in rbp
    |      ...       |
    """

    code_offset: int
    stack_offset: int
    base: Literal["sp", "fp"] = "sp"
    saved_fp: int | None = None
    saved_lr: int | None = None


class Fde(NamedTuple):
    """Two whole .eh_frame entries. The FDE is taken to start where its region does."""

    cie: bytes
    fde: bytes


class Convention(enum.Enum):
    FRAME_POINTER = enum.auto()

    def __repr__(self) -> str:
        return f"jitprof.{self.name}"


FRAME_POINTER = Convention.FRAME_POINTER

Table: TypeAlias = Iterable[Rule | tuple[int, int]]
RuleSource: TypeAlias = int | Table | Convention | Fde | None


def integer(value: object, what: str) -> int:
    """`value` as an int; NumPy's integers pass, floats and bools do not."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise UsageError(f"{what} must be an integer, not {value!r}")
    return operator.index(value)


def stack_distance(value: object, what: str, least: int = WORD) -> int:
    distance = integer(value, what)
    if distance % WORD:
        raise UsageError(f"{what} is {distance}, which is not a multiple of {WORD}")
    if not least <= distance <= LARGEST_OFFSET:
        raise UsageError(f"{what} is {distance}; it must be from {least} to {LARGEST_OFFSET}")
    return distance


def check_table(table: Table, code_size: int) -> list[Rule]:
    if isinstance(table, str | bytes) or not isinstance(table, Iterable):
        raise UsageError(f"stack must be None, an offset, a table or FRAME_POINTER, not {table!r}")
    rules: list[Rule] = []
    for row in table:
        rule = _check_row(row, code_size)
        if rules and rule.code_offset <= rules[-1].code_offset:
            raise UsageError(
                f"the stack table is not sorted: code offset {rule.code_offset} "
                f"follows {rules[-1].code_offset}"
            )
        rules.append(rule)
    if not rules:
        raise UsageError("the stack table is empty")
    return rules


def _check_row(row: object, code_size: int) -> Rule:
    if not isinstance(row, Rule):
        if not isinstance(row, tuple | list) or len(row) != 2:
            raise UsageError(f"a row must be a Rule or (code_offset, stack_offset), not {row!r}")
        row = Rule(*row)
    at = integer(row.code_offset, "a code offset")
    if not 0 <= at < code_size:
        raise UsageError(f"code offset {at} lies outside the region's {code_size} bytes")
    if row.base not in ("sp", "fp"):
        raise UsageError(f'base must be "sp" or "fp", not {row.base!r}')
    if row.saved_lr is not None:
        raise UsageError("saved_lr must be None: x86-64 has no link register")
    offset = stack_distance(row.stack_offset, f"the stack offset at code offset {at}")
    if row.saved_fp is None:
        return Rule(at, offset, row.base)
    # The first word below the caller's stack pointer is the return address.
    saved_fp = stack_distance(row.saved_fp, f"saved_fp at code offset {at}", least=2 * WORD)
    return Rule(at, offset, row.base, saved_fp)
