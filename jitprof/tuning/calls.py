"""Watching a program's calls of kernels from Python, and keeping copies of a few."""

import os
import threading
from collections.abc import Hashable
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numba.core import event
from numba.core.registry import CPUDispatcher

from jitprof.tuning.arguments import Call
from jitprof.tuning.definitions import is_users_kernel
from jitprof.tuning.subject import Subject

# The first few places also go to calls that differ only in a shape, a number or a first element.
_MOST_CALLS, _MOST_SIMILAR_CALLS, _LARGEST_SIMILAR = 12, 6, 2**26
_GROWTH, _LARGEST_COUNT = 1.25, 10**9
# Looking for negative elements takes a pass over the array.
_CALLS_SEARCHED, _LARGEST_SEARCHED = 64, 10**6


class _Compiles(event.Listener):  # type: ignore[misc]
    """The time for which any thread has held Numba's compiler lock."""

    seconds = _began = 0.0
    _depth = 0

    def on_start(self, _: object) -> None:
        self._began = self._began if self._depth else perf_counter()
        self._depth += 1

    def on_end(self, _: object) -> None:
        self._depth -= 1
        self.seconds += 0 if self._depth else perf_counter() - self._began


class _Copy(NamedTuple):
    call: Call
    pattern: Hashable
    size: int
    seconds: float = 0.0


class _Kernel:
    """It keeps a call for each pattern of arguments, and times the longest of the largest."""

    def __init__(self, dispatcher: Any) -> None:
        self.subject = Subject.of(dispatcher)
        self._count = self._largest = 0
        self._copies: dict[Hashable, _Copy] = {}
        self._timed: _Copy | None = None

    def before(
        self, dispatcher: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> _Copy | None:
        """Only a few calls are copied: new kinds, larger ones, and ever fewer of the others."""
        self._count += 1
        if self.subject.obstacle:
            return None
        values = (*args, *kwargs.values())
        size, pattern = sum(map(_size, values)), _pattern(values, self._count <= _CALLS_SEARCHED)
        is_new = pattern not in self._copies and len(self._copies) < _MOST_CALLS
        if not is_new and len(self._copies) < _MOST_SIMILAR_CALLS and size <= _LARGEST_SIMILAR:
            pattern = pattern, tuple(map(_detail, values))
            is_new = pattern not in self._copies
        is_due = self._count.bit_count() == 1 and self._count.bit_length() % 2 == 0
        if not (is_new or size > _GROWTH * self._largest or (is_due and size >= self._largest)):
            return None
        self._largest = max(self._largest, size)
        call = self.subject.copy_call(dispatcher, args, kwargs)
        return _Copy(call, pattern, size) if call else None

    def after(self, copy: _Copy, seconds: float | None) -> None:
        """For a call that returned. Its time is None if it compiled."""
        timed, copy = self._timed, copy._replace(seconds=seconds or 0.0)
        is_larger = not timed or copy.size > timed.size
        is_longer = bool(timed and copy.size >= timed.size and copy.seconds > timed.seconds)
        if is_longer or (is_larger and (seconds is None or not timed)):
            self._timed = timed = self._copies[copy.pattern] = copy
        self._copies.setdefault(copy.pattern, copy)
        ordered = sorted(self._copies.values(), key=lambda each: each is not timed)
        self.subject.calls = [each.call for each in ordered]


class Watcher:
    """Making one begins to watch. The calls of a forked child are not seen."""

    def __init__(self) -> None:
        self._kernels: dict[Any, _Kernel | None] = {}
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._compiles = _Compiles()
        event.register("numba:compiler_lock", self._compiles)
        call = CPUDispatcher.__call__

        def watched(dispatcher: Any, /, *args: Any, **kwargs: Any) -> Any:
            kernel = self._kernel(dispatcher) if os.getpid() == self._pid else None
            if kernel is None:
                return call(dispatcher, *args, **kwargs)
            copy = None
            # Numba will say what is wrong with arguments that do not fit.
            with self._lock, suppress(TypeError):
                copy = kernel.before(dispatcher, args, kwargs)
            began, compiled = perf_counter(), self._compiles.seconds
            result = call(dispatcher, *args, **kwargs)
            compiling = self._compiles.seconds - compiled
            seconds = max(0.0, perf_counter() - began - compiling)
            with self._lock:
                kernel.subject.seconds += seconds
                if copy:
                    kernel.after(copy, None if compiling else seconds)
            return result

        CPUDispatcher.__call__ = watched

    def subjects(self) -> list[Subject]:
        """The kernels that were called, the hottest first."""
        found = (each.subject for each in list(self._kernels.values()) if each)
        return sorted((x for x in found if x.calls or x.obstacle), key=lambda each: -each.seconds)

    def _kernel(self, dispatcher: Any) -> _Kernel | None:
        if dispatcher not in self._kernels:
            self._kernels[dispatcher] = _Kernel(dispatcher) if is_users_kernel(dispatcher) else None
        return self._kernels[dispatcher]


def _size(value: object) -> int:
    """A whole number may be a count of steps."""
    if isinstance(value, int | np.integer):
        return min(abs(int(value)), _LARGEST_COUNT)
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _detail(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, value.flat[:1].tobytes()
    return value if isinstance(value, int | float | str) else None


def _pattern(values: tuple[Any, ...], is_thorough: bool) -> Hashable:
    """What a rewrite's assumptions are about: types, signs, and which arrays have one owner."""
    owners: dict[int, int] = {}
    parts: list[Hashable] = []
    for each in values:
        if isinstance(each, np.ndarray):
            owner = owners.setdefault(id(each if each.base is None else each.base), len(owners))
            is_searched = (
                is_thorough and each.dtype.kind == "i" and 0 < each.size <= _LARGEST_SEARCHED
            )
            is_negative = is_searched and each.min() < 0
            parts.append((each.dtype, each.ndim, each.flags.c_contiguous, owner, is_negative))
        elif isinstance(each, int | float | np.integer | np.floating):
            parts.append((type(each).__name__, bool(each > 0), bool(each < 0), bool(each == 0)))
        else:
            parts.append(type(each).__name__)
    return tuple(parts)
