"""Text for the terminal. All of it goes through `text`, which escapes control characters."""

import os
import re
import shlex
import sys
from collections.abc import Sequence

from rich.text import Text

from jitprof.errors import printable
from jitprof.model.profile import Unit

_ELLIPSIS = "..."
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


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def coloured(content: str, kind_or_state: str) -> Text:
    """Text in the colour of a kind of frame or of a state; plain for any other word."""
    return text(content, _STYLES.get(kind_or_state, ""))


def percent(part: float, whole: float) -> str:
    """Such as "12.3%". Only nothing at all is "0.0%"."""
    shown = f"{part / whole if whole else 0:.1%}"
    return "<0.1%" if part > 0 and whole and shown == "0.0%" else shown


def amount(value: float, unit: Unit) -> str:
    """Seconds or a count, for a column whose title is the unit."""
    if unit == "seconds":
        return f"{value:.3f}"
    return f"{value:,.3f}".rstrip("0").removesuffix(".")


def with_unit(value: float, unit: Unit) -> str:
    """Seconds or a count, for a sentence."""
    return f"{amount(value, unit)} s" if unit == "seconds" else f"count {amount(value, unit)}"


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
