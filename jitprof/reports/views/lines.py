"""The lines view: source lines by self time, be they Python's or a guest language's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Function, Profile, Unit
from jitprof.model.stacks import function_key
from jitprof.reports.layout import text
from jitprof.reports.passes import largest_first, seconds_by_node
from jitprof.reports.tables import USUAL_ROWS, omission
from jitprof.reports.views.flat import function_table, name_cells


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
        yield from function_table(self.lines, self.seconds, width, self.unit, _name_cells)
        yield from omission(self.omitted, "line")


def lines(profile: Profile, options: Options) -> Lines:
    folded = options.apply(profile)
    site = folded._tree.by_frame(lambda frame: (function_key(frame), frame.line))
    times = folded._tree.self_and_total(seconds_by_node(folded), site)
    found = [Line(*key, *seconds, line) for (key, line), seconds in times.items()]
    found.sort(key=lambda line: largest_first(line.self_seconds, line.total_seconds))
    shown = found[: options.rows(USUAL_ROWS)]
    return Lines(profile.seconds, shown, len(found) - len(shown), profile.unit)


def _name_cells(line: Line) -> list[Text]:
    return [*name_cells(line)[:-1], text(place(line.file, line.line, line.library))]
