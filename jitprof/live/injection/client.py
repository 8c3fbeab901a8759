"""The client's side of an injection. Only Linux has one."""

import sys
from contextlib import AbstractContextManager, nullcontext

__all__ = ["can_inject", "ensure_listening"]

if sys.platform == "linux":
    from jitprof.live.injection.client_linux import can_inject, ensure_listening
else:

    def can_inject(pid: int) -> bool:
        return False

    def ensure_listening(pid: int, memory: bool = False) -> AbstractContextManager[None]:
        return nullcontext()  # the process must be listening already
