"""Which arguments the System V ABI for x86-64 passes on the stack (its section 3.2.3)."""

import enum
from collections import Counter

from jitprof._native import ffi
from jitprof.authoring.trampolines.layout import (
    WORD,
    Scalar,
    StackArguments,
    round_up,
    scalars_in,
    unnamed_members,
)
from jitprof.authoring.trampolines.signatures import CType
from jitprof.errors import UsageError

_LARGEST_IN_REGISTERS = 2 * WORD


class _Class(enum.Enum):
    INTEGER = enum.auto()
    SSE = enum.auto()
    X87 = enum.auto()  # passed on the stack, but returned in a register
    MEMORY = enum.auto()


def stack_arguments(function: CType) -> StackArguments:
    free = Counter({_Class.INTEGER: 6, _Class.SSE: 8})
    if function.result.kind != "void" and _Class.MEMORY in _classify(function.result):
        free[_Class.INTEGER] -= 1  # for the address of the result
    size, alignment = 0, WORD
    for argument in function.args:
        needed = Counter(_classify(argument))
        if needed <= free:
            free -= needed
        else:
            size = round_up(size, ffi.alignof(argument)) + round_up(ffi.sizeof(argument), WORD)
            alignment = max(alignment, ffi.alignof(argument))
    return StackArguments(size, alignment)


def _classify(ctype: CType) -> list[_Class]:
    """The class of each word of a value, or one class for all of it."""
    size = ffi.sizeof(ctype)
    if size > _LARGEST_IN_REGISTERS:
        return [_Class.MEMORY]
    scalars = [(_scalar_class(each), each.span) for each in scalars_in(ctype)]
    classes = {scalar_class for scalar_class, _ in scalars}
    if _Class.MEMORY in classes:
        return [_Class.MEMORY]
    if classes == {_Class.X87}:
        return [_Class.X87]
    if _Class.X87 in classes:
        raise UsageError(f"{ctype.cname!r} overlays a long double; pass a pointer to it")
    words = (range(start, min(start + WORD, size)) for start in range(0, size, WORD))
    return [_classify_word(ctype, set(word), scalars) for word in words]


def _classify_word(ctype: CType, word: set[int], scalars: list[tuple[_Class, range]]) -> _Class:
    if any(kind is _Class.INTEGER and word.intersection(span) for kind, span in scalars):
        return _Class.INTEGER
    unexplained = word.difference(*(span for _, span in scalars))
    if len(unexplained) >= min(ffi.alignof(ctype), WORD):  # too much to be padding
        raise unnamed_members(ctype)
    return _Class.SSE


def _scalar_class(scalar: Scalar) -> _Class:
    if not scalar.is_aligned:
        return _Class.MEMORY
    if scalar.float_name == "long double":
        return _Class.X87
    return _Class.SSE if scalar.float_name else _Class.INTEGER
