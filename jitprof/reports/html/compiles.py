"""The compile view's rows for the page, in pieces that a selection can take or leave."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from jitprof.analysis.compiles import CompiledFunction
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.recording.compiles import Compile
from jitprof.reports.html.findings import Claims
from jitprof.reports.html.lanes import Lanes
from jitprof.reports.html.numbering import FunctionsByName, Paths
from jitprof.reports.timelines import timeline_origin
from jitprof.reports.views.compile import by_row, compiled


def compile_rows(
    profile: Profile,
    options: Options,
    paths: Paths,
    functions: FunctionsByName,
    lanes: Lanes,
    claims: Claims,
) -> list[dict[str, Any]]:
    """A piece is one compile. Its `spans` leave out the compiles that are nested in it."""
    origin = timeline_origin(profile)
    pieces = defaultdict[tuple[CompiledFunction, str], list[dict[str, Any]]](list)
    for run in profile._runs:
        nested = defaultdict(list)
        for record in sorted(run.compiles, key=lambda each: each.started_ns):
            nested[record.parent].append(record)
        for key, members in by_row([run], options).items():
            pieces[key] += (
                {
                    "process": lanes.processes[run.process],
                    "thread": lanes.lane_of((run.process, record.thread_id)),
                    "spans": list(_own_spans(record, nested[record.id], origin)),
                    "times": [
                        record.typing_ns,
                        record.lowering_ns,
                        record.llvm_ns,
                        record.other_ns,
                    ],
                    "findings": claims.of_compile(record),
                }
                for record, _ in members
            )
            row = compiled(*key, members)
            pieces[key][-len(members)]["cache"] = row.cache_hits, row.cache_misses
    return [
        {
            "name": printable(name),
            "kind": "jit",
            "index": functions.number_of(name, file, line),
            "place": printable(place(file, line, None)),
            "signature": paths.signatures[signature or None],
            "pieces": own,
        }
        for ((name, file, line), signature), own in pieces.items()
    ]


def _own_spans(
    record: Compile, nested: Sequence[Compile], origin: float
) -> Iterator[tuple[float, float]]:
    edges = [record.started_ns]
    for each in nested:
        edges += each.started_ns, each.started_ns + each.wall_ns
    seconds = [round(x * 1e-9 - origin, 6) for x in (*edges, record.started_ns + record.wall_ns)]
    return zip(seconds[::2], seconds[1::2], strict=True)
