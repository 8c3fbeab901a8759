"""Following the GDB JIT list in which LLVM announces the ELF objects that it loads."""

import sys
from collections.abc import Callable
from functools import partial

from jitprof._native import lib
from jitprof.errors import warn_on_failure
from jitprof.runtimes.llvm.gdb_jit import DESCRIPTOR_SYMBOL, JitList
from jitprof.runtimes.llvmlite import binding


class ListFollower:
    """Updates a JIT list at the end of every llvmlite call, while LLVM's lock is still held.

    It has no list until `follow` gives it one.
    """

    def __init__(self) -> None:
        self._list: JitList | None = None
        self._find: Callable[[], int | None] | None = None
        self._is_paused = True

    def follow(self, descriptor: int, reader: type[JitList] = JitList) -> None:
        """Given the address of the list's descriptor. Call it once."""
        self._list = reader("llvmlite", descriptor, binding.label)
        _call_before_unlocking(self._list.update)
        if not self._is_paused:
            self.resume()

    def search(self, find: Callable[[], int | None]) -> None:
        """Call `find` after each llvmlite call, until it gives a descriptor to follow."""
        self._find = find
        _call_before_unlocking(partial(self._try_to_find, find))

    def resume(self) -> None:
        self._is_paused = False
        if self._list:
            if self._list.resume():
                binding.with_lock(self._list.update)
        elif self._find:
            binding.with_lock(partial(self._try_to_find, self._find))

    def pause(self) -> None:
        self._is_paused = True
        if self._list:
            self._list.pause()

    def _try_to_find(self, find: Callable[[], int | None]) -> None:
        if self._list or sys.is_finalizing():
            return
        with warn_on_failure("llvmlite's code will show as unknown"):
            # A finalizer may have come here too, meanwhile.
            if (descriptor := find()) and not self._list:
                self.follow(descriptor)


def _call_before_unlocking(callback: Callable[[], None]) -> None:
    # The first callback is for locking. `tuple` does nothing at less cost than a function would.
    binding.ffi().register_lock_callback(tuple, callback)


def install() -> ListFollower:
    """Raises LookupError if llvmlite's library has no JIT list."""
    follower, library = ListFollower(), binding.library()
    if sys.platform == "win32" and not library.find(DESCRIPTOR_SYMBOL):
        from jitprof.runtimes.llvm.unexported_list import ListSearch

        follower.search(ListSearch(binding.ffi().lib._lib).find)
    else:
        descriptor = library.address_of(DESCRIPTOR_SYMBOL)
        lib.jp_gdb_leave_to_adapter(descriptor)
        follower.follow(descriptor)
    return follower
