"""The lines view: source lines by self time, be they Python's or a guest language's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.reports.layout import text
from jitprof.reports.passes import as_calls, largest_first
from jitprof.reports.shares import TimedFunction, WithShares, base_of, weights_of
from jitprof.reports.tables import USUAL_ROWS, omission
from jitprof.reports.views.flat import function_table, name_cells


@dataclass(frozen=True)
class CallingLine:
    file: str | None
    line: int | None


_Site = tuple[FunctionKey, int | None, CallingLine | None]


@dataclass(frozen=True)
class Line(TimedFunction):
    """A function's time on one line. Code that has no lines is one row for each function."""

    line: int | None
    called_from: CallingLine | None
    """A library's entry point has a row for each line of the user's that calls it."""


@dataclass(frozen=True)
class Lines(WithShares):
    lines: Sequence[Line]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self.heading()
        yield from function_table(self, self.lines, width, _name_cells)
        yield from omission(self.omitted, "line")


def lines(profile: Profile, options: Options) -> Lines:
    sites, is_entry = CallTree[_Site](), options.libraries(profile).is_entry

    def site(caller: Frame | None, frame: Frame) -> _Site:
        is_called = is_entry(caller, frame)
        called_from = CallingLine(caller.file, caller.line) if caller and is_called else None
        return function_key(frame), frame.line, called_from

    nodes = as_calls(profile._tree, sites, lambda frame: frame, site)
    times = weights_of(profile, options).moved(nodes).times(sites, lambda key: key)
    found = [Line(*key, *seconds, line, caller) for (key, line, caller), seconds in times.items()]
    found.sort(key=lambda line: largest_first(line.self_seconds, line.total_seconds))
    shown = found[: options.rows(USUAL_ROWS)]
    return Lines(shown, len(found) - len(shown), **base_of(profile))


def _name_cells(line: Line) -> list[Text]:
    where = place(line.file, line.line, line.library)
    if caller := line.called_from:
        where = f"from {place(caller.file, caller.line, None)}"
    return [*name_cells(line)[:-1], text(where)]
