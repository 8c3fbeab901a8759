"""The virtual view: the time inside each zone or guest function, and the states it is spent in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.adapters import own_work_starts
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Function, Profile, Unit
from jitprof.model.stacks import FunctionKey, function_key
from jitprof.reports.layout import coloured, text
from jitprof.reports.passes import largest_first
from jitprof.reports.tables import USUAL_ROWS, Column, numeric_columns, omission, share_cells, table

_STATES_DRAWN = 2


@dataclass(frozen=True)
class VirtualFunction(Function):
    """Its self time is what lies outside the virtual functions within it."""

    states: dict[str, float]


@dataclass(frozen=True)
class Virtual:
    seconds: float
    functions: Sequence[VirtualFunction]
    omitted: int
    unit: Unit = "seconds"

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from virtual_table(self.functions, self.seconds, width, self.unit)
        yield from omission(self.omitted, "function")
        if not self.functions:
            yield text("None was sampled. jitprof.virtual_function(name) makes one.", "dim")


def virtual(profile: Profile, options: Options) -> Virtual:
    functions = virtual_functions(profile)
    shown = functions[: options.rows(USUAL_ROWS)]
    return Virtual(profile.seconds, shown, len(functions) - len(shown), profile.unit)


def virtual_functions(profile: Profile) -> Sequence[VirtualFunction]:
    """By total time. Pass a profile that is not folded: folding adds virtual frames of its own."""
    tree, virtual_tree = profile._tree, CallTree[FunctionKey]()
    if not tree.has(lambda frame: frame.kind == "virtual"):
        return []
    own_work = own_work_starts(tree)
    nodes = tree.rewrite(virtual_tree, lambda x: function_key(x) if x.kind == "virtual" else None)
    self_seconds: defaultdict[FunctionKey, float] = defaultdict(float)
    weights = defaultdict(list)
    for stack in profile.stacks:
        start = own_work[stack._node]
        if node := nodes[tree.parents[start] if start else stack._node]:
            self_seconds[virtual_tree.frames[node]] += stack.seconds
            weights[stack.state].append((node, stack.seconds))
    states = {key: Counter[str]() for key in virtual_tree.frames[1:]}
    for state, in_state in weights.items():
        for key, seconds in virtual_tree.totals(in_state, virtual_tree.frames.__getitem__).items():
            states[key].update({state: seconds})
    functions = [
        VirtualFunction(*key, self_seconds[key], split.total(), dict(split.most_common()))
        for key, split in states.items()
    ]
    return sorted(functions, key=lambda function: largest_first(function.total_seconds))


def virtual_table(
    functions: Sequence[VirtualFunction], seconds: float, width: int | None, unit: Unit = "seconds"
) -> Iterator[Text]:
    """Total times, as shares of `seconds`, and the main states of each function."""
    columns = [
        *numeric_columns(unit, "total"),
        Column("virtual function"),
        Column("main states"),
        Column("location", cut_from_left=True),
    ]
    rows = [
        [
            *share_cells(function.total_seconds, seconds, unit),
            coloured(function.name, function.kind),
            _main_states(function),
            text(place(function.file, function.first_line, function.library), "dim"),
        ]
        for function in functions
    ]
    return table(columns, rows, width)


def _main_states(function: VirtualFunction) -> Text:
    whole = function.total_seconds or 1.0
    main = list(function.states.items())[:_STATES_DRAWN]
    return Text(", ").join(coloured(f"{state} {part / whole:.0%}", state) for state, part in main)
