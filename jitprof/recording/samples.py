"""Samples with their times. They stay as compact as in the file, and are decoded when asked for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from jitprof.recording.format import Fields, MalformedError

_TYPE_OF_WIDTH: dict[int, Literal["B", "H", "I", "Q"]] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_LONGEST_PERIOD_NS = 10**9
_MOST_EXTRA_PERIODS = 2**32
_END_OF_TIME = 2**63


class Span(NamedTuple):
    """In ns from the start of one recording."""

    start: int = -_END_OF_TIME
    end: int = _END_OF_TIME

    def overlap(self, start: int, end: int) -> int:
        """How many ns from `start` to `end` lie in the span."""
        return max(0, min(end, self.end) - max(start, self.start))


ALL_TIME = Span()


class Batch(NamedTuple):
    """One record's samples: one thread's, in time order."""

    thread: int
    period_ns: int
    size: int
    first_ns: int
    last_ns: int
    unit_ns: int
    leaf_cells: bytes
    step_cells: bytes
    heavy: tuple[tuple[int, int], ...]
    """The row and the extra periods of each sample that has any."""
    names_nodes: bool
    """Version 1 has nodes in place of leaves."""

    def leaves(self) -> Sequence[int]:
        """The leaf of each sample, or its node if `names_nodes`."""
        return _numbers(self.leaf_cells, self.size)

    def rows(self, span: Span) -> Iterator[tuple[int, int, int]]:
        """Each sample's leaf, end and length in ns, cut to the span."""
        steps = map(self.unit_ns.__mul__, _numbers(self.step_cells, self.size)[1:])
        ends = accumulate(steps, initial=self.first_ns)
        lengths = [self.period_ns] * self.size
        for row, extra in self.heavy:
            lengths[row] += extra * self.period_ns
        rows = zip(self.leaves(), ends, lengths, strict=True)
        if self.lies_in(span):
            return rows
        return (
            (leaf, min(end, span.end), inside)
            for leaf, end, length in rows
            if (inside := span.overlap(end - length, end))
        )

    def lies_in(self, span: Span) -> bool:
        """True only if the time of all its samples lies wholly in `span`."""
        return span.start <= self._earliest() and self.last_ns <= span.end

    def touches(self, span: Span) -> bool:
        """False only if none of its samples' time lies in `span`."""
        return span.start < self.last_ns and self._earliest() < span.end

    def _earliest(self) -> int:
        """No sample's time begins before this."""
        return self.first_ns - self.period_ns * (1 + max((n for _, n in self.heavy), default=0))


class Totals(NamedTuple):
    """By node. The two have the same keys, in the same order."""

    samples: Counter[int]
    nanoseconds: Counter[int]


def read_leaf_batch(fields: Fields) -> Batch:
    """A LEAF_SAMPLES record. Raises `MalformedError`."""
    *head, heavy_count = fields.numbers("IIIIQI")
    leaves, steps = _sample_columns(fields, head[1])
    if heavy_count > head[1]:
        raise MalformedError
    rows, extras = (_numbers(_column(fields, heavy_count), heavy_count) for _ in range(2))
    return _batch(head, leaves, steps, zip(rows, extras, strict=True), names_nodes=False)


def read_node_batch(fields: Fields) -> Batch:
    """A SAMPLES record, of format 1. Raises `MalformedError`."""
    head = fields.numbers("IIIIQ")
    nodes, steps = _sample_columns(fields, head[1])
    extras = _numbers(_column(fields, head[1]), head[1])
    return _batch(head, nodes, steps, enumerate(extras), names_nodes=True)


def totals_of(
    batches: Iterable[Batch], leaves: dict[int, int], span: Span = ALL_TIME
) -> dict[int, Totals]:
    """The samples in `span`, by thread and node. A sample whose leaf was lost has node 0."""
    # Counting whole columns is several times faster than adding up each sample's time.
    counts: defaultdict[tuple[int, int, bool], Counter[int]] = defaultdict(Counter)
    corrections: defaultdict[tuple[int, int, bool], Counter[int]] = defaultdict(Counter)
    for batch in batches:
        key = batch.thread, batch.period_ns, batch.names_nodes
        if batch.lies_in(span):
            column = batch.leaves()
            counts[key].update(column)
            for row, extra in batch.heavy:
                corrections[key][column[row]] += extra * batch.period_ns
        elif batch.touches(span):
            for leaf, _, length in batch.rows(span):
                counts[key][leaf] += 1
                corrections[key][leaf] += length - batch.period_ns

    totals: dict[int, Totals] = {}
    for key, counted in counts.items():
        thread, period_ns, names_nodes = key
        samples, nanoseconds = totals.setdefault(thread, Totals(Counter(), Counter()))
        corrected = corrections[key]
        for leaf, count in counted.items():
            node = leaf if names_nodes else leaves.get(leaf, 0)
            samples[node] = samples.get(node, 0) + count
            nanoseconds[node] = (
                nanoseconds.get(node, 0) + count * period_ns + corrected.get(leaf, 0)
            )
    return totals


def _batch(
    head: Sequence[int],
    leaves: bytes,
    steps: bytes,
    extras: Iterable[tuple[int, int]],
    names_nodes: bool,
) -> Batch:
    thread, size, period_ns, unit_ns, first_ns = head
    heavy = tuple({row: extra for row, extra in extras if extra}.items())
    time_steps = _numbers(steps, size)
    first_ns += unit_ns * sum(time_steps[:1])
    last_ns = first_ns + unit_ns * sum(time_steps[1:])
    if not 0 < period_ns <= _LONGEST_PERIOD_NS or last_ns >= _END_OF_TIME:
        raise MalformedError
    if any(row >= size or extra >= _MOST_EXTRA_PERIODS for row, extra in heavy):
        raise MalformedError
    return Batch(
        thread, period_ns, size, first_ns, last_ns, unit_ns, leaves, steps, heavy, names_nodes
    )


def _sample_columns(fields: Fields, count: int) -> tuple[bytes, bytes]:
    leaves = _column(fields, count)
    if count and not leaves:  # no leaf is number 0, and so each sample takes a byte of the file
        raise MalformedError
    return leaves, _column(fields, count)


def _column(fields: Fields, count: int) -> bytes:
    width = fields.raw(1)[0]
    if width > 8:
        raise MalformedError
    return bytes(fields.raw(width * count))


def _numbers(cells: bytes, count: int) -> Sequence[int]:
    if not cells:
        return bytes(count)
    width = len(cells) // count
    if width in _TYPE_OF_WIDTH:
        return memoryview(cells).cast(_TYPE_OF_WIDTH[width])
    wide = bytearray(8 * count)
    for byte in range(width):
        wide[byte::8] = cells[byte::width]
    return memoryview(wide).cast("Q")
