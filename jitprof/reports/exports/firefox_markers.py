"""What a Firefox profile's timeline has beside samples: compiles, and resident size."""

from collections import defaultdict
from collections.abc import Sequence

from jitprof.errors import printable
from jitprof.model.profile import MemoryReading, Profile
from jitprof.recording.compiles import Compile, Trait
from jitprof.reports.exports.firefox_tables import CATEGORIES, Tables, table
from jitprof.reports.timelines import ThreadKey

_INTERVAL = 1
_TEXTS = ("name", "signature", "file")
SCHEMA = {
    "name": "Compile",
    "display": ["marker-chart", "marker-table", "timeline-overview"],
    "chartLabel": "{marker.data.name}",
    "tableLabel": "{marker.data.name} {marker.data.signature}",
    "fields": [{"key": key, "label": key.capitalize(), "format": "string"} for key in _TEXTS],
}


def compiles_by_thread(profile: Profile) -> dict[ThreadKey, list[Compile]]:
    compiles: defaultdict[ThreadKey, list[Compile]] = defaultdict(list)
    for run in profile._runs:
        for each in run.compiles:
            compiles[run.process, each.thread_id].append(each)
    return compiles


def markers(compiles: list[Compile], origin_ns: int, tables: Tables) -> dict[str, object]:
    """A thread's marker table. `origin_ns` is when the timeline begins, since the epoch."""
    rows = [
        (
            tables.strings[_title(each)],
            (each.started_ns - origin_ns) / 1e6,
            (each.started_ns + each.wall_ns - origin_ns) / 1e6,
            {"type": SCHEMA["name"], **{key: printable(getattr(each, key)) for key in _TEXTS}},
        )
        for each in sorted(compiles, key=lambda each: each.started_ns)
    ]
    names = "name", "startTime", "endTime", "data"
    return table(names, rows, phase=_INTERVAL, category=CATEGORIES["Compiler"])


def _title(record: Compile) -> str:
    if record.traits & Trait.OWN_RECOMPILE:
        return "Recompile for lines"
    return "Load from cache" if record.traits & Trait.CACHE_HIT else "Compile"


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
