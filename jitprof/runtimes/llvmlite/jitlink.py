"""llvmlite's ORC with JITLink. LLVM keeps no JIT list for that, so the native core keeps one.

Its entries hold object files as they were compiled, and the memory that their code went to.
"""

import ctypes
import itertools
import struct
from typing import Any

from jitprof._native import lib
from jitprof.binary import elf
from jitprof.core.hooks import observe
from jitprof.runtimes.llvm.gdb_jit import JitList
from jitprof.runtimes.llvm.loaded_library import LoadedLibrary
from jitprof.runtimes.llvmlite import binding
from jitprof.runtimes.llvmlite.jit_list import ListFollower

_LAYER = "N4llvm3orc18ObjectLinkingLayer"
_EMIT = (
    f"{_LAYER}4emitESt10unique_ptrINS0_29MaterializationResponsibilityE"
    "St14default_deleteIS3_EES2_INS_12MemoryBufferES4_IS7_EE"
)
_MOST_METHODS = 32
_LARGEST_LAYER = 4096
_CODE_SPAN = struct.Struct("=32xQQ")
# The linker may also rewrite an instruction's opcode, which comes before the field that it fills.
_RELAXED_BYTES = 3


class _JitLinkList(JitList):
    def _copy_object(self, entry: int) -> bytes:
        address, size = _CODE_SPAN.unpack(self._copy(entry, _CODE_SPAN.size))
        data, code = super()._copy_object(entry), self._copy(address, size)
        with self._guard:
            return _placed(data, code, address)
        return b""


def _placed(data: bytes, code: bytes, address: int) -> bytes:
    """The object file with load addresses, given its `code` as that is at `address`.

    JITLink lays sections out in order, and leaves out those that nothing refers to.
    """
    file = elf.Elf(data)
    addresses, end = {}, 0
    for index, section in enumerate(file.sections):
        if section.size and section.flags & elf.SHF_EXECINSTR:
            start = end + -end % max(file.alignment(index), 1)
            if _is_linked_form(code[start : start + section.size], file, index):
                addresses[index], end = address + start, start + section.size
    if not addresses:
        raise LookupError("an object file's code is not where it was expected")
    return file.with_addresses(addresses)


def _is_linked_form(code: bytes, file: elf.Elf, index: int) -> bool:
    expected = bytearray(file.contents(file.sections[index]))
    if len(code) != len(expected):
        return False
    for each in file.relocations(index):
        # An unfilled field is all zeros, so a narrow one is seldom taken for a wide one.
        width = 4 if any(expected[each.offset + 4 : each.offset + 8]) else 8
        filled = slice(max(each.offset - _RELAXED_BYTES, 0), each.offset + width)
        expected[filled] = code[filled]
    return code == expected


def _emit_slot(library: LoadedLibrary) -> int:
    """The place in the layer's table of methods through which it is handed object files."""
    table = library.address_of(f"_ZTV{_LAYER}E")
    words = list((ctypes.c_int64 * _MOST_METHODS).from_address(table))
    # As a second base class it is called through a thunk, whose name holds that base's offset.
    thunks = [f"_ZThn{-word}_{_EMIT}" for word in reversed(words) if -_LARGEST_LAYER < word < 0]
    for name in (*thunks, f"_Z{_EMIT}"):
        if (method := library.find(name)) and method in words:
            return table + 8 * words.index(method)
    raise LookupError("its linking layer has no method for object files")


def install(orcjit: Any) -> ListFollower:
    """Given `llvmlite.binding.orcjit`. It does nothing more until the program links with ORC."""
    follower = ListFollower()
    links = itertools.count()

    def before_linking(*_arguments: object, **_options: object) -> None:
        with binding.ffi().lib._lock._lock:
            if next(links) == 0:
                if not (descriptor := lib.jp_jitlink_follow(_emit_slot(binding.library()))):
                    raise LookupError("its calls cannot be redirected")
                follower.follow(descriptor, _JitLinkList)

    warning = "any code from JITLink will show as unknown"
    observe(orcjit.JITLibraryBuilder, "link", before_linking, warning)
    return follower
