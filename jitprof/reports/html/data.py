"""The page's data: facts, which become JSON, and long columns of numbers."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jitprof.analysis.notes import notes_on
from jitprof.analysis.options import Options
from jitprof.analysis.sizes_over_time import sizes_over_time
from jitprof.base.numbering import Numbers
from jitprof.base.wording import counted
from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.model.stacks import Stack
from jitprof.reports.html.compiles import compile_rows
from jitprof.reports.html.findings import Claims, Fix, fix_facts
from jitprof.reports.html.lanes import Lanes
from jitprof.reports.html.listings import functions_and_files
from jitprof.reports.html.machine_code import MachineListings
from jitprof.reports.html.memory import AllocationStacks, size_tracks
from jitprof.reports.html.numbering import FunctionsByName, PageFrame, Paths, backs
from jitprof.reports.html.samples import PageStack, Samples, Spot
from jitprof.reports.layout import with_unit
from jitprof.reports.views.summary import clock_name


class PageData(NamedTuple):
    title: str
    facts: dict[str, Any]
    columns: dict[str, "array[int]"]


def profile_data(profile: Profile, options: Options, fixes: Sequence[Fix] = ()) -> PageData:
    """`profile` is not folded yet."""
    paths, lanes, claims = Paths(), Lanes(profile), Claims(profile)
    sizes = sizes_over_time(profile)
    reading_times = [each.readings[at].seconds for each in sizes for at in (0, -1)]
    samples = Samples(profile, options, paths, lanes, claims.of_samples, reading_times)
    allocations = AllocationStacks(profile, options, paths, lanes)
    functions = FunctionsByName(paths.functions)
    machine = MachineListings(profile, paths, functions)
    facts: dict[str, Any] = {
        "unit": profile.unit,
        "clock": clock_name(profile._runs),
        "hasWaits": profile._has_waits,
        "remarks": _remarks(profile),
        "notes": [printable(note) for note in notes_on(profile)],
        "compiles": compile_rows(profile, options, paths, functions, lanes, claims),
        "codes": machine.codes,
        "fixes": [fix_facts(each, functions) for each in fixes],
        "oldSeconds": None,
        "sizes": size_tracks(profile, sizes, lanes),
        "memory": allocations.facts(functions),
        **samples.facts(),
        **lanes.facts(),
        **claims.facts(paths, functions),
        **_path_facts(profile, paths),
    }
    spots = list(samples.spots)
    parts = machine.columns([spot.position for spot in spots])
    columns = _columns(paths, [*samples.stacks, *allocations.stacks], spots, parts)
    return PageData(_title(profile), facts, columns | samples.cells())


def comparison_data(old: Profile, new: Profile, title: str, notes: Sequence[str]) -> PageData:
    """Nothing is folded: the frames of the two sides already match, and times are per run."""
    paths, stacks, unit = Paths(), Numbers[PageStack](), new.unit

    def seconds_in(side: Sequence[Stack]) -> dict[int, float]:
        seconds: defaultdict[int, float] = defaultdict(float)
        for stack in side:
            seconds[stacks[PageStack(paths.node_of(stack))]] += stack.seconds
        return seconds

    before, after = seconds_in(old.stacks), seconds_in(new.stacks)
    facts: dict[str, Any] = _path_facts(new, paths) | {
        "unit": unit,
        "remarks": f"{with_unit(old.seconds, unit)} before, {with_unit(new.seconds, unit)} after",
        "notes": [printable(note) for note in notes],
        **{
            x: []
            for x in ("findings", "fixes", "compiles", "codes", "sizes", "threads", "processes")
        },
        "claims": [[]],
        "memory": None,
        **dict.fromkeys(("start", "duration", "binCount"), 0),
        "states": ["all"],
        "spotSeconds": [after.get(stack, 0.0) for stack in stacks.values()],
        "oldSeconds": [before.get(stack, 0.0) for stack in stacks.values()],
    }
    empty = dict.fromkeys(
        ("binSize", "cellSpot", "cellTime", "partBack", "partKey", "spotPart"), ()
    )
    columns = _columns(paths, list(stacks), list(map(Spot, stacks.values())), empty)
    return PageData(printable(title), facts, columns)


def _path_facts(profile: Profile, paths: Paths) -> dict[str, Any]:
    signatures = [printable(each or "") for each in paths.signatures]
    return functions_and_files(profile, paths) | {"signatures": signatures}


def _columns(
    paths: Paths,
    stacks: Sequence[PageStack],
    spots: Sequence[Spot],
    others: Mapping[str, Sequence[int]],
) -> dict[str, "array[int]"]:
    """A field of a row becomes a column with a name such as "stackThread"."""
    order = paths.tree.depth_first(each.node for each in stacks)
    frames = paths.tree.distinct_frames
    short = {
        **others,
        # The root's frame has the number 0, and is never shown.
        **_fields("frame", PageFrame._fields, [*frames[:1], *frames]),
        **_fields("stack", PageStack._fields, stacks),
        "spotStack": [each.stack for each in spots],
        "spotClaim": [each.claim for each in spots],
    }
    columns = {name: array("I", [x % 2**32 for x in cells]) for name, cells in short.items()}
    return columns | {
        "stackNode": order.leaves,
        "nodeBack": backs(order),
        "nodeFrame": order.numbers,
    }


def _fields(
    prefix: str, names: Sequence[str], rows: Sequence[Sequence[int]]
) -> dict[str, Sequence[int]]:
    titles = (prefix + name.title().replace("_", "") for name in names)
    return {title: [row[at] for row in rows] for at, title in enumerate(titles)}


def _title(profile: Profile) -> str:
    if not profile._runs:
        return "Profile"
    first = min(profile._runs, key=lambda run: run.started)
    others = f" and {len(profile._runs) - 1} more" if len(profile._runs) > 1 else ""
    return printable(first.info.get("command") or first.path) + others


def _remarks(profile: Profile) -> str:
    """On the quality of the whole recording."""
    if profile.unit == "count":
        return ""
    incomplete = sum(stack.samples for stack in profile.stacks if not stack.complete)
    faults = {"incomplete": incomplete, "lost": profile.lost}
    return ", ".join(
        [counted(profile.samples, "sample"), *(f"{n:,} {x}" for x, n in faults.items() if n)]
    )
