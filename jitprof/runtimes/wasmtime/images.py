"""Keeping the registry in step with wasmtime's images: one ELF file per module or component.

Code lives as long as anything in wasmtime refers to it, such as a store that has an instance. No
reference is held here. After each call that may have dropped one, memory shows what is gone.
"""

import time
from _thread import RLock
from typing import Any

from jitprof.authoring.registry import Image, Region, add_region
from jitprof.authoring.unwind.rules import FRAME_POINTER
from jitprof.base import host
from jitprof.binary import elf
from jitprof.binary.elf import Elf, Section
from jitprof.errors import warn_on_failure
from jitprof.runtimes.wasmtime.binary import DebugSections
from jitprof.runtimes.wasmtime.extract import extract
from jitprof.runtimes.wasmtime.memory import ImageBytes, header_at, possible_starts
from jitprof.runtimes.wasmtime.names import Names

WARNING = "some of wasmtime's code will show as unknown"

# Checking a few images costs little. Checking more gets 1/100 of the time, after a first burst.
_FEW_IMAGES = 4
_CHECK_SHARE = 100
_BURST_SECONDS = 0.005


class _LoadedImage:
    def __init__(self, start: int, header: bytes, debug: DebugSections | None) -> None:
        self.start, self._header, self._debug = start, header, debug
        self._regions: list[Region] = []
        self._is_closed = False

    def is_mapped(self) -> bool:
        return header_at(self.start) == self._header

    def register(self) -> None:
        with warn_on_failure(WARNING):
            try:
                data: Any = ImageBytes(self.start, self._header)
                file = Elf(data)
                text = file.section(".text")
                # Pulley's bytecode, and code for another machine, is never run as it is.
                if text and text.flags & elf.SHF_EXECINSTR and file.machine == elf.EM_X86_64:
                    self._register_functions(file, text)
            except Exception:
                if not self._is_closed and self.is_mapped():
                    raise
                self._is_closed = True
            finally:
                self._debug = None
                if self._is_closed:
                    self.close()

    def _register_functions(self, file: Elf, text: Section) -> None:
        address, code = self.start + text.offset, file.contents(text)
        symbols = [each for each in file.symbols() if each.type == elf.STT_FUNC and each.size]
        if any(each.value + each.size > len(code) for each in symbols):
            raise ValueError("a function lies outside its image's code")
        labels = Names(file, self._header).labels(symbols)
        code = code[: max((each.value + each.size for each in symbols), default=0)]
        image = Image(extract(file, address, code, self._debug))
        for symbol, label in zip(symbols, labels, strict=True):
            start, size = address + symbol.value, symbol.size
            copy = code[symbol.value : symbol.value + size]
            # wasmtime's .eh_frame leaves out epilogues, where it would skip the caller.
            region = add_region(start, size, label, FRAME_POINTER, image, found=True, copy=copy)
            self._regions.append(region)

    def close(self) -> None:
        """Any thread may call it at any time, also during `register`."""
        self._is_closed = True
        for region in list(self._regions):
            region.close()


class LoadedImages:
    """Images are known by where they start. Finalizers call in, so forgetting takes no lock."""

    def __init__(self) -> None:
        self._known: dict[int, _LoadedImage] = {}
        self._unowned: dict[int, _LoadedImage] = {}
        """Those that no `Module` is known to keep alive."""
        self._waiting: dict[int, _LoadedImage] = {}
        self._is_paused = True
        self._must_search = True
        self._checks_paid_at = 0.0
        self._renew_lock()
        host.register_at_fork(after_in_child=self._renew_lock)

    def pause(self) -> None:
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False
        self._checks_paid_at = 0.0
        with warn_on_failure(WARNING):
            self.forget_freed()
            self._catch_up()

    def add(self, start: int, debug: DebugSections | None) -> None:
        """Take note of the image of a new `Module`."""
        with self._lock:
            self.forget_freed()  # the thread that freed this memory may not have got that far
            if stale := self._known.get(start):
                self._forget(stale)
            if not (header := header_at(start)):
                raise ValueError("a module's image is not the ELF file that it used to be")
            self._known[start] = self._waiting[start] = _LoadedImage(start, header, debug)
            self._catch_up()

    def search(self) -> None:
        """Find the images whose address the C API does not give, in the process's mappings."""
        self._must_search = True
        self._catch_up()

    def disown(self, start: int) -> None:
        """Call it before a `Module` is deleted. From then on its image may go at any release."""
        if image := self._known.get(start):
            self._unowned[start] = image

    def note_release(self) -> None:
        """Some code may have been freed. What this misses goes at the next check."""
        if self._is_paused:
            return
        if len(self._unowned) <= _FEW_IMAGES:
            self.forget_freed()
            return
        now = time.monotonic()
        if self._checks_paid_at - now < _BURST_SECONDS * _CHECK_SHARE:
            before = time.thread_time()
            self.forget_freed()
            cost = time.thread_time() - before
            self._checks_paid_at = max(self._checks_paid_at, now) + cost * _CHECK_SHARE

    def forget_freed(self) -> None:
        """Close the regions of the images that are no longer in memory."""
        for image in self._unowned.copy().values():
            if not image.is_mapped():
                self._forget(image)

    def _forget(self, image: _LoadedImage) -> None:
        image.close()
        for table in (self._known, self._unowned, self._waiting):
            if table.get(image.start) is image:
                table.pop(image.start, None)

    def _catch_up(self) -> None:
        if self._is_paused or not (self._must_search or self._waiting):
            return
        with self._lock:
            if self._must_search:
                self._must_search = False
                self.forget_freed()
                for start in possible_starts():
                    if start not in self._known and (header := header_at(start)):
                        image = _LoadedImage(start, header, None)
                        self._known[start] = self._unowned[start] = self._waiting[start] = image
            for start in list(self._waiting):
                if waiting := self._waiting.pop(start, None):
                    waiting.register()

    def _renew_lock(self) -> None:
        self._lock = RLock()
