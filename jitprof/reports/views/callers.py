"""The callers view: the lines from which a function's time comes."""

import difflib
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import astuple, dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.base.variants import names_meant
from jitprof.errors import UsageError
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, FunctionKey, Kind, function_key
from jitprof.reports.layout import coloured, text
from jitprof.reports.passes import as_calls
from jitprof.reports.shares import (
    TimedFunction,
    TimeRow,
    Times,
    Weights,
    WithShares,
    base_of,
    weights_of,
)
from jitprof.reports.tables import omission
from jitprof.reports.views.flat import NAME_COLUMNS, name_cells, ranked

_USUAL_FUNCTIONS = 10
_SMALLEST_USUAL_SHARE = 0.01  # Of the callee's time.

_Site = tuple[FunctionKey, int | None]
_CallSites = defaultdict[FunctionKey, dict[_Site, Times]]
"""For each function, its times by the function and the line that called it."""


@dataclass(frozen=True)
class Caller:
    name: str
    kind: Kind
    file: str | None
    first_line: int | None
    library: str | None
    line: int | None
    seconds: float
    """The callee's total time when called from this line."""
    run_seconds: float


@dataclass(frozen=True)
class Callee(TimedFunction):
    callers: Sequence[Caller]


@dataclass(frozen=True)
class Callers(WithShares):
    functions: Sequence[Callee]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        rows = []
        for each in self.functions:
            apart = each.total_seconds - each.run_total_seconds
            rows.append(
                TimeRow(self.cells(each.run_total_seconds, "bold"), apart, name_cells(each))
            )
            rows += map(self._caller_row, each.callers)
        yield from self.heading()
        yield from self.table(["total"], NAME_COLUMNS, rows, width)
        yield from omission(self.omitted, "function")

    def _caller_row(self, caller: Caller) -> TimeRow:
        names = [
            text("  from ", "dim") + coloured(caller.name, caller.kind),
            text(caller.kind, "dim"),
            text(place(caller.file, caller.line, caller.library), "dim"),
        ]
        apart = caller.seconds - caller.run_seconds
        return TimeRow(self.cells(caller.run_seconds, "dim"), apart, names)


def callers(profile: Profile, options: Options) -> Callers:
    weights = weights_of(profile, options)
    functions = ranked(profile, weights)
    if options.function is not None:
        hint = "--all shows folded ones" if options.folded else "--view flat lists them"
        names = names_matching(options.function, [each.name for each in functions], hint)
        functions = [each for each in functions if each.name in names]
    shown = functions[: options.rows(_USUAL_FUNCTIONS)]
    sites = _call_sites(profile, weights, set(map(_key_of, shown)))
    least_share = _SMALLEST_USUAL_SHARE if options.abridged and options.function is None else 0
    callees = [_with_callers(function, sites, least_share) for function in shown]
    return Callers(callees, len(functions) - len(shown), **base_of(profile))


def names_matching(wanted: str, names: Sequence[str], hint: str) -> set[str]:
    """As `names_meant`. Raises `UsageError` if there are none, with `hint` unless one is close."""
    if found := names_meant(wanted, names):
        return found
    if close := difflib.get_close_matches(wanted, names, n=1):
        hint = f"did you mean {close[0]}?"
    raise UsageError(f"no sampled function is called {wanted}; {hint}")


def _call_sites(profile: Profile, weights: Weights, callees: Container[FunctionKey]) -> _CallSites:
    calls = CallTree[tuple[FunctionKey, _Site] | None]()

    def call(caller: _Site | None, frame: Frame) -> tuple[FunctionKey, _Site] | None:
        return (callee, caller) if caller and (callee := function_key(frame)) in callees else None

    nodes = as_calls(profile._tree, calls, lambda frame: (function_key(frame), frame.line), call)
    sites: _CallSites = defaultdict(dict)
    for (callee, site), times in weights.moved(nodes).times(calls, lambda key: key).items():
        sites[callee][site] = times
    return sites


def _key_of(function: TimedFunction) -> FunctionKey:
    return FunctionKey(*astuple(function)[: len(FunctionKey._fields)])


def _with_callers(function: TimedFunction, sites: _CallSites, least_share: float) -> Callee:
    found = [
        Caller(*by, line, times.total_seconds, times.run_total_seconds)
        for (by, line), times in sites[_key_of(function)].items()
        if times.total_seconds >= least_share * function.total_seconds
    ]
    found.sort(key=lambda caller: -caller.seconds)
    return Callee(*astuple(function), callers=found)  # type: ignore[misc]
