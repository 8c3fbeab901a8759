"""Sampling Numba's arrays and typed containers."""

from collections.abc import Callable
from typing import Any

from jitprof._native import lib
from jitprof.errors import warn_on_failure


def install(module: Any) -> Callable[[], None]:
    """Given either of the extension modules that allocate. Returns what removes the hooks."""
    if module.__name__ == "numba._helperlib":
        with warn_on_failure(
            "cannot follow Numba's typed containers, so their storage will be missing"
        ):
            if not lib.jp_numba_containers_hook(module.c_helpers["list_new"]):
                raise LookupError("its calls to malloc cannot be redirected")
    else:
        # Arrays come from CPython's raw allocator, so only their stacks tell them apart.
        with warn_on_failure("cannot find Numba's runtime, so its arrays will count as Python's"):
            lib.jp_heap_locate_numba(module.c_helpers["Allocate"])
    unhook: Callable[[], None] = lib.jp_numba_containers_unhook
    return unhook
