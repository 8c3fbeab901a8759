"""Tables for the terminal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from jitprof.base.wording import counted
from jitprof.reports.layout import cut, text

USUAL_ROWS = 40

_GUTTER = "  "
# In a pipe nothing is cut, and one long C++ name should not push every other row apart.
_WIDEST_PADDING = 48
_NARROWEST_CUT = 12


class Column(NamedTuple):
    title: str
    numeric: bool = False
    """Numbers are aligned to the right, and never cut."""
    cut_from_left: bool = False
    is_first_cut: bool = False


def numeric_columns(*titles: str) -> list[Column]:
    return [Column(title, numeric=True) for title in titles]


def omission(count: int, noun: str) -> Iterator[Text]:
    """The line that counts the rows left out, if any were."""
    if count:
        yield text(f"{counted(count, f'more {noun}')}; --limit shows more", "dim")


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
