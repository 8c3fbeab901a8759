"""The record of how fast the machine was during a benchmark. docs/format.md describes it."""

import struct
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from jitprof.recording.constants import Tag
from jitprof.recording.format import Fields, MalformedError, pack_record

CALLS_KEY = "calls"
"""The key of the info record that says how many calls a benchmark made."""
UNQUEUED_KEY = "unqueued_ns"
"""That of the one that says how long the thread that began the recording ran or waited."""
REFERENCE_VERSION = 1
MOST_ROUNDS = 25

_ROW = "QQQQQQQ"


class Round(NamedTuple):
    """A batch of calls, and the mean times of the reference work that ran between them."""

    end_ns: int
    """Since the epoch."""
    calls: int
    wall_ns: int
    cpu_ns: int
    """Of the calling thread."""
    latency_ns: int
    throughput_ns: int
    interpreter_ns: int
    waited_ns: int = 0
    """What the calling thread spent blocked, and not queueing for a CPU."""

    @property
    def reference_ns(self) -> tuple[int, int, int]:
        return self.latency_ns, self.throughput_ns, self.interpreter_ns


def rounds_record(rounds: Sequence[Round]) -> bytes:
    """The whole record, of 1 to `MOST_ROUNDS` rounds in time order."""
    rows = (struct.pack(f"<{_ROW}", *each[:-1]) for each in rounds)
    waits = struct.pack(f"<{len(rounds)}Q", *(each.waited_ns for each in rounds))
    head = struct.pack("<II", REFERENCE_VERSION, len(rounds))
    return pack_record(Tag.ROUNDS, head + b"".join(rows) + waits)


def read_rounds(fields: Fields) -> tuple[Round, ...]:
    """Empty if the reference work was another version's, whose times do not compare with ours."""
    if fields.numbers("I") != (REFERENCE_VERSION,):
        return ()
    rows = fields.rows(_ROW)
    waits = fields.numbers(f"{len(rows)}Q") if fields.has_more() else [0] * len(rows)
    rounds = tuple(Round._make([*row, wait]) for row, wait in zip(rows, waits, strict=True))
    is_ordered = all(one.end_ns <= other.end_ns for one, other in pairwise(rounds))
    has_times = all(each.calls and all(each.reference_ns) for each in rounds)
    if len(rounds) > MOST_ROUNDS or not (is_ordered and has_times):
        raise MalformedError
    return rounds
