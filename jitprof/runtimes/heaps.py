"""NumPy's and Numba's arrays and containers, from whenever the program imports those."""

import sys
from collections.abc import Callable
from typing import Any

from jitprof._native import lib
from jitprof.core.hooks import ImportWatcher, surviving
from jitprof.runtimes import is_imported


def _hook_numpy(module: Any) -> None:
    with surviving("cannot follow NumPy's allocator, so its arrays will be missing"):
        if not lib.jp_numpy_hook(id(module._ARRAY_API)):
            raise LookupError("it has no default handler")


def _locate_numba(module: Any) -> None:
    """Numba takes its blocks from CPython's raw allocator, so only their stacks tell them apart."""
    with surviving("cannot find Numba's runtime, so its arrays will count as Python's"):
        lib.jp_heap_locate_numba(module.c_helpers["Allocate"])


def _hook_containers(module: Any) -> None:
    with surviving("cannot follow Numba's typed containers, so their storage will be missing"):
        if not lib.jp_numba_containers_hook(module.c_helpers["list_new"]):
            raise LookupError("its calls to malloc cannot be redirected")


_Adapter = Callable[[Any], None]
_ADAPTERS: dict[str, _Adapter] = {
    "numpy._core._multiarray_umath": _hook_numpy,
    "numpy.core._multiarray_umath": _hook_numpy,
    "numba.core.runtime._nrt_python": _locate_numba,
    "numba._helperlib": _hook_containers,
}
_awaited: dict[str, _Adapter] = {}


def follow() -> None:
    _awaited.update(_ADAPTERS)
    _imports.start()
    _meet_arrivals()


def unfollow() -> None:
    _imports.stop()
    lib.jp_numpy_unhook()
    lib.jp_numba_containers_unhook()


def _meet_arrivals() -> None:
    for name in list(_awaited):
        # Of two threads that get here, only one pops the name.
        if is_imported(name) and (adapter := _awaited.pop(name, None)):
            module = sys.modules[name]
            # Each NumPy has a stand-in, written in Python, under the other versions' name.
            if not (module.__file__ or "").endswith((".py", ".pyc")):
                adapter(module)


_imports = ImportWatcher(_meet_arrivals)
