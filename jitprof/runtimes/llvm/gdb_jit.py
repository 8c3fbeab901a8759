"""GDB's JIT interface: the list in which a runtime announces the object files it loads.

descriptor: version, action, relevant_entry, first_entry
                                                 │
entry, newest first:  next, previous, object_address, object_size

The native core follows the list of any library. This reader is for a runtime whose lock can be
taken: it needs no change to the runtime's code, and lets Python name the functions.
"""

import ctypes
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from jitprof.authoring.registry import Image
from jitprof.authoring.unwind.objects import ObjectFunction, RegisteredObject, read_functions
from jitprof.base import host
from jitprof.base.labels import Label
from jitprof.errors import warn_on_failure
from jitprof.runtimes.llvm import call_stubs

Labeler = Callable[[Sequence[ObjectFunction]], Sequence[Label]]
"""Labels functions that were found together, given oldest first."""

DESCRIPTOR_SYMBOL = "__jit_debug_descriptor"
_DESCRIPTOR = struct.Struct("=IIQQ")
_ENTRY = struct.Struct("=16xQQ")
_VERSION = 1
_ACTION_REGISTER = 1
_ACTION_UNREGISTER = 2

# All of memory, to be read by indexing, which unlike a call cannot start the garbage collector.
_BYTES = (ctypes.c_char * sys.maxsize).from_address(0)
_WORDS = (ctypes.c_uint64 * (sys.maxsize // 8)).from_address(0)


class _Descriptor(NamedTuple):
    version: int
    action: int
    relevant_entry: int
    first_entry: int

    @staticmethod
    def parse(data: bytes) -> "_Descriptor":
        return _Descriptor(*_DESCRIPTOR.unpack(data))


class _ListChanged(Exception):
    """A finalizer or a signal handler called the runtime while its list was being read."""


class JitList:
    """Keeps the registry in step with one list.

    Call `update` after everything that may change the list, and before the next change, with
    other threads kept out of the runtime. Entries are known by address, and addresses get reused.
    """

    def __init__(self, runtime: str, descriptor_address: int, labeler: Labeler) -> None:
        """It begins paused. Raises ValueError for an unknown version of the list."""
        self._descriptor = (ctypes.c_char * _DESCRIPTOR.size).from_address(descriptor_address)
        version = _Descriptor.parse(self._descriptor.raw).version
        if version != _VERSION:
            raise ValueError(f"its JIT list is version {version}, not {_VERSION}")
        self._labeler = labeler
        self._guard = warn_on_failure(f"some of {runtime}'s code will show as unknown")
        self._seen = b""
        """The descriptor when the list was last read; empty if all of it must be read again."""
        self._registered: dict[int, RegisteredObject] = {}
        self._waiting: dict[int, None] = {}
        """Entries yet to be registered, oldest first."""
        self._paused = True
        self._updating = False
        self._changed_meanwhile = False
        self._grew_meanwhile = False

    def pause(self) -> None:
        """Leave new objects waiting. Freed ones are still closed."""
        self._paused = True

    def resume(self) -> bool:
        """Register new objects again, and say whether some need an `update`."""
        self._paused = False
        if self._waiting:
            self._seen = b""
        return not self._seen

    def update(self) -> None:
        """Register what is new and close what is gone. A failure only warns."""
        if self._descriptor.raw != self._seen:
            with self._guard:
                self._follow_change()

    def _follow_change(self) -> None:
        if sys.is_finalizing():
            return
        if self._updating:
            self._changed_meanwhile = True
            self._grew_meanwhile |= (
                _Descriptor.parse(self._descriptor.raw).action == _ACTION_REGISTER
            )
            return
        try:
            self._updating = True
            while not self._catch_up():
                self._seen = b""
        except BaseException:
            self._seen = b""
            raise
        finally:
            self._updating = False

    def _catch_up(self) -> bool:
        """Try once to get in step, and say whether the list stayed unchanged meanwhile."""
        self._changed_meanwhile = False
        if self._grew_meanwhile:
            # A new entry may have the address of one that was freed unseen.
            self._grew_meanwhile = False
            self._forget(self._known())
        try:
            self._read_entries()
            if not self._paused:
                self._register_waiting()
        except _ListChanged:
            return False
        return not self._changed_meanwhile

    def _read_entries(self) -> None:
        before, self._seen = self._seen, self._descriptor.raw
        now = _Descriptor.parse(self._seen)
        if before and now.action == _ACTION_UNREGISTER and self._forget_if_alone(now):
            return
        # New entries go in front, so the rest need not be read again.
        grew = before and now.action == _ACTION_REGISTER
        stop = _Descriptor.parse(before).first_entry if grew else 0
        entries, reached = self._walk(now.first_entry, stop)
        if not reached:
            self._forget(self._known() - set(entries))
        for entry in reversed(entries):
            if entry not in self._registered:
                self._waiting[entry] = None

    def _forget_if_alone(self, now: _Descriptor) -> bool:
        """Forget the entry that was freed last, if no other went with it.

        One call can free entries anywhere in the list, and only counting the rest can tell.
        """
        entries, _ = self._walk(now.first_entry, 0)
        alone = len(entries) == len(self._registered) + len(self._waiting) - 1
        if alone:
            self._forget([now.relevant_entry])
        return alone

    def _walk(self, entry: int, stop: int) -> tuple[list[int], int]:
        """The entries from `entry` on, and what ended them: `stop`, or 0 for the list's end."""
        entries = []
        while entry and entry != stop:
            if self._changed_meanwhile:
                raise _ListChanged
            following = _WORDS[entry >> 3]
            entries.append(entry)
            entry = following
        return entries, entry

    def _known(self) -> set[int]:
        return {*self._registered, *self._waiting}

    def _forget(self, entries: Iterable[int]) -> None:
        for entry in entries:
            self._waiting.pop(entry, None)
            if entry in self._registered:
                self._registered[entry].close()
                del self._registered[entry]

    def _register_waiting(self) -> None:
        files = {entry: self._copy_object(entry) for entry in self._waiting}
        functions = {entry: self._functions_in(data) for entry, data in files.items()}
        labels = iter(self._labeler([each for found in functions.values() for each in found]))
        for entry, data in files.items():
            if self._changed_meanwhile:
                raise _ListChanged
            image = Image(data)
            registered = self._registered[entry] = RegisteredObject()
            del self._waiting[entry]
            for function in functions[entry]:
                with self._guard:
                    registered._add(function.register(next(labels), image, found=True))
            if host.MACHINE == "aarch64" and sys.platform == "linux":
                self._register_stubs(data, registered)

    def _register_stubs(self, data: bytes, registered: RegisteredObject) -> None:
        with self._guard:
            for stubs in call_stubs.find(data):
                registered._add(stubs.register(call_stubs.LABEL, Image(b""), found=True))

    def _functions_in(self, data: bytes) -> list[ObjectFunction]:
        with self._guard:
            return read_functions(data)
        return []

    def _copy_object(self, entry: int) -> bytes:
        return self._copy(*_ENTRY.unpack(self._copy(entry, _ENTRY.size)))

    def _copy(self, address: int, size: int) -> bytes:
        span = slice(address, address + size)
        # Nothing that could run a finalizer may come between this check and the read.
        if self._changed_meanwhile:
            raise _ListChanged
        return _BYTES[span]  # type: ignore[return-value]
