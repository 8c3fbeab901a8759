"""terminal_posix.py for a Windows console."""

import ctypes
import msvcrt
import signal
import sys
import time
from ctypes import wintypes
from typing import Self, TextIO

from jitprof.live.top.display import Display

assert sys.platform == "win32"

_STDIN = 0
_ESCAPE_CODE_MODE = 0x1 | 0x4  # ENABLE_PROCESSED_OUTPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING
_POLL_SECONDS = 0.02
# An arrow or a function key is one of these, and then a letter that is no key press.
_PREFIXES = (b"\x00", b"\xe0")
_CTRL_C = b"\x03"

_kernel = ctypes.WinDLL("kernel32")


def is_interactive(stream: TextIO) -> bool:
    """`isatty` would take NUL for a console. One that is set to "legacy" has no escape codes."""
    output = stream.fileno()
    mode = _mode_of(output)
    if mode is None or _mode_of(_STDIN) is None:
        return False
    return _set_mode(output, mode | _ESCAPE_CODE_MODE) and _set_mode(output, mode)


class Terminal(Display):
    def keys(self, seconds: float) -> str:
        """The keys pressed within that time. It returns early for a key or a signal."""
        deadline = time.monotonic() + seconds
        while not (msvcrt.kbhit() or self.ending_signal) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        typed = b""
        while msvcrt.kbhit():
            key = msvcrt.getch()
            if key == _CTRL_C:  # while `getch` runs, it is a key like any other
                self.ending_signal = signal.SIGINT
            elif key not in _PREFIXES:
                typed += key
            elif msvcrt.kbhit():
                msvcrt.getch()
        return typed.decode("ascii", errors="ignore").lower()

    def __enter__(self) -> Self:
        output = self._stream.fileno()
        with self._undo as undo:
            for each in (signal.SIGINT, signal.SIGBREAK):
                undo.callback(signal.signal, each, signal.signal(each, self._end))
            mode = _mode_of(output) or 0
            undo.callback(_set_mode, output, mode)
            _set_mode(output, mode | _ESCAPE_CODE_MODE)
            undo.callback(self._console.show_cursor, True)
            undo.callback(self._console.set_alt_screen, False)
            self._console.set_alt_screen(True)
            self._console.show_cursor(False)
            self._undo = undo.pop_all()
        return self

    def _end(self, number: int, frame: object) -> None:
        self.ending_signal = number


def _mode_of(descriptor: int) -> int | None:
    mode = wintypes.DWORD()
    try:
        console = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
    except OSError:
        return None
    return mode.value if _kernel.GetConsoleMode(console, ctypes.byref(mode)) else None


def _set_mode(descriptor: int, mode: int) -> bool:
    return bool(_kernel.SetConsoleMode(wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)), mode))
