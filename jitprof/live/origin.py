"""How another process was started, which tells where its source files are."""

from collections.abc import Sequence
from typing import NamedTuple


class Origin(NamedTuple):
    """Fields that the system does not report keep their defaults."""

    started: int = 0
    """When it, or the ancestor that it is a fork of, started; in ns since the epoch."""
    command: Sequence[str] = ()
    directory: str = ""
    root: str = ""
    """The prefix of its paths, if it is in a container."""
    forked: int = 0
    """If that ancestor has ended, so that `started` is far too early: when it forked."""
