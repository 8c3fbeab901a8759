"""Resident size as a counter of a Firefox profile."""

from collections.abc import Sequence

from jitprof.model.profile import MemoryReading


def resident_size(readings: Sequence[MemoryReading], pid: str, thread: int) -> dict[str, object]:
    """The viewer sums the changes and ignores the first, so an extra sample goes in front."""
    sizes = [0, *(each.resident_bytes for each in readings)]
    times = [round(each.seconds * 1e3, 3) for each in (readings[0], *readings)]
    changes = list(map(int.__sub__, sizes, [0, *sizes]))
    return {
        "name": "Resident size",
        "category": "Memory",
        "description": "The memory of the process that is in RAM",
        "pid": pid,
        "mainThreadIndex": thread,
        "samples": {"time": times, "count": changes, "length": len(times)},
    }
