"""Taking over a terminal, reading its keys, and restoring it however the command ends."""

import errno
import os
import re
import select
import signal
import termios
import tty
from contextlib import suppress
from typing import Any, Self, TextIO

from rich.console import Console

from jitprof.live.top.display import Display

_STDIN = 0
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_HANDLED = (*_ENDING, signal.SIGTSTP, signal.SIGCONT, signal.SIGWINCH)
# An arrow or a function key ends in a letter that is no key press.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*.|O.)?")


def is_interactive(stream: TextIO) -> bool:
    """Whether `stream` and standard input are a terminal that can show the live view."""
    return stream.isatty() and os.isatty(_STDIN) and not Console(file=stream).is_dumb_terminal


class Terminal(Display):
    _modes: list[Any] | None = None

    def keys(self, seconds: float) -> str:
        """The keys pressed within that time. It returns early for a key or a signal."""
        ready = select.select([_STDIN, self._signals], [], [], max(0, seconds))[0]
        if self._signals in ready:
            for number in os.read(self._signals, 256):
                self._handle_signal(number)
            return ""
        typed = b""
        with suppress(OSError):
            typed = os.read(_STDIN, 256) if ready else b""
        if ready and not typed:
            self.ending_signal = signal.SIGHUP
        return _ESCAPE_SEQUENCE.sub("", typed.decode(errors="ignore")).lower()

    def __enter__(self) -> Self:
        with self._undo as undo:
            self._signals, wake = os.pipe()
            undo.callback(os.close, self._signals)
            undo.callback(os.close, wake)
            os.set_blocking(wake, False)
            undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wake))
            for each in _HANDLED:
                undo.callback(signal.signal, each, signal.signal(each, lambda *_: None))
            undo.callback(self._restore)
            self._take_over()
            self._undo = undo.pop_all()
        return self

    def _handle_signal(self, number: int) -> None:
        if number in _ENDING:
            self.ending_signal = number
        elif number == signal.SIGTSTP:
            self._restore()
            handler = signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, handler)
            self._take_over()
        elif number == signal.SIGCONT:  # the shell has had the terminal meanwhile
            self._take_over()

    def _take_over(self) -> None:
        while True:
            try:
                termios.tcdrain(_STDIN)  # in the background this waits for `fg`
                break
            except termios.error as error:
                if error.args[0] != errno.EINTR:
                    self.ending_signal = signal.SIGHUP
                    return
        if self._modes is None:
            self._modes = termios.tcgetattr(_STDIN)
            self._console.set_alt_screen(True)
        tty.setcbreak(_STDIN, termios.TCSANOW)
        self._console.show_cursor(False)

    def _restore(self) -> None:
        modes, self._modes = self._modes, None
        if modes is not None:
            with suppress(OSError, termios.error):  # it may have hung up
                termios.tcsetattr(_STDIN, termios.TCSANOW, modes)
                self._console.set_alt_screen(False)
                self._console.show_cursor(True)
