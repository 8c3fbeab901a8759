"""The virtual view: the time inside each zone or guest function, and the states it is spent in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.adapters import own_work_starts
from jitprof.analysis.folding import PLACEHOLDERS
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import FunctionKey, function_key
from jitprof.reports.layout import coloured, text
from jitprof.reports.passes import largest_first
from jitprof.reports.shares import TimedFunction, Times, Weights, WithShares, base_of
from jitprof.reports.tables import USUAL_ROWS, Column, numeric_columns, omission, table

_STATES_DRAWN = 2


@dataclass(frozen=True)
class VirtualFunction(TimedFunction):
    """Its self time is what lies outside the virtual functions within it."""

    states: dict[str, float]
    run_states: dict[str, float]


@dataclass(frozen=True)
class Virtual(WithShares):
    functions: Sequence[VirtualFunction]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self.heading()
        yield from virtual_table(self, self.functions, width)
        yield from omission(self.omitted, "function")
        if not self.functions:
            yield text("None was sampled. jitprof.virtual_function(name) makes one.", "dim")


def virtual(profile: Profile, options: Options) -> Virtual:
    functions = virtual_functions(profile)
    shown = functions[: options.rows(USUAL_ROWS)]
    return Virtual(shown, len(functions) - len(shown), **base_of(profile))


def virtual_functions(profile: Profile) -> Sequence[VirtualFunction]:
    """Those of an unfolded profile, by their total running time."""
    tree, virtual_tree = profile._tree, CallTree[FunctionKey]()
    if not tree.has(lambda frame: frame.kind == "virtual" and frame not in PLACEHOLDERS):
        return []
    own_work = own_work_starts(tree)
    nodes = tree.rewrite(virtual_tree, lambda x: function_key(x) if x.kind == "virtual" else None)
    rows = defaultdict(list)
    for stack in profile.stacks:
        start = own_work[stack._node]
        if node := nodes[tree.parents[start] if start else stack._node]:
            rows[stack.state].append((stack, node, stack.seconds))
    by_state: defaultdict[FunctionKey, dict[str, Times]] = defaultdict(dict)
    for state, in_state in rows.items():
        times = Weights.of(in_state).times(virtual_tree, lambda key: key)
        for key, its in times.items():
            by_state[key][state] = its
    functions = [_function(key, states) for key, states in by_state.items()]
    return sorted(functions, key=lambda x: largest_first(x.run_total_seconds, x.total_seconds))


def _function(key: FunctionKey, by_state: dict[str, Times]) -> VirtualFunction:
    states = Counter({state: times.total_seconds for state, times in by_state.items()})
    running = +Counter({state: times.run_total_seconds for state, times in by_state.items()})
    times = Times(*map(sum, zip(*by_state.values(), strict=True)))
    return VirtualFunction(*key, *times, dict(states.most_common()), dict(running.most_common()))


def virtual_table(
    view: WithShares, functions: Sequence[VirtualFunction], width: int | None
) -> Iterator[Text]:
    """The total running time and the main states of each function."""
    columns = [
        *numeric_columns(view.unit, "total"),
        Column("virtual function"),
        Column("main states"),
        Column("location", cut_from_left=True),
    ]
    rows = [
        [
            *view.cells(function.run_total_seconds),
            coloured(function.name, function.kind),
            _main_states(view, function),
            text(place(function.file, function.first_line, function.library), "dim"),
        ]
        for function in functions
    ]
    return table(columns, rows, width)


def _main_states(view: WithShares, function: VirtualFunction) -> Text:
    main = list(function.run_states.items())[:_STATES_DRAWN]
    return Text(", ").join(coloured(f"{state} {view.share(part)}", state) for state, part in main)
