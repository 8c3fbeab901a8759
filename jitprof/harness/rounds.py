"""Measuring the machine's speed between the calls of a benchmark."""

import time
from collections.abc import Callable, Sequence
from itertools import count, pairwise
from statistics import fmean

from jitprof._native import lib
from jitprof.base.stopwatch import Stopwatch
from jitprof.recording.rounds import MOST_ROUNDS, Round

# Reference work takes a thirtieth of this.
_INTERVAL = 0.01
_MOST_REPEATS = 25
_MOST_KEPT = 1000
_DEPTHS = 8
# Changing this work needs a new REFERENCE_VERSION.
_INTERPRETED_NUMBERS = range(1000, 2200)
_ATTEMPTS = 3
_STEADY_WITHIN = 0.02


class RoundCounter:
    """Counts calls, and every so often runs the reference work with the profiler paused."""

    def __init__(self) -> None:
        self._rounds: list[Round] = []
        self._interval, self._steps = _INTERVAL, count()
        self._begin_round()

    def add(self, calls: int) -> None:
        """Call it when these calls have returned, outside any code that times them."""
        self._calls += calls
        if time.perf_counter() - self._began >= self._interval:
            self._end_round()

    def steady_seconds(self) -> float:
        """How long the calls have had a core to themselves, or shared one at a steady cost.

        Alone, the reference times cluster at their lowest. On a shared core they scatter.
        """
        ratios = [each.throughput_ns / each.latency_ns for each in self._rounds]
        limit = sorted(ratios)[len(ratios) // 10] * (1 + _STEADY_WITHIN) if ratios else 0
        rounds = zip(self._rounds, ratios, strict=True)
        return sum(each.wall_ns for each, ratio in rounds if ratio <= limit) * 1e-9

    def finish(self) -> list[Round]:
        """Rounds of about equal length, which hold every call."""
        if self._calls:
            self._end_round()
        return _merged(self._rounds, MOST_ROUNDS)

    def _begin_round(self) -> None:
        self._calls, self._stopwatch, self._began = 0, Stopwatch(), time.perf_counter()

    def _end_round(self) -> None:
        lap = self._stopwatch.read()
        repeats = min(max(1, int(lap.wall_ns * 1e-9 / _INTERVAL)), _MOST_REPEATS)
        lib.jitprof_pause()
        try:
            times = _means([self._time_reference() for _ in range(repeats)])
            # The record must be in order, even if the system's clock is set back.
            now = max([time.time_ns(), *(each.end_ns for each in self._rounds[-1:])])
            if all(times):  # a coarse clock may give 0
                row = now, self._calls, lap.wall_ns, lap.cpu_ns, *times, lap.waited_ns
                self._rounds.append(Round._make(row))
            if len(self._rounds) == _MOST_KEPT:
                self._rounds = _merged(self._rounds, _MOST_KEPT // 2)
                self._interval *= 2
        finally:
            lib.jitprof_resume()
        self._begin_round()

    def _time_reference(self) -> tuple[int, int, int]:
        native = lib.jp_reference_run()
        interpreted = at_varying_depth(next(self._steps), _time_interpreter, _ATTEMPTS)
        return native.latency_ns, native.throughput_ns, round(interpreted * 1e9)


def at_varying_depth(step: int, timed: Callable[[int], float], argument: int) -> float:
    """`timed(argument)`, under a number of native frames that changes with `step`.

    Where the stack lies can slow a loop by a fifth, and differs from process to process. Calls at
    several depths average that out.
    """
    if not step % _DEPTHS:
        return timed(argument)
    [seconds] = map(at_varying_depth, [step - 1], [timed], [argument])
    return seconds


def _time_interpreter(attempts: int) -> float:
    """A busy machine can slow the interpreter by a tenth, and compiled loops not at all."""
    times = []
    for _ in range(attempts):
        began, total = time.perf_counter(), 0
        for number in _INTERPRETED_NUMBERS:
            total += number
        times.append(time.perf_counter() - began)
    return min(times)


def _merged(rounds: Sequence[Round], most: int) -> list[Round]:
    parts = min(len(rounds), most)
    edges = [len(rounds) * at // parts for at in range(parts + 1)] if parts else []
    return [_joined(rounds[start:end]) for start, end in pairwise(edges)]


def _joined(rounds: Sequence[Round]) -> Round:
    latency, throughput, interpreter = _means([each.reference_ns for each in rounds])
    return Round(
        rounds[-1].end_ns,
        sum(each.calls for each in rounds),
        sum(each.wall_ns for each in rounds),
        sum(each.cpu_ns for each in rounds),
        latency,
        throughput,
        interpreter,
        sum(each.waited_ns for each in rounds),
    )


def _means(rows: Sequence[Sequence[int]]) -> list[int]:
    return [round(fmean(column)) for column in zip(*rows, strict=True)]
