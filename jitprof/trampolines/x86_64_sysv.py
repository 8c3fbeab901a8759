"""Which arguments the System V ABI for x86-64 passes on the stack (its section 3.2.3)."""

import enum
import functools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from jitprof._native import ffi
from jitprof.errors import UsageError
from jitprof.trampolines.signatures import CType

_WORD = 8
_LARGEST_IN_REGISTERS = 2 * _WORD


class StackArguments(NamedTuple):
    size: int
    alignment: int


class _Class(enum.Enum):
    INTEGER = enum.auto()
    SSE = enum.auto()
    X87 = enum.auto()  # passed on the stack, but returned in a register
    MEMORY = enum.auto()


@functools.lru_cache(maxsize=1024)
def stack_arguments(function: CType) -> StackArguments:
    free = Counter({_Class.INTEGER: 6, _Class.SSE: 8})
    if function.result.kind != "void" and _Class.MEMORY in _classify(function.result):
        free[_Class.INTEGER] -= 1  # for the address of the result
    size, alignment = 0, _WORD
    for argument in function.args:
        needed = Counter(_classify(argument))
        if needed <= free:
            free -= needed
        else:
            size = _round_up(size, ffi.alignof(argument)) + _round_up(ffi.sizeof(argument), _WORD)
            alignment = max(alignment, ffi.alignof(argument))
    return StackArguments(size, alignment)


def _classify(ctype: CType) -> list[_Class]:
    """The class of each word of a value, or one class for all of it."""
    size = ffi.sizeof(ctype)
    if size > _LARGEST_IN_REGISTERS:
        return [_Class.MEMORY]
    scalars = list(_scalars(ctype, 0))
    classes = {scalar_class for scalar_class, _ in scalars}
    if _Class.MEMORY in classes:
        return [_Class.MEMORY]
    if classes == {_Class.X87}:
        return [_Class.X87]
    if _Class.X87 in classes:
        raise UsageError(f"{ctype.cname!r} overlays a long double; pass a pointer to it")
    words = (range(start, min(start + _WORD, size)) for start in range(0, size, _WORD))
    return [_classify_word(ctype, set(word), scalars) for word in words]


def _classify_word(ctype: CType, word: set[int], scalars: list[tuple[_Class, range]]) -> _Class:
    if any(kind is _Class.INTEGER and word.intersection(span) for kind, span in scalars):
        return _Class.INTEGER
    unexplained = word.difference(*(span for _, span in scalars))
    if len(unexplained) >= min(ffi.alignof(ctype), _WORD):  # too much to be padding
        raise UsageError(f"how {ctype.cname!r} is passed depends on members that it does not name")
    return _Class.SSE


def _scalars(ctype: CType, offset: int) -> Iterator[tuple[_Class, range]]:
    """The class and the bytes of each number and pointer in a value."""
    if ctype.kind == "array":
        for index in range(ctype.length or 0):
            yield from _scalars(ctype.item, offset + index * ffi.sizeof(ctype.item))
    elif ctype.kind in ("struct", "union"):
        for _, field in ctype.fields:
            start = offset + field.offset
            if field.bitsize < 0:
                yield from _scalars(field.type, start)
            else:
                end = start + _round_up(field.bitshift + field.bitsize, 8) // 8
                yield _Class.INTEGER, range(start + field.bitshift // 8, end)
    else:
        is_aligned = offset % ffi.alignof(ctype) == 0
        span = range(offset, offset + ffi.sizeof(ctype))
        yield _scalar_class(ctype) if is_aligned else _Class.MEMORY, span


def _scalar_class(ctype: CType) -> _Class:
    if ctype.cname == "long double":
        return _Class.X87
    if ctype.cname in ("float", "double", "_cffi_float_complex_t", "_cffi_double_complex_t"):
        return _Class.SSE
    return _Class.INTEGER


def _round_up(number: int, step: int) -> int:
    return number + -number % step
