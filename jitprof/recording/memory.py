"""Sampled allocations over time. A record holds only the rows that changed, as running totals."""

import math
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import NamedTuple

from jitprof.base.margins import STANDARD_ERRORS, Margins
from jitprof.recording.constants import HEAP_NUMBA, HEAP_NUMPY, HEAP_PYTHON, HEAP_RUNTIME
from jitprof.recording.format import Fields, MalformedError
from jitprof.recording.samples import ALL_TIME, Span

_ROW = struct.Struct("<IIQQQQ")
_ERRORS = struct.Struct("<QQQQ")
_HEAPS = {HEAP_PYTHON: "python", HEAP_NUMPY: "numpy", HEAP_NUMBA: "numba", HEAP_RUNTIME: "runtime"}
_ELAPSED = attrgetter("elapsed_ns")

NodeAndHeap = tuple[int, int]


class MemoryRecord(NamedTuple):
    """One MEMORY record, with its rows still packed."""

    elapsed_ns: int
    live_bytes: int
    peak_ns: int
    rows: bytes
    errors: bytes | None
    """The standard errors of the rows, which early recordings lack."""


class _Row(NamedTuple):
    bytes: int = 0
    blocks: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0
    errors: tuple[int, ...] | None = (0, 0, 0, 0)
    """Of the four numbers above."""


class Amounts(NamedTuple):
    """What was allocated in a span, and what was live at its peak, its end and its start."""

    bytes: int = 0
    blocks: int = 0
    peak_bytes: int = 0
    end_bytes: int = 0
    start_bytes: int = 0
    margins: Margins | None = Margins()

    def plus(self, other: "Amounts") -> "Amounts":
        sums = (a + b for a, b in zip(self[:-1], other[:-1], strict=True))
        return Amounts._make([*sums, Margins.of_sum([self.margins, other.margins])])


def heap_name(number: int) -> str:
    """`Allocations.heap`, for a heap's number in a recording."""
    return _HEAPS.get(number, f"heap {number}")


def read_memory(fields: Fields, earlier: Sequence[MemoryRecord]) -> MemoryRecord:
    """Raises `MalformedError` if it is cut short, or is dated before the `earlier` ones."""
    elapsed_ns, live_bytes, peak_ns, count = fields.numbers("QQQI")
    if earlier and elapsed_ns < earlier[-1].elapsed_ns:
        raise MalformedError
    rows, errors_size = bytes(fields.raw(count * _ROW.size)), count * _ERRORS.size
    errors = bytes(fields.raw(errors_size)) if fields.has_more(errors_size) else None
    return MemoryRecord(elapsed_ns, live_bytes, peak_ns, rows, errors)


def amounts_in(
    records: Sequence[MemoryRecord], span: Span = ALL_TIME
) -> dict[NodeAndHeap, Amounts]:
    """By node and heap, for those that allocated or held anything in `span`."""
    first, last = _edges(records, span)
    before, after = _rows_after(records[:first]), _rows_after(records[:last])
    highest = _highest_record(records, span)
    at_highest = {} if highest is None else _rows_after(records[: highest + 1])
    found, nothing = {}, _Row()
    for key, row in after.items():
        start = before.get(key, nothing)
        at_peak = row if highest is None else _live_as_peak(at_highest.get(key, nothing))
        amounts = Amounts(
            max(0, row.bytes - start.bytes),
            max(0, row.blocks - start.blocks),
            at_peak.peak_bytes,
            row.live_bytes,
            start.live_bytes,
            _margins(start, at_peak, row),
        )
        if amounts.bytes or amounts.peak_bytes or amounts.end_bytes:
            found[key] = amounts
    return found


def _live_as_peak(row: _Row) -> _Row:
    errors = row.errors and (*row.errors[:3], row.errors[2])
    return row._replace(peak_bytes=row.live_bytes, errors=errors)


def _margins(start: _Row, at_peak: _Row, end: _Row) -> Margins | None:
    """Each sample adds its own part to a variance, so variances subtract as the sums do."""
    if not (start.errors and at_peak.errors and end.errors):
        return None
    allocated, blocks, kept, _ = (
        max(0, after**2 - before**2) for before, after in zip(start.errors, end.errors, strict=True)
    )
    variances = allocated, blocks, at_peak.errors[3] ** 2, end.errors[2] ** 2, allocated - kept
    return Margins(*(round(STANDARD_ERRORS * math.sqrt(max(0, each))) for each in variances))


def peak_ns_in(records: Sequence[MemoryRecord], span: Span) -> int:
    """When tracked memory was at its highest within `span`."""
    _, last = _edges(records, span)
    if not last:
        return 0
    highest = _highest_record(records, span)
    at = records[last - 1].peak_ns if highest is None else records[highest].elapsed_ns
    return min(max(at, span.start), span.end)


def live_bytes_at(records: Sequence[MemoryRecord], elapsed_ns: int) -> int:
    """The tracked memory, as of the last record by that time."""
    count = bisect_right(records, elapsed_ns, key=_ELAPSED)
    return records[count - 1].live_bytes if count else 0


def _edges(records: Sequence[MemoryRecord], span: Span) -> tuple[int, int]:
    """How many records had been written by the span's start, and by its end."""
    if span == ALL_TIME:
        return 0, len(records)
    first = bisect_left(records, span.start, key=_ELAPSED)
    return first, bisect_right(records, span.end, key=_ELAPSED)


def _highest_record(records: Sequence[MemoryRecord], span: Span) -> int | None:
    """The record that stands in for the peak, if the exact one came before the span."""
    first, last = _edges(records, span)
    if not last or records[last - 1].peak_ns >= span.start:
        return None
    inside = range(first, last) or [last - 1]
    return max(inside, key=lambda at: records[at].live_bytes)


def _rows_after(records: Iterable[MemoryRecord]) -> dict[NodeAndHeap, _Row]:
    latest = {
        row[:2]: (row, errors)
        for record in records
        for row, errors in zip(_ROW.iter_unpack(record.rows), _errors_of(record), strict=False)
    }
    return {key: _Row._make([*row[2:], errors]) for key, (row, errors) in latest.items()}


def _errors_of(record: MemoryRecord) -> Iterable[tuple[int, ...] | None]:
    return repeat(None) if record.errors is None else _ERRORS.iter_unpack(record.errors)
