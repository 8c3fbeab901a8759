"""CPython's `co_linetable`, whose format is the same from 3.11 to 3.15."""

from bisect import bisect_right
from collections.abc import Iterator

_ONE_LINE_FORMS = range(10, 13)
_NO_COLUMNS, _LONG_FORM, _NO_LOCATION = 13, 14, 15
_ENTRY_START = 0x80


class LineTable:
    def __init__(self, table: bytes, first_line: int) -> None:
        self._ends: list[int] = []
        self._lines: list[int | None] = []
        end, line = 0, first_line
        # Only the first byte of an entry has its top bit set, so the columns need no decoding.
        remaining = iter(table)
        for byte in remaining:
            if not byte & _ENTRY_START:
                continue
            form = byte >> 3 & 0xF
            if form in _ONE_LINE_FORMS:
                line += form - _ONE_LINE_FORMS.start
            elif form in (_NO_COLUMNS, _LONG_FORM):
                line += _signed_varint(remaining)
            end += (byte & 7) + 1
            self._ends.append(end)
            self._lines.append(line if form != _NO_LOCATION and line > 0 else None)

    def line_at(self, instruction: int) -> int | None:
        """The line of the instruction with this index, counted in 16-bit units."""
        entry = bisect_right(self._ends, instruction)
        return self._lines[entry] if entry < len(self._lines) else None


def _signed_varint(remaining: Iterator[int]) -> int:
    value = 0
    for shift, byte in zip(range(0, 36, 6), remaining, strict=False):
        value |= (byte & 0x3F) << shift
        if not byte & 0x40:
            break
    return -(value >> 1) if value & 1 else value >> 1
