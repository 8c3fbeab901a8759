"""Resident and tracked memory over time, on the timeline that the samples are on."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from jitprof.model.profile import MemoryReading, Profile, Run
from jitprof.model.stacks import ProcessKey

_MOST_STEPS = 48


class Sizes(NamedTuple):
    process: ProcessKey
    runs: Sequence[Run]
    readings: Sequence[MemoryReading]
    """In order, and never empty. They count from the start of the earliest recording."""


@dataclass(frozen=True)
class Step:
    seconds: float
    """When it ends, from the start of the earliest recording."""
    resident_bytes: int
    tracked_bytes: int | None
    """Both are the highest in the step."""


def sizes_over_time(profile: Profile) -> list[Sizes]:
    """The readings of each process that has any, the largest process first."""
    found = [
        Sizes(runs[0].process, runs, _readings(*runs)) for runs in _runs_by_process(profile._runs)
    ]
    return sorted(found, key=lambda sizes: -_peak(sizes.runs))


def on_timeline(run: Run, seconds: float = 0.0) -> float:
    """A time in `run`, counted from the start of the earliest recording."""
    return seconds + run._began_ns * 1e-9


def size_steps(profile: Profile) -> list[Step]:
    """The sizes summed over processes, in up to 48 steps of equal length."""
    runs = [run for run in profile._runs if run.readings]
    if not runs:
        return []
    chosen_start = profile._selection.start if profile._selection else None
    start = max(chosen_start or 0, min(map(on_timeline, runs)))
    count = min(_MOST_STEPS, sum(len(run.readings) for run in runs))
    length = (_readings(*runs)[-1].seconds - start) / count

    def step_at(seconds: float) -> int:
        at = (seconds - start) / length if length > 0 else 0
        return max(0, min(count - 1, int(at - 1e-6)))

    resident, tracked = [0] * count, [0] * count
    for own in _runs_by_process(runs):
        held = [each for run in own for each in _by_step(_readings(run), step_at)]
        for totals, size in (resident, "resident_bytes"), (tracked, "tracked_bytes"):
            highest = [0] * count
            for step, reading in held:
                highest[step] = max(highest[step], getattr(reading, size) or 0)
            totals[:] = map(int.__add__, totals, highest)
    has_memory = any(run.has_memory for run in runs)
    return [
        Step(start + (at + 1) * length, resident[at], tracked[at] if has_memory else None)
        for at in range(count)
    ]


def resident_sizes(profile: Profile) -> tuple[int, int] | tuple[None, None]:
    """Each process's highest reading and its last, summed."""
    peak = end = 0
    for runs in _runs_by_process(profile._runs):
        peak += _peak(runs)
        end += max(runs, key=lambda run: run.started + run.duration).readings[-1].resident_bytes
    return (peak, end) if peak else (None, None)


def resident_growth(profile: Profile) -> int:
    """From the first reading to the highest, summed over the processes that tracked memory."""
    return sum(
        _peak(runs) - min(runs, key=on_timeline).readings[0].resident_bytes
        for runs in _runs_by_process([run for run in profile._runs if run.has_memory])
    )


def _runs_by_process(runs: Sequence[Run]) -> list[list[Run]]:
    """Those of `runs` that have readings, in one list for each process."""
    found: defaultdict[ProcessKey, list[Run]] = defaultdict(list)
    for run in runs:
        if run.readings:
            found[run.process].append(run)
    return list(found.values())


def _readings(*runs: Run) -> list[MemoryReading]:
    found = (x._replace(seconds=on_timeline(run, x.seconds)) for run in runs for x in run.readings)
    return sorted(found, key=attrgetter("seconds"))


def _peak(runs: Sequence[Run]) -> int:
    return max(each.resident_bytes for run in runs for each in run.readings)


def _by_step(
    readings: Sequence[MemoryReading], step_at: Callable[[float], int]
) -> Iterator[tuple[int, MemoryReading]]:
    """A step between two readings keeps the earlier one."""
    steps = [step_at(each.seconds) for each in readings]
    for reading, step, following in zip(readings, steps, [*steps[1:], 0], strict=True):
        yield from ((at, reading) for at in range(step, max(step + 1, following)))
