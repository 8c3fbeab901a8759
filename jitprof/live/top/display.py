"""What the POSIX and Windows terminals share: drawing on the whole screen."""

import os
from contextlib import ExitStack
from typing import TextIO

from rich.console import Console, Group
from rich.control import Control
from rich.screen import Screen
from rich.text import Text


class Display:
    """A subclass's `__enter__` takes over the terminal, and leaves in `_undo` what restores it."""

    def __init__(self, stream: TextIO) -> None:
        self.ending_signal = 0
        self._stream, self._undo = stream, ExitStack()
        self._console = Console(file=stream, legacy_windows=False)

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    @property
    def size(self) -> tuple[int, int]:
        """Columns and lines, from the terminal itself: $COLUMNS does not follow a resize."""
        columns, lines = os.get_terminal_size(self._stream.fileno())
        return columns or 80, lines or 24

    @property
    def has_unicode(self) -> bool:
        return self._console.encoding.startswith("utf")

    def show(self, lines: list[Text]) -> None:
        self._console.size = self.size
        for line in lines:
            line.truncate(self._console.width, overflow="crop")
        with self._console:
            self._console.control(Control.home())
            self._console.print(Screen(Group(*lines)), end="")
