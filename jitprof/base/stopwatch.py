"""Timing a thread, and telling its own waits from a busy machine's."""

from _thread import get_ident
from time import perf_counter_ns, thread_time_ns
from typing import NamedTuple

from jitprof.base.system import thread_scheduling


class Lap(NamedTuple):
    wall_ns: int
    cpu_ns: int
    waited_ns: int
    """Off the CPU, less the time that it is known to have been ready to run."""


class Stopwatch:
    """Of the thread that makes it."""

    def __init__(self) -> None:
        self._thread = get_ident()
        self._scheduling = thread_scheduling()
        self._wall_ns, self._cpu_ns = perf_counter_ns(), thread_time_ns()

    @property
    def is_this_threads(self) -> bool:
        return get_ident() == self._thread

    def read(self) -> Lap:
        wall_ns, cpu_ns = perf_counter_ns() - self._wall_ns, thread_time_ns() - self._cpu_ns
        waited_ns = wall_ns - cpu_ns
        if (before := self._scheduling) and (now := thread_scheduling()):
            queued_ns, blocks = now[0] - before[0], now[1] - before[1]
            # If it never blocked, the rest went to a hypervisor.
            waited_ns = waited_ns - queued_ns if blocks else 0
        return Lap(wall_ns, cpu_ns, max(0, waited_ns))
