"""Timing two versions of a kernel against each other."""

import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from jitprof.tuning.arguments import Arguments, Call

_SHORTEST_BATCH = 200e-6
_FEWEST_ROUNDS, _MOST_ROUNDS, _TIMING_SECONDS = 7, 61, 0.5


class Timer:
    """Times calls on the same arguments. Calls that are very short are timed in batches."""

    def __init__(self, kernel: Callable[..., Any], call: Call) -> None:
        self._kernel, self.arguments, self.batch = kernel, Arguments(call), 1
        kernel(*self.arguments.values)
        self._changes = self.arguments.changes()
        self.batch = math.ceil(_SHORTEST_BATCH / max(min(self.seconds(), self.seconds()), 1e-7))

    def seconds(self, clock: Callable[[], float] = time.perf_counter) -> float:
        self.arguments.reset(*self._changes)
        kernel, values, began = self._kernel, self.arguments.values, clock()
        for _ in range(self.batch):
            kernel(*values)
        return (clock() - began) / self.batch


def gain(original: Any, rewritten: Any, call: Call, is_parallel: bool) -> tuple[float, float]:
    """The median ratio of times taken in turns, and how far its 95% interval reaches below it."""
    old, new = Timer(original, call), Timer(rewritten, call)
    new.arguments = old.arguments  # where an array lies can change a loop's speed
    # CPU time leaves out the waits for a busy processor, but it misses other threads' work.
    began = time.process_time() - time.thread_time()
    both = old.seconds() * old.batch + new.seconds() * new.batch
    is_alone = time.process_time() - time.thread_time() - began < both / 100
    is_exact = is_alone and not is_parallel and sys.platform != "win32"
    clock = time.thread_time if is_exact else time.perf_counter
    ratios: list[float] = []
    end = time.perf_counter() + _TIMING_SECONDS
    while len(ratios) < (_MOST_ROUNDS if time.perf_counter() < end else _FEWEST_ROUNDS):
        order = (old, new) if len(ratios) % 2 else (new, old)
        times = {each: each.seconds(clock) for each in order}
        ratios.append(times[old] / times[new])
    ratios.sort()
    rank = max(0, round(len(ratios) / 2 - math.sqrt(len(ratios))) - 1)
    return statistics.median(ratios), statistics.median(ratios) - ratios[rank]
