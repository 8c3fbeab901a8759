"""Passing values to the native core, and its errors back. A bad value raises `UsageError`."""

import operator
import os
from typing import Any, Self, TypeVar

from jitprof._native import ffi, lib
from jitprof.errors import UsageError
from jitprof.recording.format import encode_text

_Result = TypeVar("_Result")


class Handle:
    """Something that the core keeps until `close`, which a `with` statement calls."""

    __slots__ = ()

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def check(result: _Result, failure: str = "") -> _Result:
    """Return `result`, or raise for -1 or NULL, with the core's reason after `failure`."""
    if result in (-1, ffi.NULL):
        raise UsageError(f"{failure}: {last_error()}" if failure else last_error())
    return result


def last_error() -> str:
    """The reason for this thread's last failed call of jitprof.h."""
    return os.fsdecode(ffi.string(lib.jitprof_error()))


def integer(value: object, what: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    """`value` as an int that fits its C type. NumPy's integers pass; floats and bools do not."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise UsageError(f"{what} must be an integer, not {value!r}")
    number = operator.index(value)
    if not least <= number <= most:
        raise UsageError(f"{what} is {number}; it must be from {least} to {most}")
    return number


def word(value: object, what: str) -> int:
    """`value` as an unsigned 64-bit integer."""
    return integer(value, what, 0, 2**64 - 1)


def line_number(value: object) -> int:
    """`value` as a line, with 0 for None."""
    return 0 if value is None else integer(value, "a line", 0)


def name_of(value: object, owner: str) -> str:
    """`value` as the name of `owner`, which is a phrase such as 'a region'."""
    if not isinstance(value, str) or not value:
        raise UsageError(f"{owner}'s name must be a string that is not empty, not {value!r}")
    return value


def file_name(value: object) -> str | None:
    """A path as text, or None."""
    if value is not None and not isinstance(value, str | bytes | os.PathLike):
        raise UsageError(f"file must be a path or None, not {value!r}")
    return None if value is None else os.fsdecode(value)


def c_string(text: str | None) -> Any:
    """A `char[]` that lives as long as the result, or NULL for None. Null bytes are escaped."""
    return ffi.NULL if text is None else ffi.new("char[]", encode_text(text.replace("\0", "\\x00")))
