"""The record of a sample's registers, each cut down to a few bits. docs/format.md describes it."""

from collections.abc import Sequence
from typing import NamedTuple

from jitprof.recording.constants import (
    VALUE_ADDRESS,
    VALUE_KEPT_BITS,
    VALUE_NEGATIVE,
    VALUE_OTHER,
    VALUE_SMALL_BITS,
)
from jitprof.recording.format import Fields

LARGE = 1 << VALUE_SMALL_BITS
"""No greater magnitude is told from another."""
PAGE = 4096

_WORD = 8


class Value(NamedTuple):
    """What is known of a register or a stack word."""

    about: int
    """The value, rounded towards zero by up to an eighth; or `LARGE`."""
    in_page: int
    """The value modulo `PAGE`, to within a word if it is large or below 128."""


class RegisterSample(NamedTuple):
    """The state of a thread at one instruction of generated code."""

    offset: int
    thread_id: int
    subnormal_floats: int
    subnormal_doubles: int
    """A bit for each vector register whose lowest lane holds such a number."""
    red_zone: int
    registers: Sequence[int]
    stack: Sequence[int]

    def register(self, number: int) -> Value | None:
        """By DWARF number. None if it was neither small nor an address."""
        return _value(self.registers[number]) if number < len(self.registers) else None

    def stack_word(self, offset: int) -> Value | None:
        """At this offset from the stack pointer."""
        index, rest = divmod(offset + self.red_zone, _WORD)
        return _value(self.stack[index]) if 0 <= index < len(self.stack) and not rest else None


def read_registers(fields: Fields) -> tuple[int, RegisterSample]:
    """The code's id, and the sample. Raises `MalformedError`."""
    code, *head = fields.numbers("QIIIII")
    cells = [fields.raw(2 * fields.numbers("I")[0]).tobytes() for _ in ("registers", "stack")]
    return code, RegisterSample._make([*head, *(memoryview(each).cast("H") for each in cells)])


def _value(cell: int) -> Value | None:
    if cell >= VALUE_OTHER:
        return None
    if cell & VALUE_ADDRESS:
        return Value(LARGE, (cell - VALUE_ADDRESS) * _WORD % PAGE)
    shift, bits = divmod(cell % VALUE_NEGATIVE, 1 << VALUE_KEPT_BITS)
    value = -(bits << shift) if cell & VALUE_NEGATIVE else bits << shift
    return Value(value, value % PAGE)
