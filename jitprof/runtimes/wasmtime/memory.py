"""Finding and reading images, which another thread may unmap at any moment."""

import mmap
import os
import re
import struct
from typing import Self

HEADER_SIZE = 64

# 64 bits, little-endian, version 1, and the OS ABI that wasmtime has taken for itself.
_MAGIC = b"\x7fELF\x02\x01\x01\xc8"
_SECTION_TABLE = struct.Struct("<40xQ10xHH")
_EXECUTABLE = re.compile(rb"^([0-9a-f]+)-[0-9a-f]+ r-xp ", re.MULTILINE)


class Memory:
    """Where a read fails, it raises OSError."""

    def __enter__(self) -> Self:
        self._descriptor = os.open("/proc/self/mem", os.O_RDONLY)
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)

    def read(self, address: int, size: int) -> bytes:
        data = os.pread(self._descriptor, size, address)
        if len(data) < size:
            raise OSError("the memory was unmapped")
        return data

    def header_at(self, address: int) -> bytes:
        """Empty unless an image starts there."""
        try:
            header = self.read(address, HEADER_SIZE)
        except (OSError, OverflowError):
            return b""
        return header if header.startswith(_MAGIC) else b""

    def image_starts(self) -> list[int]:
        """An image has one page of headers, and then its code, which is a mapping of its own."""
        with open("/proc/self/maps", "rb") as maps:
            starts = [int(start, 16) - mmap.PAGESIZE for start in _EXECUTABLE.findall(maps.read())]
        return [start for start in starts if self.header_at(start)]


class ImageBytes:
    """An image, for `Elf` to slice. Its data segments, which may be large, are never read."""

    def __init__(self, memory: Memory, start: int, header: bytes) -> None:
        self._memory, self._start = memory, start
        offset, entry_size, count = _SECTION_TABLE.unpack_from(header)
        self._size: int = offset + entry_size * count

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(self._size)
        return self._memory.read(self._start + start, end - start)
