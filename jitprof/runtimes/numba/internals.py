"""Reaching Numba's private parts without importing them."""

import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

MISMATCH = "this Numba is not as expected, so its profile will have less detail"
"""Every hook gives this one warning, so that the user sees it once."""


def core(module: str) -> Any:
    """A module of `numba.core`. Raises KeyError unless Numba has imported it."""
    return sys.modules[f"numba.core.{module}"]


def is_numba_file(file: str | None) -> bool:
    """Whether a file is part of the Numba that this process has imported."""
    return (file or "").startswith(sys.modules["numba"].__path__[0] + os.sep)


def python_stack() -> Iterator[tuple[str, FrameType]]:
    """The calling thread's frames, innermost first, each with the name of its module."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield str(frame.f_globals.get("__name__")), frame
        frame = frame.f_back
