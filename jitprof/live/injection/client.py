"""The client's side of an injection. Only Linux has one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["can_inject", "ensure_listening"]

if sys.platform == "linux":
    from jitprof.live.injection.client_linux import can_inject, ensure_listening
else:

    def can_inject(pid: int) -> bool:
        return False

    @contextmanager
    def ensure_listening(pid: int, memory: bool = False) -> Iterator[None]:
        """The process must be listening already."""
        yield
