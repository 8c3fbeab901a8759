"""Noticing at once that Numba has compiled, through its public events."""

import sys
from contextlib import ExitStack

from jitprof.errors import warn_on_failure

# Every compile and every load from a cache takes this lock, in whichever thread.
_EVENT = "numba:compiler_lock"


def watch(until: ExitStack) -> list[object] | None:
    """A list that grows at each compile, until the stack closes. None if Numba is not imported."""
    events = sys.modules.get("numba.core.event")
    if events is None:
        return None
    with warn_on_failure("cannot follow Numba's events, so a benchmark may time a late compile"):
        seen: list[object] = until.enter_context(events.install_recorder(_EVENT)).buffer
        return seen
    return []
