"""The part of some recordings that the user asked for: a time range, threads, processes, states."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from jitprof.errors import UsageError
from jitprof.recording.compiles import Compile
from jitprof.recording.samples import ALL_TIME, Span

_MOST_LISTED = 8
_LONGEST_LISTED_NAME = 60


@dataclass(frozen=True)
class Selection:
    """Which samples to keep. None, or an empty tuple, sets no condition."""

    start: float | None = None
    end: float | None = None
    """Both are in seconds from the start of the earliest recording."""
    threads: tuple[str | int, ...] = ()
    pids: tuple[int, ...] = ()
    states: tuple[str, ...] = ()

    @property
    def is_partial(self) -> bool:
        """Whether it splits the time that a process's own CPU clock counts as one."""
        return bool(self.threads or self.states)

    @property
    def has_range(self) -> bool:
        return bool(self.start) or self.end is not None

    def span(self, delay_ns: int) -> Span:
        """The range, for a recording that began this long after the earliest."""
        # A first sample's time may reach back before 0, and a range from 0 keeps all of it.
        start = _nanoseconds(self.start) - delay_ns if self.start else ALL_TIME.start
        return Span(start, ALL_TIME.end if self.end is None else _nanoseconds(self.end) - delay_ns)

    def has_process(self, pid: int) -> bool:
        """Whether this process is selected."""
        return not self.pids or pid in self.pids

    def has_thread(self, thread: int, name: str) -> bool:
        """Whether this thread is selected, by its id or by its name."""
        return not self.threads or any(_means(each, thread, name) for each in self.threads)

    def has_state(self, state: str) -> bool:
        """Whether this state is selected."""
        return not self.states or state in self.states

    def flags(self) -> Iterator[str]:
        """The words that select the same on a command line."""
        given = [("--from", self.start), ("--to", self.end)]
        yield from (word for flag, at in given if at for word in (flag, f"{at:.12g}"))
        yield from (word for thread in self.threads for word in ("--thread", str(thread)))
        yield from (word for pid in self.pids for word in ("--pid", str(pid)))
        yield from (word for state in self.states for word in ("--state", state))

    def check_found(
        self, pids: Collection[int], threads: Collection[tuple[int, str]], states: Collection[str]
    ) -> None:
        """Raises `UsageError` if any chosen process, thread or state is not among these."""
        for pid in self.pids:
            if pid not in pids:
                there = _listed([str(each) for each in sorted(pids)])
                raise UsageError(f"no recording is of process {pid}; choose from {there}")
        for wanted in self.threads:
            if not any(_means(wanted, *thread) for thread in threads):
                there = _listed([f"{name[:_LONGEST_LISTED_NAME]} ({id})" for id, name in threads])
                advice = f"; choose from {there}" if threads else ""
                raise UsageError(f"no thread {wanted} was sampled{advice}")
        for state in self.states:
            if states and state not in states:
                there = _listed(sorted(each[:_LONGEST_LISTED_NAME] for each in states))
                raise UsageError(f"no sample has the state {state}; choose from {there}")

    def refuse_as_empty(self, last_second: float) -> UsageError:
        """The error to raise if the range holds no sample."""
        until = "on" if self.end is None else f"to {self.end:g} s"
        whose = " of that choice" if self.threads or self.pids else ""
        return UsageError(
            f"no sample{whose} lies in the range from {self.start or 0:g} s {until};"
            f" recording ran from 0 to {last_second:.3f} s"
        )


EVERYTHING = Selection()


def checked_selection(
    start: object, end: object, threads: object, pids: object, states: object
) -> Selection:
    """From the keywords of `load`. Raises `UsageError` for a bad one."""
    first, last = _seconds(start, "start"), _seconds(end, "end")
    if last is not None and last <= (first or 0):
        raise UsageError(
            f"the range must end after it starts, not go from {first or 0:g} to {last:g}"
        )
    chosen_threads = _choices(threads, (str, Integral), "threads", "names or ids")
    chosen_pids = _choices(pids, (Integral,), "pids", "numbers")
    chosen_states = _choices(states, (str,), "states", "names")
    return Selection(first, last, chosen_threads, chosen_pids, chosen_states)


def compiles_in(compiles: Sequence[Compile], span: Span, started_ns: int) -> Iterator[Compile]:
    """The compiles within `span` of a recording that began at `started_ns`.

    One that crosses an edge keeps the share of its own work that lies inside.
    """

    def inside(record: Compile) -> int:
        start = record.started_ns - started_ns
        return span.overlap(start, start + record.wall_ns)

    nested_wall: Counter[int] = Counter()
    nested_inside: Counter[int] = Counter()
    for record in compiles:
        nested_wall[record.parent] += record.wall_ns
        nested_inside[record.parent] += inside(record)
    for record in compiles:
        start = record.started_ns - started_ns
        if span.start <= start and start + record.wall_ns <= span.end:
            yield record
        elif inside(record):
            own_wall = max(1, record.wall_ns - nested_wall[record.id])
            share = min(1.0, max(0, inside(record) - nested_inside[record.id]) / own_wall)
            yield record._replace(
                started_ns=started_ns + max(start, span.start),
                wall_ns=inside(record),
                typing_ns=round(share * record.typing_ns),
                lowering_ns=round(share * record.lowering_ns),
                llvm_ns=round(share * record.llvm_ns),
                other_ns=round(share * record.other_ns),
            )


def _nanoseconds(seconds: float) -> int:
    return round(min(seconds * 1e9, ALL_TIME.end))


def _means(wanted: str | int, thread: int, name: str) -> bool:
    return wanted in (thread, str(thread), name)


def _listed(choices: Sequence[str]) -> str:
    more = f" and {len(choices) - _MOST_LISTED:,} more" if len(choices) > _MOST_LISTED else ""
    return ", ".join(choices[:_MOST_LISTED]) + more


def _seconds(value: Any, name: str) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise UsageError(f"{name} must be a number of seconds from 0 up, not {value!r}")
    return float(value)


def _choices(value: Any, types: tuple[type, ...], name: str, what: str) -> tuple[Any, ...]:
    if value is None:
        return ()
    is_several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    choices: tuple[Any, ...] = tuple(value) if is_several else (value,)
    if not choices or any(isinstance(x, bool) or not isinstance(x, types) for x in choices):
        raise UsageError(f"{name} must be one or more {what}, or None, not {value!r}")
    return tuple(each if isinstance(each, str) else int(each) for each in choices)
