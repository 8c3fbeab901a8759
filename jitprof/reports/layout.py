"""Lines and tables. All text goes through `text`, which escapes control characters."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from jitprof.base.wording import counted
from jitprof.errors import printable
from jitprof.model.profile import Unit

USUAL_ROWS = 40

_GUTTER = "  "
_ELLIPSIS = "..."
# In a pipe nothing is cut, and one long C++ name should not push every other row apart.
_WIDEST_PADDING = 48
_NARROWEST_CUT = 12
_BARS = "▁▂▃▄▅▆▇█"
BARS_IN_ASCII = str.maketrans(f"{_BARS}±", "_.:-=+*#~")

# By kind of frame, and by state.
_STYLES = {
    "jit": "green",
    "python": "blue",
    "interpreter": "blue",
    "native": "yellow",
    "virtual": "magenta",
    "compiler": "magenta",
    "gc": "cyan",
    "spin": "red",
    "idle": "bright_black",
    "gil": "bright_red",
    "unknown": "red",
}


class Column(NamedTuple):
    title: str
    numeric: bool = False
    """Numbers are aligned to the right, and never cut."""
    cut_from_left: bool = False
    is_first_cut: bool = False


def numeric_columns(*titles: str) -> list[Column]:
    return [Column(title, numeric=True) for title in titles]


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def coloured(content: str, kind_or_state: str) -> Text:
    """Text in the colour of a kind of frame or of a state; plain for any other word."""
    return text(content, _STYLES.get(kind_or_state, ""))


def percent(part: float, whole: float) -> str:
    return f"{part / whole if whole else 0:.1%}"


def amount(value: float, unit: Unit) -> str:
    """Seconds or a count, for a column whose title is the unit."""
    if unit == "seconds":
        return f"{value:.3f}"
    return f"{value:,.3f}".rstrip("0").removesuffix(".")


def with_unit(value: float, unit: Unit) -> str:
    """Seconds or a count, for a sentence."""
    return f"{amount(value, unit)} s" if unit == "seconds" else f"count {amount(value, unit)}"


def share_cells(value: float, whole: float, unit: Unit, style: str = "") -> list[Text]:
    """Two cells: an amount, and its share of `whole`."""
    return [text(amount(value, unit), style), text(percent(value, whole), style)]


def sparkline(levels: Sequence[int], top: int) -> str:
    """A bar for each level, where `top` is the tallest bar."""
    return "".join(_BARS[round((len(_BARS) - 1) * level / (top or 1))] for level in levels)


def shell_word(word: str) -> str:
    """`word` quoted for a shell, in characters that a terminal shows."""
    if sys.platform == "win32":  # cmd.exe knows no single quotes
        return word if re.fullmatch(r"[\w./\\:=+-]+", word) else f'"{word}"'
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        chr(byte) if chr(byte).isascii() and chr(byte).isalnum() else f"\\{byte:03o}"
        for byte in os.fsencode(word)
    )
    return f"$'{''.join(escaped)}'"


def omission(count: int, noun: str) -> Iterator[Text]:
    """The line that counts the rows left out, if any were."""
    if count:
        yield text(f"{counted(count, f'more {noun}')}; --limit shows more", "dim")


def cut(cell: Text, width: int, from_left: bool = False) -> Text:
    """`cell` in at most `width` terminal cells, with "..." where it was cut."""
    if cell.cell_len <= width:
        return cell
    room = width - len(_ELLIPSIS)
    if from_left:
        tail = cell[-room:]
        while tail.cell_len > room:  # Some characters are two cells wide.
            tail = tail[1:]
        return Text.assemble(_ELLIPSIS, tail, style=cell.style)
    head = cell.copy()
    head.truncate(room, overflow="crop")
    return head + _ELLIPSIS


def table(
    columns: Sequence[Column], rows: Sequence[Sequence[Text]], width: int | None
) -> Iterator[Text]:
    """The lines of a table, cut to `width` if there is one."""
    rows = [[text(column.title, "bold") for column in columns], *rows]
    widths = _column_widths(columns, rows, width)
    for row in rows:
        line = Text()
        for column, cell, room in zip(columns, row, widths, strict=True):
            if width is not None:
                cell = cut(cell, room, column.cut_from_left)
            padding = " " * (room - cell.cell_len)
            line += Text.assemble(*((padding, cell) if column.numeric else (cell, padding)))
            line.append(_GUTTER)
        line.rstrip()
        yield line


def _column_widths(
    columns: Sequence[Column], rows: Sequence[Sequence[Text]], width: int | None
) -> list[int]:
    widths = [max(cell.cell_len for cell in cells) for cells in zip(*rows, strict=True)]
    if width is None:
        return [min(room, _WIDEST_PADDING) for room in widths]
    widths = [min(room, max(width, _NARROWEST_CUT)) for room in widths]
    flexible = [index for index, column in enumerate(columns) if not column.numeric]
    for _ in range(sum(widths) + len(_GUTTER) * (len(columns) - 1) - width):
        first = [at for at in flexible if columns[at].is_first_cut and widths[at] > _NARROWEST_CUT]
        widest = max(first or flexible, key=widths.__getitem__)
        if widths[widest] > _NARROWEST_CUT:
            widths[widest] -= 1
    return widths
