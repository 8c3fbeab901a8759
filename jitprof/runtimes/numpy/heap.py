"""Sampling the data of NumPy's arrays."""

from collections.abc import Callable
from typing import Any

from jitprof._native import lib
from jitprof.errors import warn_on_failure


def install(module: Any) -> Callable[[], None]:
    """Hook the default allocator, given the extension module. Returns what unhooks it."""
    # Each NumPy has a module in Python under the name that other versions give the extension.
    if not (module.__file__ or "").endswith((".py", ".pyc")):
        with warn_on_failure("cannot follow NumPy's allocator, so its arrays will be missing"):
            if not lib.jp_numpy_hook(id(module._ARRAY_API)):
                raise LookupError("it has no default handler")
    unhook: Callable[[], None] = lib.jp_numpy_unhook
    return unhook
