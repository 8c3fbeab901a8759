"""Compiling once more, for its lines, a function that the user's cache already has.

A plain run would only load it. So whatever the compile does to the functions that it calls is
undone: they take their globals, and count their hits and misses, when the program needs them.
"""

import contextlib
import copy
import itertools
import os
import warnings
from collections.abc import Iterator
from typing import Any

from jitprof.core.hooks import Patch, observe, require_functions
from jitprof.errors import warn_on_failure
from jitprof.recording.compiles import Trait
from jitprof.runtimes.numba import identity
from jitprof.runtimes.numba.internals import MISMATCH, core, is_numba_file
from jitprof.runtimes.numba.requests import Request, current_request
from jitprof.runtimes.numba.timeline import timeline


class IrreversibleError(BaseException):
    """The compile would add a loop to the ufunc that this names. Typing swallows any Exception."""


class _Snapshot:
    """A dispatcher before a recompile needed it."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher
        self._results = list(dispatcher.overloads.values())
        tables = (
            dispatcher._cache_hits,
            dispatcher._cache_misses,
            dispatcher._compiler._failed_cache,
        )
        self._tables = [(table, copy.copy(table)) for table in tables]

    def restore(self) -> None:
        dispatcher = self._dispatcher
        if not dispatcher._can_compile:  # It was made meanwhile, with all its signatures.
            return
        _withdrawn.extend(list(dispatcher.overloads.values())[len(self._results) :])
        dispatcher._reset_overloads()
        if not self._results:
            identity.forget(dispatcher)
        for result in self._results:
            dispatcher.add_overload(result)
        for table, earlier in self._tables:
            table.clear()
            table.update(earlier)


# Only the holder of Numba's compiler lock touches these.
_under_way: list[Request] = []
_snapshots: list[_Snapshot] = []
_withdrawn: list[Any] = []
"""Kept, because code that was compiled against them may use their environments."""


def install() -> None:
    """Raises if this Numba's dispatchers could not be restored."""
    require_functions(core("dispatcher")._DispatcherBase, "_reset_overloads")
    observe(core("caching").NullCache, "load_overload", on_look_up, MISMATCH)


def is_under_way() -> bool:
    """Whether the holder of Numba's compiler lock is in `own_compile`."""
    return bool(_under_way)


@contextlib.contextmanager
def own_compile(request: Request) -> Iterator[None]:
    """A context in which compiles are recorded as jitprof's, are quiet and leave no trace.

    A compile in it may raise `IrreversibleError`.
    """
    identities: Any = core("bytecode").FunctionIdentity
    # Symbols are numbered from 1 in every process. If the user's entry has to be loaded after all,
    # LLVM would bind its calls to any symbols of the same name that this compile left behind.
    own_ids = itertools.count(2**40 + int.from_bytes(os.urandom(5)))
    numbering = Patch(identities, "_unique_ids", lambda _: own_ids)
    span = None
    if timeline.spans:
        span = timeline.open(request.label(), Trait.OWN_RECOMPILE)
        span.awaits_pipeline = not request.kernel
    _under_way.append(request)
    try:
        numbering.apply()
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        numbering.undo()
        _under_way.pop()
        if span:
            timeline.close(span)
        while _snapshots and not _under_way:
            with warn_on_failure(MISMATCH):
                _snapshots.pop().restore()


def on_look_up(*_: object, **__: object) -> None:
    """Call it at each look-up in a cache, which comes before any change to its dispatcher."""
    request = current_request() if _under_way else None
    if request is None or is_numba_file(request.function.__code__.co_filename):
        return
    if request.dispatcher is not None:
        _snapshots.append(_Snapshot(request.dispatcher))
    elif request.is_for_ufunc:
        # A ufunc cannot lose a loop, and casts later arguments to the loops that it has.
        raise IrreversibleError(request.function.__qualname__)
