"""Noticing at once that Numba has compiled, through its public events."""

import sys
from typing import Any, Self

from jitprof.core.hooks import surviving
from jitprof.errors import UsageError

# Every compile and every load from a cache takes this lock, in whichever thread.
_EVENT = "numba:compiler_lock"
_MOST_COMPILING_CALLS = 100


class CompileWatch:
    def __init__(self) -> None:
        self._module: Any = None
        self._listener: Any = None
        self._events: list[object] = []
        self._compiling_calls = 0

    def __enter__(self) -> Self:
        self._listen()
        return self

    def __exit__(self, *_: object) -> None:
        if self._listener is not None:
            self._module.unregister(_EVENT, self._listener)

    def has_compiled(self) -> bool:
        """Since the last time of asking. A call that imported Numba may have compiled unheard."""
        if not (self._events or (self._module is None and self._listen())):
            return False
        self._events.clear()
        self._compiling_calls += 1
        if self._compiling_calls > _MOST_COMPILING_CALLS:
            raise UsageError(
                f"the function has no steady state: {_MOST_COMPILING_CALLS} of its calls compiled; "
                "jitprof run shows what is compiled again and again"
            )
        return True

    def _listen(self) -> bool:
        self._module = sys.modules.get("numba.core.event")
        if self._module is None:
            return False
        with surviving("cannot follow Numba's events, so a benchmark may time a late compile"):
            listener = self._module.RecordingListener()
            self._events = listener.buffer
            self._module.register(_EVENT, listener)
            self._listener = listener
        return True
