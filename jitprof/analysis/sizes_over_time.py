"""Each process's memory readings, on the timeline that its samples are on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitprof.analysis.memory_course import runs_by_process
from jitprof.model.profile import MemoryReading, ProcessKey, Profile, Run


class Sizes(NamedTuple):
    process: ProcessKey
    runs: Sequence[Run]
    readings: Sequence[MemoryReading]
    """In order, and never empty. They count from the start of the earliest recording."""


def sizes_over_time(profile: Profile) -> list[Sizes]:
    """The largest process first."""
    found = [
        Sizes(runs[0].process, runs, sorted(_readings(runs), key=lambda each: each.seconds))
        for runs in runs_by_process([run for run in profile._runs if run.readings])
    ]
    return sorted(found, key=lambda sizes: -max(each.resident_bytes for each in sizes.readings))


def on_timeline(run: Run, seconds: float) -> float:
    return seconds + run._began_ns * 1e-9


def _readings(runs: Sequence[Run]) -> Iterator[MemoryReading]:
    for run in runs:
        yield from (each._replace(seconds=on_timeline(run, each.seconds)) for each in run.readings)
