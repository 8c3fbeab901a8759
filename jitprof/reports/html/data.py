"""The page's data: facts, which become JSON, and long columns of numbers."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from jitprof.analysis.notes import notes_on
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.analysis.sizes_over_time import sizes_over_time
from jitprof.base.wording import counted
from jitprof.errors import printable
from jitprof.model.call_tree import ROOT
from jitprof.model.profile import Profile
from jitprof.model.stacks import Stack
from jitprof.reports.html.listings import MachineListings, functions_and_files
from jitprof.reports.html.memory import AllocationStacks, size_tracks
from jitprof.reports.html.numbering import FunctionsByName, Paths
from jitprof.reports.html.samples import Samples
from jitprof.reports.layout import percent, with_unit
from jitprof.reports.passes import Numbers, depth_first
from jitprof.reports.timelines import timeline_origin
from jitprof.reports.views.compile import Compiled, cache_use, compiles
from jitprof.reports.views.findings import findings
from jitprof.reports.views.summary import total_text


class PageData(NamedTuple):
    title: str
    facts: dict[str, Any]
    columns: dict[str, "array[int]"]


def profile_data(profile: Profile, options: Options) -> PageData:
    """`profile` is not folded yet."""
    paths = Paths()
    sizes = sizes_over_time(profile)
    reading_times = [each.readings[at].seconds for each in sizes for at in (0, -1)]
    samples = Samples(profile, options, paths, reading_times)
    allocations = AllocationStacks(profile, options, paths)
    functions = FunctionsByName(paths.functions)
    machine = MachineListings(profile, functions)
    rows = [machine.row_of(place) for _, place in samples.spots]
    facts = functions_and_files(profile, paths) | {
        "totals": _totals(profile),
        "unit": profile.unit,
        "notes": [printable(note) for note in notes_on(profile)],
        "findings": _findings(profile, functions),
        "compiles": _compiles(profile, options, functions),
        "codes": machine.codes,
        **samples.facts(),
        "oldSeconds": None,
        "sizes": size_tracks(profile, sizes),
        "memory": allocations.facts(functions),
    }
    stacks = [*samples.stacks, *((node, 0, 0) for node in allocations.nodes)]
    columns = _columns(paths, stacks, [stack for stack, _ in samples.spots], rows)
    return PageData(_title(profile), facts, columns | samples.cells())


def comparison_data(old: Profile, new: Profile, title: str, notes: Sequence[str]) -> PageData:
    """Nothing is folded: the frames of the two sides already match, and times are per run."""
    paths, stacks, unit = Paths(), Numbers[tuple[int, int, int]](), new.unit

    def seconds_in(side: Sequence[Stack]) -> dict[int, float]:
        seconds: defaultdict[int, float] = defaultdict(float)
        for stack in side:
            seconds[stacks[paths.node_of(stack), 0, 0]] += stack.seconds
        return seconds

    before, after = seconds_in(old.stacks), seconds_in(new.stacks)
    facts = functions_and_files(new, paths) | {
        "totals": f"{with_unit(old.seconds, unit)} before, {with_unit(new.seconds, unit)} after",
        "unit": unit,
        "notes": [printable(note) for note in notes],
        **{name: [] for name in ("findings", "compiles", "codes", "sizes")},
        "memory": None,
        **dict.fromkeys(("start", "duration", "binCount"), 0),
        "threads": [{"name": "all", "count": 1}],
        "states": ["all"],
        "spotSeconds": [after.get(stack, 0.0) for stack in stacks.values()],
        "oldSeconds": [before.get(stack, 0.0) for stack in stacks.values()],
    }
    columns = _columns(paths, list(stacks), list(stacks.values()), [(0, 0)] * len(stacks))
    no_cells = {name: array("I") for name in ("binSize", "cellSpot", "cellTime")}
    return PageData(printable(title), facts, columns | no_cells)


def _columns(
    paths: Paths,
    stacks: Sequence[tuple[int, int, int]],
    spot_stacks: Sequence[int],
    spot_rows: Sequence[tuple[int, int]],
) -> dict[str, "array[int]"]:
    """Nodes are numbered depth first from the root, 0. Each says how far back its parent is."""
    tree = paths.tree
    order = [ROOT, *depth_first(tree, (node for node, _, _ in stacks), order=int)]
    position = {node: at for at, node in enumerate(order)}
    nodes = [(position[x] - position[tree.parents[x]], tree.frames[x] or 0) for x in order]
    columns = {"spotStack": array("I", spot_stacks)}
    tables: dict[tuple[str, ...], Sequence[Sequence[int]]] = {
        ("nodeBack", "nodeFrame"): nodes,
        ("frameFunction", "frameLine", "frameInlined"): list(paths.frames),
        ("stackNode", "stackThread", "stackState"): [(position[x[0]], *x[1:]) for x in stacks],
        ("spotCode", "spotRow"): spot_rows,
    }
    for names, rows in tables.items():
        for at, name in enumerate(names):
            columns[name] = array("I", [row[at] % 2**32 for row in rows])
    return columns


def _title(profile: Profile) -> str:
    if not profile._runs:
        return "Profile"
    first = min(profile._runs, key=lambda run: run.started)
    others = f" and {len(profile._runs) - 1} more" if len(profile._runs) > 1 else ""
    return printable(first.info.get("command") or first.path) + others


def _totals(profile: Profile) -> str:
    parts = [total_text(profile.seconds, profile.unit, profile._runs)]
    if profile.unit == "count":
        return parts[0]
    parts.append(counted(profile.samples, "sample"))
    if profile.duration:
        parts[0] += f" in {profile.duration:.2f} s"
    if incomplete := sum(stack.samples for stack in profile.stacks if not stack.complete):
        parts.append(f"{percent(incomplete, profile.samples)} incomplete")
    return " · ".join(parts + [f"{profile.lost:,} lost"] * bool(profile.lost))


def _findings(profile: Profile, functions: FunctionsByName) -> list[dict[str, Any]]:
    return [
        {key: printable(x) if isinstance(x, str) else x for key, x in asdict(each).items()}
        | {
            "place": printable(place(each.file, each.line, None) or each.name),
            "index": functions.number_of(each.name, each.file, each.line),
        }
        for each in findings(profile, Options()).findings
    ]


def _compiles(
    profile: Profile, options: Options, functions: FunctionsByName
) -> list[dict[str, Any]]:
    earliest, spans = timeline_origin(profile), defaultdict(list)
    for run in profile._runs:
        for record in run.compiles:
            start = record.started_ns * 1e-9 - earliest
            spans[record.name, record.signature].append((start, start + record.wall_ns * 1e-9))

    def row(compiled: Compiled) -> dict[str, Any]:
        return {
            "name": printable(compiled.name),
            "kind": "jit",
            "index": functions.number_of(compiled.name, compiled.file, compiled.first_line),
            "place": printable(place(compiled.file, compiled.first_line, None)),
            "signature": printable(compiled.signature),
            "seconds": compiled.seconds,
            "typing": compiled.typing_seconds,
            "lowering": compiled.lowering_seconds,
            "llvm": compiled.llvm_seconds,
            "cache": cache_use(compiled.cache_hits, compiled.cache_misses),
            "spans": spans[compiled.name, compiled.signature],
        }

    return list(map(row, compiles(profile, replace(options, abridged=False)).functions))
