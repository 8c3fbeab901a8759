"""Memory for the page: each process's size over time, and who allocated what."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from jitprof.analysis.allocation_stacks import shown_allocations
from jitprof.analysis.memory_sites import (
    Caller,
    Measure,
    callers_text,
    charge_of,
    churned_blocks,
    margin_of,
)
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.analysis.sizes_over_time import Sizes, on_timeline
from jitprof.base.numbering import Numbers
from jitprof.errors import printable
from jitprof.model.profile import MemoryReading, Profile
from jitprof.model.stacks import Frame, ProcessKey
from jitprof.reports.html.lanes import Lanes
from jitprof.reports.html.numbering import FunctionsByName, Paths
from jitprof.reports.html.samples import PageStack

_MOST_TRACKS = 32
_MOST_BINS = 400  # of two or three pixels each
_MEASURES: dict[str, Measure] = {"peak": "peak_bytes", "end": "end_bytes", "churn": "churned_bytes"}


def size_tracks(profile: Profile, processes: Sequence[Sizes], lanes: Lanes) -> list[dict[str, Any]]:
    """A timeline track for each of the first `processes`, as sizes.js reads it."""
    held: Counter[ProcessKey] = Counter()
    for each in profile.allocations:
        held[ProcessKey(each._host, each.pid)] += each.peak_bytes
    return [
        {
            "name": "Memory" if len(processes) == 1 else lanes.name_of(sizes.process),
            "process": lanes.processes[sizes.process],
            **_track(sizes, held[sizes.process]),
        }
        for sizes in processes[:_MOST_TRACKS]
    ]


def _track(sizes: Sizes, held_at_peak: int) -> dict[str, Any]:
    readings = _thinned(sizes.readings)
    series = []
    largest = max(readings, key=lambda each: each.resident_bytes)
    if largest.resident_bytes:
        peak = {"seconds": largest.seconds, "bytes": largest.resident_bytes}
        resident = [each.resident_bytes for each in readings]
        series.append({"name": "resident", "bytes": resident, "peak": peak})
    if sampled := [run for run in sizes.runs if run.has_memory]:
        # The peak is exact, so it may lie between two readings and above both.
        run = max(sampled, key=lambda run: max(each.tracked_bytes or 0 for each in run.readings))
        peak = {"seconds": on_timeline(run, run.peak_seconds), "bytes": held_at_peak}
        tracked = [each.tracked_bytes for each in readings]
        series.append({"name": "tracked", "bytes": tracked, "peak": peak})
    return {"times": [round(each.seconds, 6) for each in readings], "series": series}


def _thinned(readings: Sequence[MemoryReading]) -> list[MemoryReading]:
    """The extremes of each bin, so that no spike is lost."""
    step = -(-len(readings) // _MOST_BINS)
    kept = {0, len(readings) - 1}
    for start in range(0, len(readings), step):
        indices = range(start, min(start + step, len(readings)))
        for extreme in (min, max):
            kept.add(extreme(indices, key=lambda at: readings[at].resident_bytes))
            kept.add(extreme(indices, key=lambda at: readings[at].tracked_bytes or 0))
    return [readings[at] for at in sorted(kept)]


class AllocationStacks:
    """Adds the stacks that allocated to `paths`. Each row of the profile's is one stack."""

    def __init__(self, profile: Profile, options: Options, paths: Paths, lanes: Lanes) -> None:
        self._profile, self._options = profile, options
        self.stacks = [
            PageStack(
                paths.node_of(each), process=lanes.processes[ProcessKey(each._host, each.pid)]
            )
            for each in shown_allocations(profile, options)
        ]

    def facts(self, functions: FunctionsByName) -> dict[str, Any] | None:
        """But for `sites` and `chains`, each list has a value for each of `stacks`."""
        if not any(run.has_memory for run in self._profile._runs):
            return None
        rows, by_process = self._profile.allocations, self._options.by_process
        charges = [charge_of(each, self._options.folded) for each in rows]
        sites, chains = Numbers[tuple[Frame, str, int | None]](), Numbers[tuple[Caller, ...]]()
        site_of = [
            sites[charge.site, charge.heap, each.pid if by_process else None]
            for each, charge in zip(rows, charges, strict=True)
        ]
        chain_of = [chains[each.callers] for each in charges]
        return {
            "bytes": {name: [getattr(x, by) for x in rows] for name, by in _MEASURES.items()},
            "margins": {
                name: [margin_of(x.margins, by) for x in rows] for name, by in _MEASURES.items()
            },
            "blocks": list(map(churned_blocks, rows)),
            "heap": [each.heap for each in rows],
            "site": site_of,
            "chain": chain_of,
            "sites": [_site(frame, pid, functions) for frame, _, pid in sites],
            "chains": [_chain(callers, functions) for callers in chains],
        }


def _site(frame: Frame, pid: int | None, functions: FunctionsByName) -> dict[str, Any]:
    return {
        "name": printable(frame.name),
        "kind": frame.kind,
        "index": functions.number_of(frame.name, frame.file, frame.line),
        "line": frame.line,
        "place": printable(place(frame.file, frame.line, frame.library)),
        "pid": pid,
    }


def _chain(callers: Sequence[Caller], functions: FunctionsByName) -> dict[str, Any]:
    """It leads to the line of its innermost caller."""
    if not callers:
        return {"callers": "", "index": None, "line": None, "place": ""}
    first = callers[0]
    return {
        "callers": printable(callers_text(callers, " ← ")),
        "index": functions.number_of(first.function, first.file, first.line),
        "line": first.line,
        "place": printable(place(first.file, first.line, None)),
    }
