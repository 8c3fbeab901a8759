"""Noticing at once that a runtime has compiled."""

from contextlib import ExitStack

from jitprof.errors import UsageError
from jitprof.runtimes.lookup import runtimes

_MOST_COMPILING_CALLS = 100


class CompileWatch(ExitStack):
    """Watches from when it is made, until it is left as a context."""

    def __init__(self) -> None:
        super().__init__()
        self._unwatched = [each.watch_compiles for each in runtimes() if each.watch_compiles]
        self._events: list[list[object]] = []
        self._compiling_calls = 0
        self._watch_new_runtimes()

    def has_compiled(self) -> bool:
        """Since the last time of asking. A call that imported a runtime counts as a compile."""
        if not (self._watch_new_runtimes() or any(self._events)):
            return False
        for events in self._events:
            events.clear()
        self._compiling_calls += 1
        if self._compiling_calls > _MOST_COMPILING_CALLS:
            raise UsageError(
                f"the function has no steady state: {_MOST_COMPILING_CALLS} of its calls compiled; "
                "jitprof run shows what is compiled again and again"
            )
        return True

    def _watch_new_runtimes(self) -> bool:
        watched = len(self._events)
        for watch in list(self._unwatched):
            if (events := watch(self)) is not None:
                self._unwatched.remove(watch)
                self._events.append(events)
        return len(self._events) > watched
