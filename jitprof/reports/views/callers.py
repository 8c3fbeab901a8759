"""The callers view: the lines from which a function's time comes."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.base.variants import plain_name
from jitprof.errors import UsageError
from jitprof.model.profile import Function, Profile, Unit
from jitprof.model.stacks import FunctionKey, Kind, function_key
from jitprof.reports.layout import coloured, text
from jitprof.reports.passes import seconds_by_node
from jitprof.reports.tables import numeric_columns, omission, share_cells, table
from jitprof.reports.views.flat import NAME_COLUMNS, name_cells, ranked

_USUAL_FUNCTIONS = 10
_SMALLEST_USUAL_SHARE = 0.01  # Of the callee's time.

_CallSites = defaultdict[FunctionKey, dict[tuple[FunctionKey, int | None], float]]
"""For each function, its total time by the function and the line that called it."""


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
            times = share_cells(callee.total_seconds, self.seconds, self.unit, "bold")
            rows += [[*times, *name_cells(callee)], *map(self._caller_row, callee.callers)]
        yield from table([*numeric_columns(self.unit, "total"), *NAME_COLUMNS], rows, width)
        yield from omission(self.omitted, "function")

    def _caller_row(self, caller: Caller) -> list[Text]:
        return [
            *share_cells(caller.seconds, self.seconds, self.unit, "dim"),
            text("  from ", "dim") + coloured(caller.name, caller.kind),
            text(caller.kind, "dim"),
            text(place(caller.file, caller.line, caller.library), "dim"),
        ]


def callers(profile: Profile, options: Options) -> Callers:
    profile = options.apply(profile)
    functions = ranked(profile)
    if options.function is not None:
        hint = "--all shows folded ones" if options.folded else "--view flat lists them"
        names = names_matching(options.function, [each.name for each in functions], hint)
        functions = [each for each in functions if each.name in names]
    shown = functions[: options.rows(_USUAL_FUNCTIONS)]
    sites = _call_sites(profile)
    least_share = _SMALLEST_USUAL_SHARE if options.abridged and options.function is None else 0
    callees = [_with_callers(function, sites, least_share) for function in shown]
    return Callers(profile.seconds, callees, len(functions) - len(shown), profile.unit)


def names_matching(wanted: str, names: Sequence[str], hint: str) -> set[str]:
    """The names that are `wanted`, with any variant's digest, or else those that end in `.wanted`.

    Raises `UsageError` if there are none, with `hint` unless a name is close.
    """
    forms = [(name, form) for name in names for form in (name, plain_name(name))]
    found = {name for name, form in forms if form == wanted}
    if found := found or {name for name, form in forms if form.endswith(f".{wanted}")}:
        return found
    if close := difflib.get_close_matches(wanted, names, n=1):
        hint = f"did you mean {close[0]}?"
    raise UsageError(f"no sampled function is called {wanted}; {hint}")


def _call_sites(profile: Profile) -> _CallSites:
    tree, key_of = profile._tree, profile._tree.by_frame(function_key)

    def call(node: int) -> tuple[FunctionKey, FunctionKey, int | None] | None:
        parent = tree.parents[node]
        return (key_of(node), key_of(parent), tree.frames[parent].line) if parent else None

    sites: _CallSites = defaultdict(dict)
    for (callee, caller, line), seconds in tree.totals(seconds_by_node(profile), call).items():
        sites[callee][caller, line] = seconds
    return sites


def _with_callers(function: Function, sites: _CallSites, least_share: float) -> Callee:
    key = FunctionKey(*astuple(function)[: len(FunctionKey._fields)])
    least = least_share * function.total_seconds
    found = [Caller(*by, line, time) for (by, line), time in sites[key].items() if time >= least]
    found.sort(key=lambda caller: -caller.seconds)
    return Callee(*key, function.self_seconds, function.total_seconds, found)
