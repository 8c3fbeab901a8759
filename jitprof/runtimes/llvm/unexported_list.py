"""Finding a GDB JIT list in a DLL that does not export it, as llvmlite's before LLVM 20.

In the file, its descriptor is a 1 and twenty zeros, and so are a few other variables. Only the
descriptor ever leads to an entry that leads to an ELF file.
"""

import ctypes
import mmap
import re
import struct
from collections.abc import Iterator

from jitprof.binary.pe import Pe
from jitprof.core import own_memory

_UNUSED_DESCRIPTOR = re.compile(rb"\x01\x00{23}")
_ALIGNMENT = 8
_FIRST_ENTRY_AT = 16
_ENTRY = struct.Struct("=8xQQ8x")  # the previous entry, and the object file
_ELF_MAGIC = b"\x7fELF"


class ListSearch:
    """Raises LookupError if the DLL has nothing that could be a descriptor."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._first_entries = {
            address: ctypes.c_uint64.from_address(address + _FIRST_ENTRY_AT)
            for address in _candidates(library)
        }
        if not self._first_entries:
            raise LookupError("its library has no JIT list")

    def find(self) -> int | None:
        """The descriptor's address, once the list has an entry. It must not change meanwhile."""
        for address, first in self._first_entries.items():
            if first.value and _is_first_entry(first.value):
                return address
        return None


def _is_first_entry(address: int) -> bool:
    if not (entry := own_memory.read(address, _ENTRY.size)):
        return False
    previous, file = _ENTRY.unpack(entry)
    return not previous and own_memory.read(file, len(_ELF_MAGIC)) == _ELF_MAGIC


def _candidates(library: ctypes.CDLL) -> Iterator[int]:
    base = library._handle
    with (
        open(library._name, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        image = Pe(data)
        if image.sections != Pe(ctypes.string_at(base, mmap.PAGESIZE)).sections:
            raise LookupError("its library was replaced after it was loaded")
        for section in image.sections:
            if section.is_writable:
                contents = image.at(section.address, min(section.size, section.file_size))
                starts = (each.start() for each in _UNUSED_DESCRIPTOR.finditer(contents))
                yield from (base + section.address + at for at in starts if at % _ALIGNMENT == 0)
