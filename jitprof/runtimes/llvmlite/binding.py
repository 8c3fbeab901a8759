"""What all the ways of following llvmlite share: its library, its lock, and naming its code."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from jitprof.authoring.unwind.objects import ObjectFunction
from jitprof.base.labels import Label
from jitprof.errors import warn_on_failure
from jitprof.runtimes.llvm.gdb_jit import Labeler
from jitprof.runtimes.llvm.loaded_library import LoadedLibrary

WARNING = "some of llvmlite's code will show as unknown"

# Whoever holds LLVM's lock for longer will do the work on releasing it. In the child of a fork, the
# holder may be gone for good.
_LOCK_WAIT_SECONDS = 0.5


class client:
    """What a compiler that is built on llvmlite, if any, has said of itself."""

    labeler: Labeler | None = None
    cache_module: str | None = None
    """The module of its engines' object cache, if it finalizes at once all that comes from that."""


def ffi() -> Any:
    """The module through which llvmlite makes every call of LLVM."""
    return sys.modules["llvmlite.binding.ffi"]


def library() -> LoadedLibrary:
    """The shared library that holds llvmlite's LLVM."""
    return LoadedLibrary(ffi().lib._lib, "LLVMPY_GetVersionInfo")


def with_lock(work: Callable[[], None]) -> None:
    """Call `work` with LLVM's lock held, or not at all if that is busy. A failure only warns."""
    with warn_on_failure(WARNING):
        lock = ffi().lib._lock._lock
        if lock.acquire(timeout=_LOCK_WAIT_SECONDS):
            try:
                work()
            finally:
                lock.release()


def label(functions: Sequence[ObjectFunction]) -> Sequence[Label]:
    """A `Labeler` that asks the client, and falls back on the symbols."""
    if client.labeler:
        with warn_on_failure("some compiled functions will show under their symbols"):
            return client.labeler(functions)
    return [function.plain_label() for function in functions]
