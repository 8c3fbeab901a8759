"""The callers view: the lines from which a function's time comes."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.base.variants import plain_name
from jitprof.errors import UsageError
from jitprof.model.profile import Function, FunctionKey, Kind, Profile, Unit, function_key
from jitprof.reports.layout import Column, coloured, omission, percent, table, text
from jitprof.reports.passes import seconds_by_node
from jitprof.reports.units import amount
from jitprof.reports.views.flat import NAME_COLUMNS, name_cells, ranked

_USUAL_FUNCTIONS = 10
_SMALLEST_USUAL_SHARE = 0.01  # Of the callee's time.

_CallSite = tuple[FunctionKey, int | None]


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


@dataclass(frozen=True)
class Callee(Function):
    callers: Sequence[Caller]


@dataclass(frozen=True)
class Callers:
    seconds: float
    functions: Sequence[Callee]
    omitted: int
    unit: Unit = "seconds"

    def draw(self, width: int | None) -> Iterator[Text]:
        rows = []
        for callee in self.functions:
            rows.append([*self._time_cells(callee.total_seconds, "bold"), *name_cells(callee)])
            rows += [self._caller_row(caller) for caller in callee.callers]
        columns = [Column(title, numeric=True) for title in (self.unit, "total")]
        yield from table([*columns, *NAME_COLUMNS], rows, width)
        yield from omission(self.omitted, "function")

    def _caller_row(self, caller: Caller) -> list[Text]:
        return [
            *self._time_cells(caller.seconds, "dim"),
            text("  from ", "dim") + coloured(caller.name, caller.kind),
            text(caller.kind, "dim"),
            text(place(caller.file, caller.line, caller.library), "dim"),
        ]

    def _time_cells(self, seconds: float, style: str) -> list[Text]:
        return [
            text(amount(seconds, self.unit), style),
            text(percent(seconds, self.seconds), style),
        ]


def callers(profile: Profile, options: Options) -> Callers:
    profile = options.apply(profile)
    functions = ranked(profile)
    if options.function is not None:
        functions = functions_named(options.function, functions, options.folded)
    shown = functions[: options.rows(_USUAL_FUNCTIONS)]
    sites = _call_sites(profile)
    least_share = _SMALLEST_USUAL_SHARE if options.abridged and options.function is None else 0
    callees = [_with_callers(function, sites[_key(function)], least_share) for function in shown]
    return Callers(profile.seconds, callees, len(functions) - len(shown), profile.unit)


def functions_named(name: str, functions: Sequence[Function], folded: bool) -> Sequence[Function]:
    """The functions called `name`, or else those whose qualified name ends in it.

    A name without a variant's digest stands for all the variants.
    """
    names = [(function, (function.name, plain_name(function.name))) for function in functions]
    found = [function for function, its in names if name in its]
    found = found or [
        function for function, its in names if any(x.endswith(f".{name}") for x in its)
    ]
    if found:
        return found
    if close := difflib.get_close_matches(name, [function.name for function in functions], n=1):
        advice = f"did you mean {close[0]}?"
    else:
        advice = "--all shows folded ones" if folded else "--view flat lists them"
    raise UsageError(f"no sampled function is called {name}; {advice}")


def _call_sites(profile: Profile) -> dict[FunctionKey, dict[_CallSite, float]]:
    """For each function, its total time by the line that called it."""
    tree = profile._tree

    def call(node: int) -> tuple[FunctionKey, _CallSite] | None:
        if not (parent := tree.parents[node]):
            return None
        caller = tree.frames[parent]
        return function_key(tree.frames[node]), (function_key(caller), caller.line)

    sites: dict[FunctionKey, dict[_CallSite, float]] = defaultdict(dict)
    for (callee, site), seconds in tree.totals(seconds_by_node(profile), call).items():
        sites[callee][site] = seconds
    return sites


def _key(function: Function) -> FunctionKey:
    return FunctionKey(
        function.name, function.kind, function.file, function.first_line, function.library
    )


def _with_callers(function: Function, sites: dict[_CallSite, float], least_share: float) -> Callee:
    least = least_share * function.total_seconds
    found = [Caller(*key, line, time) for (key, line), time in sites.items() if time >= least]
    found.sort(key=lambda caller: -caller.seconds)
    return Callee(*_key(function), function.self_seconds, function.total_seconds, found)
