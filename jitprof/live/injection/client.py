"""Visits, on the system that has them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["can_be_visited", "reaching"]

if sys.platform == "linux":
    from jitprof.live.injection.client_linux import can_be_visited, reaching
else:

    def can_be_visited(pid: int) -> bool:
        return False

    @contextmanager
    def reaching(pid: int, memory: bool = False) -> Iterator[None]:
        """The process must be listening already."""
        yield
