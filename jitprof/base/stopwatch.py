"""Timing a thread, and separating its blocked time from its time in the run queue."""

from _thread import get_ident
from time import perf_counter_ns, thread_time_ns
from typing import NamedTuple

from jitprof.base.system import thread_scheduling


class Lap(NamedTuple):
    wall_ns: int
    cpu_ns: int
    waited_ns: int
    """Time off the CPU, less any that it is known to have spent in the run queue."""


class Stopwatch:
    """Times the thread that makes it. Only that thread may `read` it."""

    def __init__(self) -> None:
        self._thread = get_ident()
        self._scheduling = thread_scheduling()
        self._wall_ns, self._cpu_ns = perf_counter_ns(), thread_time_ns()

    @property
    def is_on_own_thread(self) -> bool:
        return get_ident() == self._thread

    def read(self) -> Lap:
        """The times since it was made."""
        wall_ns, cpu_ns = perf_counter_ns() - self._wall_ns, thread_time_ns() - self._cpu_ns
        waited_ns = wall_ns - cpu_ns
        if (before := self._scheduling) and (now := thread_scheduling()):
            queued_ns, blocks = now[0] - before[0], now[1] - before[1]
            # If it never blocked, the rest is steal time.
            waited_ns = waited_ns - queued_ns if blocks else 0
        return Lap(wall_ns, cpu_ns, max(0, waited_ns))
