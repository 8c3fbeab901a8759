"""Keeping pyelftools' work in proportion to its input, which may come from anyone."""

import io
import re
from typing import Any

from elftools.dwarf.enums import DW_FORM_raw2name

# Real objects take fewer than 4 steps for each byte.
_STEPS_PER_BYTE, _SPARE_STEPS = 24, 20_000
_BYTES_PER_STEP = 64
# A number of any length is valid, and takes quadratic time. A path's text can look like one.
_ENDLESS_NUMBER = re.compile(rb"(?<![\x80-\xff])[\x80-\xff]{1024}")
_BYTES_BEFORE_OPCODE_BASE = 5


class ExcessiveError(ValueError):
    """Debug information asks for more work than any compiler's would."""


class Budget:
    """The work that reading one object's debug information may take.

    Entries may share strings, range lists and attributes, so size alone bounds nothing.
    """

    def __init__(self) -> None:
        self.steps = _SPARE_STEPS

    def open(self, section: bytes, holds_numbers: bool) -> io.BytesIO:
        """A stream whose reads count as work. Each section that is opened adds to the budget."""
        if holds_numbers and _ENDLESS_NUMBER.search(section):
            raise ExcessiveError
        self.steps += _STEPS_PER_BYTE * len(section)
        return _MeteredStream(section, self)

    def spend(self, steps: int) -> None:
        """Raises `ExcessiveError` once the budget is used up."""
        self.steps -= steps
        if self.steps < 0:
            raise ExcessiveError


class _MeteredStream(io.BytesIO):
    def __init__(self, data: bytes, budget: Budget) -> None:
        super().__init__(data)
        self._budget = budget

    def read(self, size: int | None = -1, /) -> bytes:
        data = io.BytesIO.read(self, size)
        budget = self._budget
        budget.steps -= 1 + len(data) // _BYTES_PER_STEP  # `spend`, without the cost of a call
        if budget.steps < 0:
            raise ExcessiveError
        return data


def check_line_header(stream: Any, offset: int, structs: Any) -> None:
    """Raises `ExcessiveError` if a line table lists files that take no bytes each.

    DWARF 5 allows any number of those, which no budget would see.
    """
    byte, number = structs.Dwarf_uint8("").parse_stream, structs.Dwarf_uleb128("").parse_stream
    stream.seek(offset)
    structs.Dwarf_initial_length("").parse_stream(stream)
    if int.from_bytes(stream.read(2), "little") < 5:
        return
    stream.read(2 + structs.dwarf_format // 8 + _BYTES_BEFORE_OPCODE_BASE)
    stream.read(max(0, byte(stream) - 1))
    for _table in ("directories", "files"):
        forms = [(number(stream), number(stream))[1] for _ in range(byte(stream))]
        fields = [structs.Dwarf_dw_form[DW_FORM_raw2name[form]] for form in forms]
        count = number(stream)
        if count and not fields:
            raise ExcessiveError
        for field in (field for _ in range(count) for field in fields):
            start = stream.tell()
            field.parse_stream(stream)
            if stream.tell() == start:
                raise ExcessiveError
