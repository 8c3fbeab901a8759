"""The layout of C types, as far as calling conventions depend on it."""

from collections.abc import Iterator
from typing import NamedTuple

from jitprof._native import ffi
from jitprof.authoring.trampolines.signatures import CType
from jitprof.errors import UsageError

WORD = 8
_COMPLEX_PARTS = {"_cffi_float_complex_t": "float", "_cffi_double_complex_t": "double"}
_FLOATS = {name: name for name in ("float", "double", "long double")} | _COMPLEX_PARTS


class StackArguments(NamedTuple):
    """The total size, in bytes, of the arguments on the stack, and their largest alignment."""

    size: int
    alignment: int


class Scalar(NamedTuple):
    """A number, pointer or bit field inside a value."""

    span: range
    float_name: str | None = None
    """Of a floating-point number, or of the parts of a complex one."""
    is_aligned: bool = True


def is_aggregate(ctype: CType) -> bool:
    """Whether it is a struct or a union."""
    return ctype.kind in ("struct", "union")


def scalars_in(ctype: CType, offset: int = 0) -> Iterator[Scalar]:
    """The scalars of a value at `offset`, through any nesting of arrays and aggregates."""
    if ctype.kind == "array":
        for index in range(ctype.length or 0):
            yield from scalars_in(ctype.item, offset + index * ffi.sizeof(ctype.item))
    elif is_aggregate(ctype):
        for _, field in ctype.fields:
            start = offset + field.offset
            if field.bitsize < 0:
                yield from scalars_in(field.type, start)
            else:
                end = start + round_up(field.bitshift + field.bitsize, 8) // 8
                yield Scalar(range(start + field.bitshift // 8, end))
    else:
        span = range(offset, offset + ffi.sizeof(ctype))
        yield Scalar(span, _FLOATS.get(ctype.cname), offset % ffi.alignof(ctype) == 0)


def unnamed_members(ctype: CType) -> UsageError:
    """The error for a type that cffi knows only in part."""
    return UsageError(f"how {ctype.cname!r} is passed depends on members that it does not name")


def round_up(number: int, step: int) -> int:
    return number + -number % step
