"""Resident and tracked size over time, summed over processes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from jitprof.model.profile import MemoryReading, ProcessKey, Profile, Run

_MOST_STEPS = 48


@dataclass(frozen=True)
class Step:
    seconds: float
    """When it ends, from the start of the earliest recording."""
    resident_bytes: int
    tracked_bytes: int | None
    """Both are the highest in the step."""


def course(profile: Profile) -> list[Step]:
    runs = [run for run in profile._runs if run.readings]
    if not runs:
        return []
    chosen_start = profile._selection.start if profile._selection else None
    start = max(chosen_start or 0, min(map(_began, runs)))
    end = max(_began(run) + max(x.seconds for x in run.readings) for run in runs)
    count = min(_MOST_STEPS, sum(len(run.readings) for run in runs))
    length = (end - start) / count

    def step_at(run: Run, seconds: float) -> int:
        at = (_began(run) + seconds - start) / length if length > 0 else 0
        return max(0, min(count - 1, int(at - 1e-6)))

    resident, tracked = [0] * count, [0] * count
    for own in runs_by_process(runs):
        for totals, size in (resident, _resident), (tracked, _tracked):
            highest = [0] * count
            for run in own:
                for step, amount in _levels(run, size, step_at):
                    highest[step] = max(highest[step], amount)
            totals[:] = map(int.__add__, totals, highest)
    has_memory = any(run.has_memory for run in runs)
    return [
        Step(start + (at + 1) * length, resident[at], tracked[at] if has_memory else None)
        for at in range(count)
    ]


def resident_sizes(profile: Profile) -> tuple[int, int] | tuple[None, None]:
    """Each process's highest reading and its last, summed."""
    peak = end = 0
    for runs in runs_by_process([run for run in profile._runs if run.readings]):
        peak += max(each.resident_bytes for run in runs for each in run.readings)
        end += max(runs, key=lambda run: run.started + run.duration).readings[-1].resident_bytes
    return (peak, end) if peak else (None, None)


def resident_growth(profile: Profile) -> int:
    """From the first reading to the highest, summed over the processes that tracked memory."""
    return sum(
        max(_resident(each) for run in runs for each in run.readings)
        - _resident(min(runs, key=_began).readings[0])
        for runs in runs_by_process([x for x in profile._runs if x.has_memory and x.readings])
    )


def runs_by_process(runs: Sequence[Run]) -> list[list[Run]]:
    found: defaultdict[ProcessKey, list[Run]] = defaultdict(list)
    for run in runs:
        found[run.process].append(run)
    return list(found.values())


def _levels(
    run: Run, size: Callable[[MemoryReading], int], step_at: Callable[[Run, float], int]
) -> Iterator[tuple[int, int]]:
    """A step between two readings keeps the earlier one."""
    readings = sorted(run.readings, key=attrgetter("seconds"))
    steps = [step_at(run, each.seconds) for each in readings]
    for reading, step, following in zip(readings, steps, [*steps[1:], 0], strict=True):
        yield from ((at, size(reading)) for at in range(step, max(step + 1, following)))


def _began(run: Run) -> float:
    return run._began_ns / 1e9


def _resident(reading: MemoryReading) -> int:
    return reading.resident_bytes


def _tracked(reading: MemoryReading) -> int:
    return reading.tracked_bytes or 0
