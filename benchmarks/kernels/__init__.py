"""Numba kernels with a known cause of slowness, and healthy ones. The labels are model-labelled.

Each module is one style of code, and has a list `CASES`. `benchmarks/advice.py` proves each label
by timing its fix, and scores the findings and `tune` against them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Case(NamedTuple):
    kernel: Callable[..., Any]
    arguments: Callable[[], tuple[Any, ...]]
    """Makes fresh arguments, the same each time, for a call of a few milliseconds."""
    cause: str | None = None
    """The main reason why it is slow, or None if it is healthy."""
    fixed: Callable[..., Any] | None = None
    """The best known fix for that cause. It gives the same results."""
    also: tuple[str, ...] = ()
    """Other causes that are true of it, and so would be no false finding."""
    has_rewrite: bool = False
    """Whether the fix is one of the rewrites that `tune` documents."""
    fixed_arguments: Callable[[], tuple[Any, ...]] | None = None
    """For a fix that needs its data in another form."""
    environment: tuple[tuple[str, str], ...] = ()
    """Variables that the process must start with, for the slow kernel only."""
