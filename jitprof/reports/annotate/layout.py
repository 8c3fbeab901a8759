"""What annotated source and annotated machine code share: headings, shares and elision."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby

from rich.text import Text

from jitprof.analysis.places import place
from jitprof.errors import UsageError, printable
from jitprof.model.profile import Function, FunctionKey, Unit
from jitprof.reports.layout import coloured, cut, percent, text
from jitprof.reports.units import with_unit
from jitprof.reports.views.callers import functions_named
from jitprof.sources.excerpts import is_python

NOTABLE_SHARE = 0.01
"""Of the whole, for a function; of its function, for a line."""
USUAL_FUNCTIONS = 10
SHARES_WIDTH = len("100.0% 100.0%")

_CONTEXT = 3
_SHORTEST_ELISION = 6
_HOT_SHARE, _WARM_SHARE = 0.2, 0.05
_LONGEST_HIGHLIGHTED_LINE = 500  # Some lexers take quadratic time.


def named(name: str, functions: Sequence[Function]) -> Sequence[Function]:
    try:
        return functions_named(name, functions, folded=False)
    except UsageError as error:
        raise UsageError(str(error).replace("--view flat", "`report --view flat`")) from None


def is_among(function: FunctionKey, names: Container[str]) -> bool:
    """Whether `names` has a function, or the one that it is a parallel loop or a part of."""
    host = function.name.partition(".<parallel")[0].partition(".<array")[0]
    return function.name in names or host in names


def cold_rows(count: int, kept: Iterable[int]) -> set[int]:
    """Of `count` rows, those in the long runs that are far from any kept row."""
    near = {row + step for row in kept for step in range(-_CONTEXT, _CONTEXT + 1)}
    runs = (list(rows) for is_near, rows in groupby(range(count), near.__contains__) if not is_near)
    return {row for rows in runs if len(rows) >= _SHORTEST_ELISION for row in rows}


def heading(
    function: Function, signature: str | None, seconds: float, unit: Unit = "seconds"
) -> Text:
    name = coloured(function.name, function.kind)
    name.stylize("bold")
    total = with_unit(function.total_seconds, unit)
    times = (
        f"{percent(function.self_seconds, seconds)} self, "
        f"{percent(function.total_seconds, seconds)} total ({total})"
    )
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
    own, total = _share(self_seconds, seconds), _share(total_seconds, seconds)
    return Text.assemble(
        (f"{own:>6}", _heat(self_seconds, function_seconds)),
        " ",
        (f"{'' if total == own else total:>6}", _heat(total_seconds, function_seconds)),
    )


def fitted(line: Text, width: int | None) -> Text:
    line.rstrip()
    return line if width is None else cut(line, max(width, 2 * SHARES_WIDTH))


def source_lines(lines: Sequence[str], file: str | None, is_terminal: bool) -> list[Text]:
    """Inert, and for a terminal highlighted."""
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


def _share(part: float, whole: float) -> str:
    shown = percent(part, whole)
    return "" if not part else "<0.1%" if shown == "0.0%" else shown


def _heat(part: float, whole: float) -> str:
    if part >= _HOT_SHARE * whole:
        return "bold red"
    return (
        "yellow" if part >= _WARM_SHARE * whole else "" if part >= NOTABLE_SHARE * whole else "dim"
    )
