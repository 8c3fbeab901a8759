"""The `Run` of a recording: how its selected part was made."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import attrgetter

from jitprof.model.profile import MemoryReading, Run
from jitprof.model.selection import compiles_in
from jitprof.recording import constants
from jitprof.recording.contents import Contents, Progress
from jitprof.recording.ending import is_finished
from jitprof.recording.memory import live_bytes_at, peak_ns_in
from jitprof.recording.samples import ALL_TIME, Span
from jitprof.symbols.aggregation import Aggregation

SAMPLER_THREAD = "sampler_thread"

_NS = 1e-9
_WITHIN_A_FLUSH_NS = 5_000_000
_CLOCKS = {
    constants.USED_PERF_EVENT: "perf_event",
    constants.USED_CPU_TIMER: "cpu_timer",
    constants.USED_SAMPLER_THREAD: SAMPLER_THREAD,
}


def run_of(path: str, contents: Contents, sums: Aggregation, span: Span, is_partial: bool) -> Run:
    """The run of `contents` within `span`. If it `is_partial`, `sums` lacks threads or states."""
    start, last = contents.start, contents.progress
    assert start is not None
    before, after = _progress_around(contents, span)
    duration_ns = span.overlap(0, last.elapsed_ns)
    cpu_ns: float = max(0, after.cpu_ns - before.cpu_ns)
    if is_partial:  # the process's clock cannot be shared out among threads or states
        cpu_ns = sums.running_ns(span)
    elif span != ALL_TIME:
        # The clock is only read at each flush. Sharing out just what the samples leave over keeps a
        # burst beside the range from showing as unsampled time in it.
        wider = Span(
            before.elapsed_ns or ALL_TIME.start,
            after.elapsed_ns if span.end <= after.elapsed_ns else ALL_TIME.end,
        )
        share = min(1.0, duration_ns / max(1, after.elapsed_ns - before.elapsed_ns))
        cpu_ns = max(0.0, sums.running_ns(span) + share * (cpu_ns - sums.running_ns(wider)))
    compiles = contents.compiles
    return Run(
        path=path,
        pid=start.pid,
        rate=start.rate,
        clock="+".join(name for flag, name in _CLOCKS.items() if last.flags & flag),
        started=(start.wall_ns + max(0, span.start)) * _NS,
        duration=duration_ns * _NS,
        cpu_seconds=cpu_ns * _NS,
        lost=max(0, after.lost - before.lost),
        finished=is_finished(contents),
        info={**contents.info, "architecture": start.architecture},
        warnings=(_damage(path, contents),) if contents.is_damaged else (),
        sources=contents.sources,
        compiles=tuple(
            compiles if span == ALL_TIME else compiles_in(compiles, span, start.wall_ns)
        ),
        mode="wall" if last.flags & constants.WALL_TIME else "cpu",
        throttled=max(0, after.throttled - before.throttled),
        damaged_parts=contents.damaged_parts,
        readings=tuple(_readings(contents, span)),
        has_memory=bool(contents.memory),
        peak_seconds=peak_ns_in(contents.memory, span) * _NS,
        rounds=contents.rounds if span == ALL_TIME else (),
        has_skid=bool(last.flags & constants.HAS_SKID),
        _began_ns=start.wall_ns,  # until the earliest is known
    )


def _readings(contents: Contents, span: Span) -> Iterator[MemoryReading]:
    memory = contents.memory
    for each in contents.history:
        if (each.resident_bytes or memory) and span.start <= each.elapsed_ns <= span.end:
            live = live_bytes_at(memory, each.elapsed_ns + _WITHIN_A_FLUSH_NS) if memory else None
            yield MemoryReading(each.elapsed_ns * _NS, each.resident_bytes, live)


def _progress_around(contents: Contents, span: Span) -> tuple[Progress, Progress]:
    history, elapsed = [Progress(), *contents.history], attrgetter("elapsed_ns")
    before = bisect_right(history, span.start, key=elapsed) - 1
    after = len(history) if span == ALL_TIME else bisect_left(history, span.end, key=elapsed)
    return history[max(0, before)], history[min(after, len(history) - 1)]


def _damage(path: str, contents: Contents) -> str:
    places = f"{contents.damaged_parts:,} place{'s' * (contents.damaged_parts > 1)}"
    return f"{path} is damaged in {places}; all but {contents.damaged_bytes:,} bytes were read"
