"""Naming addresses in shared libraries: by the right symbol or by none."""

import mmap
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from jitprof.base import host
from jitprof.recording.constants import LIBRARY_HAS_BUILD_ID
from jitprof.recording.contents import Contents, Library, NativeSymbol
from jitprof.symbols.elf_functions import DebugFile, ElfLibrary
from jitprof.symbols.library_file import FunctionTable, LibraryFile

_DEBUG_FILES = "/usr/lib/debug/.build-id"
_MACOS_SYSTEM_FOLDERS = "/usr/lib/", "/System/"
_UUID_SIZE = 16
_UNUSABLE = OSError, ValueError, struct.error


class NativeNames:
    """Names native functions. It indexes each library once, so keep it while more may be asked."""

    def __init__(self) -> None:
        self._tables: dict[object, list[FunctionTable]] = {}

    def find_missing(self, contents: Contents) -> dict[int, dict[int, NativeSymbol]]:
        """By library and offset, the sampled functions that `contents` does not name yet."""
        return {
            code: found
            for (code, library), offsets in unnamed_offsets(contents).items()
            if (found := self.find(code, library, offsets, contents))
        }

    def find(
        self, code: int, library: Library, offsets: set[int], contents: Contents
    ) -> dict[int, NativeSymbol]:
        """The function at each offset. Empty if the library is gone, has changed or is damaged."""
        with suppress(*_UNUSABLE), ExitStack() as open_files:
            if tables := self._tables_of(code, library, contents, open_files):
                return {at: _find(tables, library.code_address + at) for at in offsets}
        return {}

    def _tables_of(
        self, code: int, library: Library, contents: Contents, open_files: ExitStack
    ) -> list[tuple[FunctionTable, LibraryFile]]:
        """Best first, each with its file. There are none if the library is gone or has changed."""
        # Without a build id, a library that is seen later may be another file.
        has_id = library.flags & LIBRARY_HAS_BUILD_ID
        key = code, 0 if has_id else library.seen_ns
        if library.image:
            return self._indexed(key, _read(contents.images.get(library.image, b""), library))
        if cached := cached_by_dyld(library):
            return self._indexed(key, cached)
        path = os.path.join(contents.info.get("directory", ""), library.path)
        file = _read(open_files.enter_context(_mapped(path)), library)
        if not _is_unchanged(library, path, file):
            return []
        tables = self._indexed(key, file)
        if has_id and isinstance(file, ElfLibrary):
            name = library.identity.hex()
            with suppress(*_UNUSABLE):
                debug = _mapped(f"{_DEBUG_FILES}/{name[:2]}/{name[2:]}.debug")
                tables[:0] = self._indexed(key, DebugFile(open_files.enter_context(debug), library))
        return tables

    def _indexed(
        self, key: tuple[int, int], file: LibraryFile
    ) -> list[tuple[FunctionTable, LibraryFile]]:
        layout = key, file.layout
        if layout not in self._tables:
            self._tables[layout] = file.tables()
        return [(table, file) for table in self._tables[layout]]


def unnamed_offsets(contents: Contents) -> dict[tuple[int, Library], set[int]]:
    """By code id and library, the sampled offsets for which `contents` has no name."""
    return {
        (code, library): missing
        for code, offsets in contents.nodes.offsets().items()
        if isinstance(library := contents.code.get(code), Library)
        and (missing := offsets - contents.symbols.get(code, {}).keys())
    }


def cached_by_dyld(library: Library) -> LibraryFile | None:
    """Most of macOS's own libraries have no file, and the rest have other addresses in theirs."""
    if len(library.identity) == _UUID_SIZE and library.path.startswith(_MACOS_SYSTEM_FOLDERS):
        from jitprof.symbols.macho_functions import MachOLibrary

        with suppress(*_UNUSABLE):
            return MachOLibrary(b"", library)
    return None


def import_library_reader() -> None:
    """Import what naming this system's libraries needs. Call it before the program runs.

    Afterwards the program's modules may shadow those that this needs, and an import that evaluates
    text makes Python forget that it was to end by Ctrl-C.
    """
    if host.SYSTEM == "windows":
        __import__("jitprof.symbols.pe_functions")
        __import__("capstone")
    elif host.SYSTEM == "macos":
        __import__("jitprof.symbols.macho_functions")


def _read(data: bytes | mmap.mmap, library: Library) -> LibraryFile:
    """By the file's own format, whatever system this is. Linux loads no other's reader."""
    if data[:2] == b"MZ":
        from jitprof.symbols.pe_functions import PeLibrary

        return PeLibrary(data, library)
    if data[:2] in (b"\xcf\xfa", b"\xca\xfe"):
        from jitprof.symbols.macho_functions import MachOLibrary

        return MachOLibrary(data, library)
    return ElfLibrary(data, library)


def _find(tables: list[tuple[FunctionTable, LibraryFile]], address: int) -> NativeSymbol:
    for table, file in tables:
        if symbol := table.find(address, file):
            return symbol
    return NativeSymbol(address, "")


def _is_unchanged(library: Library, path: str, file: LibraryFile) -> bool:
    if file.identity_at(library.identity_offset, len(library.identity)) != library.identity:
        return False
    has_id = bool(library.flags & LIBRARY_HAS_BUILD_ID)
    return has_id or host.changed_ns(os.stat(path)) <= library.seen_ns


@contextmanager
def _mapped(path: str) -> Iterator[mmap.mmap]:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ValueError("not a file")
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
