"""The lines view: source lines by self time, be they Python's or a guest language's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Function, FunctionKey, Profile, Unit, function_key
from jitprof.reports.layout import (
    USUAL_ROWS,
    coloured,
    numeric_columns,
    omission,
    percent,
    share_cells,
    table,
    text,
)
from jitprof.reports.passes import seconds_by_node, self_and_total
from jitprof.reports.views.flat import NAME_COLUMNS


@dataclass(frozen=True)
class Line(Function):
    """A function's time on one line. Code that has no lines is one row for each function."""

    line: int | None


@dataclass(frozen=True)
class Lines:
    seconds: float
    lines: Sequence[Line]
    omitted: int
    unit: Unit = "seconds"

    def draw(self, width: int | None) -> Iterator[Text]:
        columns = numeric_columns(self.unit, "self", "total")
        yield from table([*columns, *NAME_COLUMNS], [self._row(line) for line in self.lines], width)
        yield from omission(self.omitted, "line")

    def _row(self, line: Line) -> list[Text]:
        return [
            *share_cells(line.self_seconds, self.seconds, self.unit),
            text(percent(line.total_seconds, self.seconds), "dim"),
            coloured(line.name, line.kind),
            text(line.kind, "dim"),
            text(place(line.file, line.line, line.library)),
        ]


def lines(profile: Profile, options: Options) -> Lines:
    tree = (folded := options.apply(profile))._tree

    def site(node: int) -> tuple[FunctionKey, int | None]:
        return function_key(tree.frames[node]), tree.frames[node].line

    times = self_and_total(tree, seconds_by_node(folded), site)
    found = [Line(*key, *seconds, line) for (key, line), seconds in times.items()]
    found.sort(key=lambda line: (-line.self_seconds, -line.total_seconds))
    shown = found[: options.rows(USUAL_ROWS)]
    return Lines(profile.seconds, shown, len(found) - len(shown), profile.unit)
