"""Following the GDB JIT list in which LLVM announces the ELF objects that it loads."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from jitprof._native import lib
from jitprof.authoring.unwind.objects import ObjectFunction
from jitprof.base.labels import Label
from jitprof.errors import warn_on_failure
from jitprof.runtimes.llvm.gdb_jit import DESCRIPTOR_SYMBOL, JitList, Labeler
from jitprof.runtimes.llvm.loaded_library import LoadedLibrary

# Whoever holds LLVM's lock for longer will update the list as it lets go. In the child of a fork,
# the holder may be gone for good.
LOCK_WAIT_SECONDS = 0.5

_labeler: Labeler | None = None


def set_labeler(labeler: Labeler) -> None:
    """Let a compiler that is built on llvmlite name the code."""
    global _labeler
    _labeler = labeler


def label(functions: Sequence[ObjectFunction]) -> Sequence[Label]:
    if _labeler:
        with warn_on_failure("some compiled functions will show under their symbols"):
            return _labeler(functions)
    return [function.plain_label() for function in functions]


def library(ffi: Any) -> LoadedLibrary:
    return LoadedLibrary(ffi.lib._lib, "LLVMPY_GetVersionInfo")


class Follower:
    """Looks at a JIT list at the end of every llvmlite call, while LLVM's lock is still held."""

    def __init__(self, ffi: Any, descriptor: int, reader: type[JitList] = JitList) -> None:
        self._lock = ffi.lib._lock._lock
        self._list = reader("llvmlite", descriptor, label)
        # `tuple` stands in for a function that does nothing, at less cost.
        ffi.register_lock_callback(tuple, self._list.update)

    def resume(self) -> None:
        if self._list.resume() and self._lock.acquire(timeout=LOCK_WAIT_SECONDS):
            try:
                self._list.update()
            finally:
                self._lock.release()

    def pause(self) -> None:
        self._list.pause()


class _Seeker:
    """Stands in for a follower until the list has been found, which takes its first entry."""

    def __init__(self, ffi: Any, find: Callable[[], int | None]) -> None:
        self._ffi, self._find = ffi, find
        self._follower: Follower | None = None
        self._is_paused = True
        ffi.register_lock_callback(tuple, self._look)

    def _look(self) -> None:
        if self._follower or sys.is_finalizing():
            return
        with warn_on_failure("llvmlite's code will show as unknown"):
            # A finalizer may have come here too, meanwhile.
            if (descriptor := self._find()) and not self._follower:
                self._follower = Follower(self._ffi, descriptor)
                if not self._is_paused:
                    self._follower.resume()

    def resume(self) -> None:
        self._is_paused = False
        lock = self._ffi.lib._lock._lock
        if self._follower:
            self._follower.resume()
        elif lock.acquire(timeout=LOCK_WAIT_SECONDS):
            try:
                self._look()
            finally:
                lock.release()

    def pause(self) -> None:
        self._is_paused = True
        if self._follower:
            self._follower.pause()


def install(ffi: Any) -> Follower | _Seeker:
    """Given the module `llvmlite.binding.ffi`."""
    if sys.platform == "win32" and not library(ffi).find(DESCRIPTOR_SYMBOL):
        from jitprof.runtimes.llvm.unexported_list import ListSearch

        return _Seeker(ffi, ListSearch(ffi.lib._lib).find)
    descriptor = library(ffi).address_of(DESCRIPTOR_SYMBOL)
    lib.jp_gdb_leave_to_adapter(descriptor)
    return Follower(ffi, descriptor)
