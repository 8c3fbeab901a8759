"""Finding and reading images, which another thread may unmap at any moment."""

import mmap
import struct

from jitprof._native import ffi, lib
from jitprof.core import own_memory

_HEADER_SIZE = 64
# 64 bits, little-endian, version 1, and the OS ABI that wasmtime has taken for itself.
_MAGIC = b"\x7fELF\x02\x01\x01\xc8"
_SECTION_TABLE = struct.Struct("<40xQ10xHH")


def header_at(address: int) -> bytes:
    """The ELF header of the image that starts there. Empty if none does."""
    header = own_memory.read(address, _HEADER_SIZE)
    return header if header.startswith(_MAGIC) else b""


def possible_starts() -> list[int]:
    """Where an image may start. It has a page of headers, and then its code as a mapping."""
    starts = ffi.new("uintptr_t[]", 1024)
    while (count := lib.jp_os_list_code(starts, len(starts))) > len(starts):
        starts = ffi.new("uintptr_t[]", 2 * count)
    return [start - mmap.PAGESIZE for start in starts[0:count]]


class ImageBytes:
    """An image, for `Elf` to slice. Its data segments, which may be large, are never read.

    Slicing raises OSError once the image has been unmapped.
    """

    def __init__(self, start: int, header: bytes) -> None:
        self._start = start
        offset, entry_size, count = _SECTION_TABLE.unpack_from(header)
        self._size: int = offset + entry_size * count

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(self._size)
        data = own_memory.read(self._start + start, end - start)
        if len(data) < end - start:
            raise OSError("the memory was unmapped")
        return data
