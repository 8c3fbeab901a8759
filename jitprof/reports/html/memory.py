"""Memory for the page: each process's size over time, and who allocated what."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from jitprof.analysis.allocation_stacks import shown_allocations
from jitprof.analysis.memory_sites import Charges, Measure, Site, margin_of
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.analysis.process_names import program_name, worker_name
from jitprof.analysis.sizes_over_time import Sizes, on_timeline
from jitprof.errors import printable
from jitprof.model.profile import MemoryReading, Profile
from jitprof.model.stacks import ProcessKey
from jitprof.reports.html.numbering import FunctionsByName, Paths

_MOST_TRACKS = 32
_MOST_BINS = 400  # of two or three pixels each
_TABLES: dict[str, Measure] = {"peak": "peak_bytes", "end": "end_bytes", "churn": "churned_bytes"}


def size_tracks(profile: Profile, processes: Sequence[Sizes]) -> list[dict[str, Any]]:
    """A timeline track for each of the first `processes`, as sizes.js reads it."""
    held: Counter[ProcessKey] = Counter()
    for each in profile.allocations:
        held[ProcessKey(each._host, each.pid)] += each.peak_bytes
    has_hosts = len({sizes.process.host for sizes in processes}) > 1
    return [
        {"name": "Memory" if len(processes) == 1 else _name(sizes, has_hosts)}
        | _track(sizes, held[sizes.process])
        for sizes in processes[:_MOST_TRACKS]
    ]


def _name(sizes: Sizes, has_hosts: bool) -> str:
    host, pid = sizes.process
    info = sizes.runs[0].info
    if worker := worker_name(info.get("worker")):
        return printable(worker)
    program = program_name(info.get("command"))
    return printable(f"{f'{host}:' * has_hosts}{pid} {program}".strip())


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
    """Adds the stacks that allocated to `paths`, and sums their bytes by node."""

    def __init__(self, profile: Profile, options: Options, paths: Paths) -> None:
        self._profile, self._options = profile, options
        self._bytes: dict[str, defaultdict[int, int]] = {
            measure: defaultdict(int) for measure in ("peak", "end", "allocated")
        }
        for each in shown_allocations(profile, options):
            node = paths.node_of(each)
            self._bytes["peak"][node] += each.peak_bytes
            self._bytes["end"][node] += each.end_bytes
            self._bytes["allocated"][node] += each.bytes
        self.nodes = list(self._bytes["peak"])

    def facts(self, functions: FunctionsByName) -> dict[str, Any] | None:
        """Each measure has a number for each of `nodes`."""
        if not any(run.has_memory for run in self._profile._runs):
            return None
        charges = Charges(self._profile, self._options)
        sites = {
            table: [_row(site, by, functions) for site in charges.ranked(by) if getattr(site, by)]
            for table, by in _TABLES.items()
        }
        by_node = {measure: list(sums.values()) for measure, sums in self._bytes.items()}
        return {"bytes": by_node, "sites": sites}


def _row(site: Site, by: Measure, functions: FunctionsByName) -> dict[str, Any]:
    return {
        "name": printable(site.function),
        "kind": site.kind,
        "index": functions.number_of(site.function, site.file, site.line),
        "line": site.line,
        "place": printable(place(site.file, site.line, site.library)),
        "heap": site.heap,
        "process": site.pid,
        "callers": printable(" ← ".join(caller.function for caller in site.callers)),
        "bytes": getattr(site, by),
        "margin": margin_of(site.margins, by),
        "blocks": site.churned_blocks,
    }
