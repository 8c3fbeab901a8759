"""Timing and profiling a function's steady state."""

import inspect
import math
import os
from collections.abc import Callable, Mapping
from itertools import repeat
from numbers import Integral, Real
from time import perf_counter, process_time
from typing import Any, NamedTuple

from jitprof.base.rates import DEFAULT_RATE
from jitprof.errors import UsageError
from jitprof.harness.compiles import CompileWatch
from jitprof.harness.recording import recorder_for
from jitprof.harness.result import Benchmark
from jitprof.harness.rounds import RoundCounter, at_varying_depth

_DEFAULT_SECONDS = 1.0
# A saved recording may be compared. These give enough samples to tell a change of 15% from 10% in a
# function with a third of the time.
_SAVED_RATE, _SAVED_SECONDS = 4999, 2.5
_LONGEST_SAVED_SECONDS = 4 * _SAVED_SECONDS
_FEWEST_CALLS = 3
_LONGEST_WARM_UP = 0.1
# Timing a batch costs some 0.3 µs.
_SHORTEST_BATCH = 50e-6
_FEWEST_BATCHES = 100
_MOST_TIMES = 10_000


class _Limits(NamedTuple):
    seconds: float
    calls: int | None
    cpu_seconds: float = 0.0
    steady_seconds: float = 0.0
    """On a busy machine the calls go on past `seconds`, until they have had both of these."""


def benchmark(
    function: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    seconds: float | None = None,
    calls: int | None = None,
    rate: int | None = None,
    mode: str = "cpu",
    path: str | os.PathLike[str] | None = None,
) -> Benchmark:
    """Call `function(*args, **kwargs)` until it has stopped compiling, then time and profile it.

    The timed calls go on for `seconds` or number `calls`, whichever ends first; by default for one
    second. If one of them compiles, they begin again. `rate`, `mode` and `path` are `Profiler`'s.
    With a `path`, the default time and rate are higher, so that recordings can be compared.
    """
    _check(function, kwargs, seconds, calls)
    if rate is None:
        rate = DEFAULT_RATE if path is None else _SAVED_RATE
    keywords = dict(kwargs or {})

    def time_calls(count: int) -> float:
        return _time_calls(function, args, keywords, count)

    with recorder_for(path, rate, mode) as recorder, CompileWatch() as watch:
        limits = _limits(seconds, calls, mode, recorder.saves_file)
        with recorder.phase():
            value = function(*args, **keywords)
        timed = None
        while timed is None:
            with recorder.phase():
                batch = _warm_up(time_calls, watch, limits.seconds, calls)
            with recorder.phase():
                counter = RoundCounter() if recorder.saves_file else None
                timed = _measure(time_calls, watch, limits, batch, counter)
                rounds = counter.finish() if counter else []
        times, count, total = timed
        name = str(getattr(function, "__qualname__", None) or type(function).__qualname__)
        recorded = recorder.finish(count, rounds)
        return Benchmark(name, tuple(times), count, total / count, value, recorded)


def _limits(seconds: float | None, calls: int | None, mode: str, is_saved: bool) -> _Limits:
    if seconds is not None or calls is not None:
        return _Limits(math.inf if seconds is None else seconds, calls)
    if not is_saved:
        return _Limits(_DEFAULT_SECONDS, None)
    cpu_seconds = _SAVED_SECONDS if mode == "cpu" else 0.0
    return _Limits(_SAVED_SECONDS, None, cpu_seconds, _SAVED_SECONDS / 2)


def _time_calls(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], count: int
) -> float:
    """The default views fold this frame and its callers away."""
    iterations = repeat(None, count)
    start = perf_counter()
    if kwargs:
        for _ in iterations:
            function(*args, **kwargs)
    else:
        for _ in iterations:
            function(*args)
    return perf_counter() - start


def _warm_up(
    time_calls: Callable[[int], float], watch: CompileWatch, seconds: float, calls: int | None
) -> int:
    """Call until nothing has compiled for a while. Returns how many calls to time at once."""
    largest = math.inf if calls is None else calls // _FEWEST_BATCHES
    batch, quiet_calls, quiet_seconds = 1, 0, 0.0
    while quiet_seconds < min(seconds / 10, _LONGEST_WARM_UP) and quiet_calls != calls:
        count = batch if calls is None else min(batch, calls - quiet_calls)
        taken = time_calls(count)
        if watch.has_compiled():
            quiet_calls, quiet_seconds = 0, 0.0
            continue
        quiet_calls, quiet_seconds = quiet_calls + count, quiet_seconds + taken
        if taken < _SHORTEST_BATCH and count == batch and 2 * batch <= largest:
            batch *= 2
    return batch


def _measure(
    time_calls: Callable[[int], float],
    watch: CompileWatch,
    limits: _Limits,
    batch: int,
    counter: RoundCounter | None,
) -> tuple[list[float], int, float] | None:
    """Seconds per call of each batch, the calls and their seconds; or None if one compiled."""
    times: list[float] = []
    made, total, calls = 0, 0.0, limits.calls
    began, cpu_end = perf_counter(), process_time() + limits.cpu_seconds
    seconds = limits.seconds

    def has_time_left() -> bool:
        nonlocal seconds
        passed = perf_counter() - began
        if passed >= seconds and limits.steady_seconds and counter:
            lacking = max(
                cpu_end - process_time(), limits.steady_seconds - counter.steady_seconds()
            )
            seconds = min(passed + lacking, _LONGEST_SAVED_SECONDS)
        return passed < seconds

    while made != calls and (made < _FEWEST_CALLS or has_time_left()):
        if len(times) == _MOST_TIMES:
            times = [(times[at] + times[at + 1]) / 2 for at in range(0, _MOST_TIMES, 2)]
            batch *= 2
        count = batch if calls is None else min(batch, calls - made)
        taken = at_varying_depth(len(times) if counter else 0, time_calls, count)
        if watch.has_compiled():
            return None
        times.append(taken / count)
        made, total = made + count, total + taken
        if counter:
            counter.add(count)
    return times, made, total


def _check(function: object, kwargs: object, seconds: Any, calls: Any) -> None:
    if not callable(function):
        raise UsageError(f"benchmark needs a function, not a {type(function).__name__}")
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(is_lazy(function) for is_lazy in lazy):
        raise UsageError(
            "calling a generator or coroutine function runs none of it; "
            "benchmark a function that runs it to its end"
        )
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise UsageError(f"kwargs must be a mapping, not a {type(kwargs).__name__}")
    if seconds is not None and not _is_positive(seconds, Real):
        raise UsageError(f"seconds must be a number above 0, not {seconds!r}")
    if calls is not None and not _is_positive(calls, Integral):
        raise UsageError(f"calls must be a whole number from 1 up, not {calls!r}")


def _is_positive(value: Any, kind: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and 0 < value < math.inf
