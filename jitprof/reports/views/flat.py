"""The flat view: functions by self time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Function, Profile, Unit, rank_functions
from jitprof.reports.layout import coloured, percent, text
from jitprof.reports.passes import seconds_by_node
from jitprof.reports.tables import USUAL_ROWS, Column, numeric_columns, omission, share_cells, table

AnyFunction = TypeVar("AnyFunction", bound=Function)

NAME_COLUMNS = (Column("function"), Column("kind"), Column("location", cut_from_left=True))


@dataclass(frozen=True)
class Flat:
    seconds: float
    functions: Sequence[Function]
    omitted: int
    unit: Unit = "seconds"

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from function_table(self.functions, self.seconds, width, self.unit)
        yield from omission(self.omitted, "function")


def flat(profile: Profile, options: Options) -> Flat:
    functions = ranked(options.apply(profile))
    shown = functions[: options.rows(USUAL_ROWS)]
    return Flat(profile.seconds, shown, len(functions) - len(shown), profile.unit)


def ranked(profile: Profile) -> Sequence[Function]:
    """Like `profile.functions`, but with no frame folded away."""
    return rank_functions(profile._tree, seconds_by_node(profile))


def name_cells(function: Function, indent: str = "") -> list[Text]:
    """The cells under `NAME_COLUMNS`."""
    return [
        coloured(indent + function.name, function.kind),
        text(function.kind, "dim"),
        text(place(function.file, function.first_line, function.library), "dim"),
    ]


def function_table(
    functions: Sequence[AnyFunction],
    seconds: float,
    width: int | None,
    unit: Unit,
    name_cells: Callable[[AnyFunction], list[Text]] = name_cells,
) -> Iterator[Text]:
    """Self and total time, as shares of `seconds`."""
    rows = [
        [
            *share_cells(function.self_seconds, seconds, unit),
            text(percent(function.total_seconds, seconds), "dim"),
            *name_cells(function),
        ]
        for function in functions
    ]
    return table([*numeric_columns(unit, "self", "total"), *NAME_COLUMNS], rows, width)
