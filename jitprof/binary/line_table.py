"""CPython's `co_linetable`, whose format is the same from 3.11 to 3.15."""

import re
from bisect import bisect_right
from functools import cached_property, lru_cache
from itertools import accumulate, compress

_ONE_LINE_FORMS = range(10, 13)
_NO_COLUMNS, _LONG_FORM, _NO_LOCATION = 13, 14, 15

# Only the first byte of an entry has its top bit set. It holds a form and a length.
_OTHER_BYTES = bytes(range(0x80))
_FORMS = bytes(byte >> 3 & 0xF for byte in range(256))
_LENGTHS = bytes((byte & 7) + 1 for byte in range(256))
_SHORT_STEPS = bytes(_ONE_LINE_FORMS.index(x) if x in _ONE_LINE_FORMS else 0 for x in _FORMS)
_HAS_LONG_STEP = bytes(form in (_NO_COLUMNS, _LONG_FORM) for form in _FORMS)
_LONG_STEP = re.compile(rb"[\xe8-\xf7]([\x40-\x7f]{0,5}[\0-\x3f]?)")
_ENTRY = re.compile(rb"[\x80-\xff][\0-\x7f]*")
_VARINT = re.compile(rb"[\x40-\x7f]{0,5}[\0-\x3f]")


class LineTable:
    """Lines and columns by instruction. It decodes in bulk, since there may be thousands."""

    def __init__(self, table: bytes, first_line: int) -> None:
        self._table = table
        self._heads = heads = table.translate(None, _OTHER_BYTES)
        self._ends = list(accumulate(heads.translate(_LENGTHS)))
        steps = list(heads.translate(_SHORT_STEPS))
        long_entries = compress(range(len(heads)), heads.translate(_HAS_LONG_STEP))
        for entry, varint in zip(long_entries, _LONG_STEP.findall(table), strict=True):
            steps[entry] = _signed_varint(varint)
        self._lines = list(accumulate(steps, initial=first_line))

    def line_at(self, instruction: int) -> int | None:
        """The line of the instruction with this index, counted in 16-bit units."""
        entry = bisect_right(self._ends, instruction)
        if entry == len(self._heads) or _FORMS[self._heads[entry]] == _NO_LOCATION:
            return None
        line = self._lines[entry + 1]
        return line if line > 0 else None

    def column_at(self, instruction: int) -> int | None:
        """Where on its line that instruction's expression begins, in bytes of UTF-8."""
        entry = bisect_right(self._ends, instruction)
        if entry == len(self._heads) or not (rest := self._entries[entry][1:]):
            return None
        form = _FORMS[self._heads[entry]]
        if form < _ONE_LINE_FORMS.start:
            return form << 3 | rest[0] >> 4
        if form in _ONE_LINE_FORMS:
            return rest[0]
        # The long form has the line, the last line, and the two columns, each plus one.
        numbers = _VARINT.findall(rest) if form == _LONG_FORM else []
        return _varint(numbers[2]) - 1 if numbers[2:] and _varint(numbers[2]) else None

    @cached_property
    def _entries(self) -> list[bytes]:
        return _ENTRY.findall(self._table)


def _varint(encoded: bytes) -> int:
    return sum((byte & 0x3F) << 6 * at for at, byte in enumerate(encoded))


@lru_cache(maxsize=1024)
def _signed_varint(encoded: bytes) -> int:
    value = _varint(encoded)
    return -(value >> 1) if value & 1 else value >> 1
