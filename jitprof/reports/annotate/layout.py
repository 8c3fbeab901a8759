"""What annotated source and annotated machine code share: headings, shares and elision."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from rich.text import Text

from jitprof.analysis.places import place
from jitprof.errors import printable
from jitprof.model.stacks import FunctionKey
from jitprof.recording.source import without_part
from jitprof.reports.layout import coloured, cut, percent, text, with_unit
from jitprof.reports.shares import TimedFunction, WithShares
from jitprof.reports.tables import omission
from jitprof.reports.views.callers import names_matching
from jitprof.sources.excerpts import is_python

NOTABLE_SHARE = 0.01
"""Of the whole, for a function; of its function, for a line."""
USUAL_FUNCTIONS = 10
SHARES_WIDTH = len("100.0% 100.0%")

_CONTEXT = 3
_SHORTEST_ELISION = 6
_HOT_SHARE, _WARM_SHARE = 0.2, 0.05
_LONGEST_HIGHLIGHTED_LINE = 500  # Some lexers take quadratic time.


def name_filter(wanted: str, names: Sequence[str]) -> Callable[[FunctionKey], bool]:
    """A test for the functions that `--function` means and their parts, such as parallel loops."""
    found = names_matching(wanted, names, "`report --view flat` lists them")
    return lambda function: function.name in found or without_part(function.name) in found


def spaced(blocks: Iterable[Iterator[Text]], omitted: int) -> Iterator[Text]:
    """The lines of each function and the count of the others, with blank lines between."""
    for index, block in enumerate([*blocks, *[omission(omitted, "function")] * bool(omitted)]):
        yield from [Text()] * bool(index)
        yield from block


def cold_rows(count: int, kept: Iterable[int]) -> set[int]:
    """Of `count` rows, those in the long runs that are far from any kept row."""
    near = {row + step for row in kept for step in range(-_CONTEXT, _CONTEXT + 1)}
    runs = (list(rows) for is_near, rows in groupby(range(count), near.__contains__) if not is_near)
    return {row for rows in runs if len(rows) >= _SHORTEST_ELISION for row in rows}


def heading(
    function: TimedFunction, signature: str | None, view: WithShares, own_title: str = "self"
) -> Text:
    """A function's name, place and shares."""
    name = coloured(function.name, function.kind)
    name.stylize("bold")
    own, total = function.run_self_seconds, function.run_total_seconds
    times = f"{view.share(own)} {own_title}, {view.share(total)} total"
    times += f" ({with_unit(total, view.unit)})"
    where = text(place(function.file, function.first_line, function.library), "dim")
    parts = [
        Text.assemble(name, text(signature or "")),
        text(function.kind, "dim"),
        where,
        text(times),
    ]
    return Text("  ").join(part for part in parts if part)


def note_lines(note: str | None) -> Iterator[Text]:
    if note:
        yield text(f"  ({note})", "yellow")


def share_titles() -> Text:
    return text(f"{'self':>6} {'total':>6}", "dim")


def shares(
    self_seconds: float, total_seconds: float, function_seconds: float, seconds: float
) -> Text:
    """Two columns. The total is left blank where it says nothing new."""
    own, total = (percent(x, seconds) if x else "" for x in (self_seconds, total_seconds))
    return Text.assemble(
        (f"{own:>6}", _heat(self_seconds, function_seconds)),
        " ",
        (f"{'' if total == own else total:>6}", _heat(total_seconds, function_seconds)),
    )


def fitted(line: Text, width: int | None) -> Text:
    """`line` without trailing spaces, and cut to `width` if there is one."""
    line.rstrip()
    return line if width is None else cut(line, max(width, 2 * SHARES_WIDTH))


def source_lines(lines: Sequence[str], file: str | None, is_terminal: bool) -> list[Text]:
    """With control characters escaped, and highlighted for a terminal."""
    plain = [printable(line.expandtabs()) for line in lines]
    if not is_terminal or not file or max(map(len, plain), default=0) > _LONGEST_HIGHLIGHTED_LINE:
        return list(map(Text, plain))
    from rich.syntax import Syntax

    lexer = "python" if is_python(file) else Syntax.guess_lexer(file)
    syntax = Syntax("", lexer, theme="ansi_dark", background_color="default")
    highlighted = syntax.highlight("\n".join(plain) + "\n").split("\n")
    if [each.plain for each in highlighted] != plain:
        return list(map(Text, plain))
    return list(highlighted)


def _heat(part: float, whole: float) -> str:
    if part and part >= _HOT_SHARE * whole:
        return "bold red"
    return (
        "yellow" if part >= _WARM_SHARE * whole else "" if part >= NOTABLE_SHARE * whole else "dim"
    )
