"""The flat view: functions by self time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Function, Profile
from jitprof.model.stacks import Stack, function_key
from jitprof.reports.layout import coloured, text
from jitprof.reports.passes import largest_first
from jitprof.reports.shares import TimedFunction, TimeRow, Weights, WithShares, base_of, weights_of
from jitprof.reports.tables import USUAL_ROWS, Column, omission

AnyFunction = TypeVar("AnyFunction", bound=TimedFunction)

NAME_COLUMNS = (Column("function"), Column("kind"), Column("location", cut_from_left=True))


@dataclass(frozen=True)
class Flat(WithShares):
    functions: Sequence[TimedFunction]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self.heading()
        yield from function_table(self, self.functions, width)
        yield from omission(self.omitted, "function")


def flat(profile: Profile, options: Options) -> Flat:
    functions = ranked(profile, weights_of(profile, options))
    shown = functions[: options.rows(USUAL_ROWS)]
    return Flat(shown, len(functions) - len(shown), **base_of(profile))


def ranked(profile: Profile, weights: Weights) -> list[TimedFunction]:
    """The functions at some nodes of `profile`'s tree, by self time."""
    times = weights.times(profile._tree, function_key)
    functions = [TimedFunction(*key, *seconds) for key, seconds in times.items()]
    return sorted(functions, key=lambda each: largest_first(each.self_seconds, each.total_seconds))


def hottest(profile: Profile, options: Options, stacks: Sequence[Stack]) -> TimedFunction | None:
    """The function of some unfolded stacks with the most running time, or else with any time."""
    functions = ranked(profile, weights_of(profile, replace(options, abridged=False), stacks))
    return max(functions, key=lambda each: each.run_self_seconds, default=None)


def name_cells(function: Function, indent: str = "") -> list[Text]:
    """The cells under `NAME_COLUMNS`."""
    return [
        coloured(indent + function.name, function.kind),
        text(function.kind, "dim"),
        text(place(function.file, function.first_line, function.library), "dim"),
    ]


def function_table(
    view: WithShares,
    functions: Sequence[AnyFunction],
    width: int | None,
    name_cells: Callable[[AnyFunction], list[Text]] = name_cells,
) -> Iterator[Text]:
    """Self and total time."""
    rows = [
        TimeRow(
            [*view.cells(each.run_self_seconds), text(view.share(each.run_total_seconds), "dim")],
            each.self_seconds - each.run_self_seconds,
            name_cells(each),
        )
        for each in functions
    ]
    return view.table(("self", "total"), NAME_COLUMNS, rows, width)
