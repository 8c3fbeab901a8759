"""Compiles as the markers of a Firefox profile."""

from collections import Counter, defaultdict

from jitprof.errors import printable
from jitprof.model.profile import ProcessKey, Profile
from jitprof.recording.compiles import Compile, Trait
from jitprof.reports.exports.firefox_tables import CATEGORIES, Tables, table

_INTERVAL = 1
_TEXTS = ("name", "signature", "file")
SCHEMA = {
    "name": "Compile",
    "display": ["marker-chart", "marker-table", "timeline-overview"],
    "chartLabel": "{marker.data.name}",
    "tableLabel": "{marker.data.name} {marker.data.signature}",
    "fields": [{"key": key, "label": key.capitalize(), "format": "string"} for key in _TEXTS],
}


def origin_ns(profile: Profile) -> int | None:
    """When the timeline's 0 was, since the epoch; None if there is no telling."""
    starts: defaultdict[ProcessKey, dict[int, int]] = defaultdict(dict)
    for each in profile._thread_samples:
        selected_from = each.started_ns + max(0, each.span.start)
        starts[each.stacks[0]._process][each.started_ns] = selected_from
    recordings = Counter(run.process for run in profile._runs)
    for process, seen in starts.items():
        if len(seen) == recordings[process]:  # else the earliest may be one that has no samples
            started = min(run.started for run in profile._runs if run.process == process)
            return round(started * 1e9) - min(seen.values())
    return None


def compiles_by_thread(profile: Profile) -> dict[tuple[ProcessKey, int], list[Compile]]:
    compiles: defaultdict[tuple[ProcessKey, int], list[Compile]] = defaultdict(list)
    for run in profile._runs:
        for each in run.compiles:
            compiles[run.process, each.thread_id].append(each)
    return compiles


def markers(compiles: list[Compile], origin_ns: int, tables: Tables) -> dict[str, object]:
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
