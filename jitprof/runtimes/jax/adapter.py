"""Naming XLA's kernels, which come through a GDB JIT list, after their JAX functions."""

import os
import sys
from types import ModuleType
from typing import Any

from jitprof._native import ffi, lib
from jitprof.base import host
from jitprof.core.hooks import After, observe
from jitprof.core.native_calls import c_string

_WARNING = "JAX's kernels will show without the names of their functions"


class _Compiles:
    """XLA loads kernels on threads of its own, so only time ties them to a compile."""

    def __init__(self, folder: str) -> None:
        self._folder = os.fsencode(os.path.join(folder, ""))
        self._under_way: set[object] = set()
        host.register_at_fork(after_in_child=self._under_way.clear)

    def begin(self, computation: Any, *_arguments: object, **_options: object) -> After:
        token = object()
        source = _source_of(computation)

        def end(_result: object, _error: object) -> None:
            self._name_nothing()
            self._under_way.discard(token)

        self._under_way.add(token)
        if self._under_way == {token}:
            lib.jp_gdb_name_source(self._folder, *source)
        # Asked again, since another thread may have begun meanwhile.
        if self._under_way != {token}:
            self._name_nothing()
        return end

    def _name_nothing(self) -> None:
        lib.jp_gdb_name_source(self._folder, ffi.NULL, ffi.NULL, 0)


def _source_of(computation: Any) -> tuple[Any, Any, int]:
    """The function's name, file and first line, from JAX's "name at file:line"."""
    arguments = computation.compile_args["all_args_info"]
    if arguments is None:
        return ffi.NULL, ffi.NULL, 0
    name, _, place = arguments.debug_info.func_src_info.partition(" at ")
    file, _, line = place.rpartition(":")
    if not (file and line.isdecimal()):
        return c_string(name), ffi.NULL, 0
    return c_string(name), c_string(file), int(line)


def install(pxla: ModuleType) -> None:
    lib.jp_gdb_search()
    compiles = _Compiles(sys.modules["jaxlib"].__path__[0])
    observe(pxla.MeshComputation, "compile", compiles.begin, _WARNING)
