"""Hooking the allocators that runtimes have of their own, while memory is tracked.

A runtime that has one has a `heap.py`. Its `install(module)` is called with each module that is
listed for it here, once the program has imported that, and returns what removes its hooks.
"""

from collections.abc import Callable
from types import ModuleType

from jitprof.core.hooks import ImportWatcher
from jitprof.runtimes import part_of

_HEAPS = {
    "numpy": ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath"),
    "numba": ("numba.core.runtime._nrt_python", "numba._helperlib"),
}

_removers: list[Callable[[], None]] = []


def follow() -> None:
    """Hook the heap of each runtime that the program has imported, or imports until `unfollow`."""
    _imports.await_modules(_HEAPS)
    _imports.start()


def unfollow() -> None:
    """Remove all the hooks."""
    _imports.stop()
    while _removers:
        _removers.pop()()


def _install(runtime: str, module: ModuleType) -> None:
    _removers.append(part_of(runtime, "heap").install(module))


_imports = ImportWatcher(_install)
