"""Naming addresses in shared libraries: by the right symbol or by none."""

import mmap
import os
import stat
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jitprof import elf
from jitprof.recording.contents import Contents, Library, NativeSymbol
from jitprof.recording.format import LIBRARY_HAS_BUILD_ID
from jitprof.symbols.elf_functions import FunctionTable, SymbolTable, UnwindTable

_DEBUG_FILES = "/usr/lib/debug/.build-id"
_UNUSABLE = OSError, ValueError, struct.error


class NativeNames:
    """It reads each library once, so keep it for as long as more questions may come."""

    def __init__(self) -> None:
        self._tables: dict[tuple[int, int], list[FunctionTable]] = {}

    def find_missing(self, contents: Contents) -> dict[int, dict[int, NativeSymbol]]:
        """By library and offset, the sampled functions that `contents` does not name yet."""
        wanted: defaultdict[int, set[int]] = defaultdict(set)
        for _, offset, code in contents.nodes.values():
            wanted[code].add(offset)
        found = {}
        for code, offsets in wanted.items():
            library = contents.code.get(code)
            missing = offsets - contents.symbols.get(code, {}).keys()
            if isinstance(library, Library) and missing:
                # Without a build id, a library that is seen later may be another file.
                key = code, 0 if library.flags & LIBRARY_HAS_BUILD_ID else library.seen_ns
                if key not in self._tables:
                    self._tables[key] = _tables_of(library, contents)
                tables = self._tables[key]
                if tables:
                    found[code] = {at: _find(tables, library.code_address + at) for at in missing}
        return found


def _find(tables: list[FunctionTable], address: int) -> NativeSymbol:
    for table in tables:
        if symbol := table.find(address):
            return symbol
    return NativeSymbol(address, "")


def _tables_of(library: Library, contents: Contents) -> list[FunctionTable]:
    """Best first. There are none if the file is gone or has changed."""
    tables: list[FunctionTable] = []
    if library.image:
        with suppress(*_UNUSABLE):
            tables += _tables_in(elf.Elf(contents.images.get(library.image, b"")))
        return tables
    path = os.path.join(contents.info.get("directory", ""), library.path)
    with suppress(*_UNUSABLE), _mapped(path) as data:
        if _is_unchanged(library, path, data):
            tables += _tables_in(elf.Elf(data))
    if tables and library.flags & LIBRARY_HAS_BUILD_ID:
        name = library.identity.hex()
        with suppress(*_UNUSABLE), _mapped(f"{_DEBUG_FILES}/{name[:2]}/{name[2:]}.debug") as data:
            tables.insert(0, SymbolTable(elf.Elf(data)))
    return tables


def _tables_in(file: elf.Elf) -> list[FunctionTable]:
    return [SymbolTable(file), UnwindTable(file)]


def _is_unchanged(library: Library, path: str, data: mmap.mmap) -> bool:
    start = library.identity_offset
    if data[start : start + len(library.identity)] != library.identity:
        return False
    return (
        bool(library.flags & LIBRARY_HAS_BUILD_ID) or os.stat(path).st_ctime_ns <= library.seen_ns
    )


@contextmanager
def _mapped(path: str) -> Iterator[mmap.mmap]:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ValueError("not a file")
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
