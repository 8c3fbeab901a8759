"""Where another process's source files are to be found."""

from collections.abc import Sequence
from typing import NamedTuple


class Origin(NamedTuple):
    """What the system will not say is left empty."""

    started: int = 0
    """In ns since the epoch: before it, or the ancestor that it is a fork of, loaded any code."""
    command: Sequence[str] = ()
    directory: str = ""
    root: str = ""
    """What goes before its paths, if it is in a container."""
    forked: int = 0
    """If that ancestor has ended, so that `started` is far too early: when it forked."""
