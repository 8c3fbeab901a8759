"""Which arguments AAPCS64 passes on the stack (its "Parameter passing"), and Apple's variant.

The address of a large result has a register of its own, so the result never matters.
"""

from typing import NamedTuple

from jitprof._native import ffi
from jitprof.authoring.trampolines.layout import (
    WORD,
    StackArguments,
    is_aggregate,
    round_up,
    scalars_in,
    unnamed_members,
)
from jitprof.authoring.trampolines.signatures import CType

_REGISTERS_PER_CLASS = 8
_MOST_FLOATS = 4
_WIDEST_FLOAT = 16
_LARGEST_BY_VALUE = 2 * WORD


class _Argument(NamedTuple):
    is_floating: bool
    registers: int
    # On the stack, before any rounding to words:
    size: int
    alignment: int


def stack_arguments(function: CType, *, is_apple: bool = False) -> StackArguments:
    """Apple packs the stack, and lets a pair of registers begin at an odd one."""
    used = {False: 0, True: 0}
    smallest_slot = 1 if is_apple else WORD
    size, alignment = 0, WORD
    for argument in map(_classify, function.args):
        kind = argument.is_floating
        if not kind and argument.alignment > WORD and not is_apple:
            used[kind] = round_up(used[kind], 2)
        # Once an argument has not fitted, no later one of its class gets a register.
        used[kind] += argument.registers
        if used[kind] > _REGISTERS_PER_CLASS:
            size = round_up(size, argument.alignment) + round_up(argument.size, smallest_slot)
            alignment = max(alignment, argument.alignment)
    return StackArguments(size, alignment)


def _classify(ctype: CType) -> _Argument:
    size, alignment = ffi.sizeof(ctype), ffi.alignof(ctype)
    if count := _count_floats(ctype):
        return _Argument(True, count, size, max(alignment, min(size // count, WORD)))
    if size > _LARGEST_BY_VALUE:
        return _Argument(False, 1, WORD, WORD)
    if is_aggregate(ctype):
        size, alignment = round_up(size, WORD), max(alignment, WORD)
    return _Argument(False, round_up(size, WORD) // WORD, size, alignment)


def _count_floats(ctype: CType) -> int:
    """How many floats of one type make up all of a value, if at most four do; or else 0."""
    size = ffi.sizeof(ctype)
    if size > _MOST_FLOATS * _WIDEST_FLOAT:
        return 0
    scalars = list(scalars_in(ctype))
    if not scalars:
        raise unnamed_members(ctype)
    names = {each.float_name for each in scalars}
    widths = {ffi.sizeof(name) for name in names if name}
    if None in names or len(widths) > 1 or size > _MOST_FLOATS * min(widths):
        return 0
    if set(range(size)).difference(*(each.span for each in scalars)):
        raise unnamed_members(ctype)
    return size // min(widths)
