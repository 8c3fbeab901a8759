"""Which function of an ELF file holds an address.

A table keeps an index and no more. LLVM's names alone are 20 MB, so the rest is read from the file,
which is passed with each lookup.
"""

import struct
from bisect import bisect_right
from collections.abc import Hashable
from itertools import compress
from mmap import mmap

from jitprof.binary import elf
from jitprof.recording.contents import Library, NativeSymbol
from jitprof.symbols.library_file import MOST_ALIASES, FunctionTable, alias_rank

_SYMBOL = struct.Struct("<IBxHQQ")
_USUAL_FRAME_HEADER = b"\x01\x1b\x03\x3b"  # version 1, and every field 32 bits wide
_SIZE_IN_FDE = struct.Struct("<12xI")  # after its length, its CIE and the function's start
_NAME_CHUNK = 512
_LONGEST_NAME = 1 << 14  # it is read again for each address

# A large table is sorted one window of addresses at a time, until that has cost as much as all.
_WINDOW_BITS = 16
_LARGE_TABLE = 2000
_MOST_WINDOWS = 1024
_LETTER_MASK = 0x7FFF  # below the surrogates


class ElfLibrary(elf.Elf):
    """The `LibraryFile` of an ELF library."""

    def __init__(self, data: bytes | mmap, library: Library) -> None:
        super().__init__(data)

    @property
    def layout(self) -> Hashable:
        return tuple(self.sections)

    def identity_at(self, offset: int, size: int) -> bytes:
        return self._read(offset, size)

    def tables(self) -> list[FunctionTable]:
        return [SymbolTable(self), UnwindTable(self)]


class DebugFile(ElfLibrary):
    """What `strip` took out of a library."""

    def tables(self) -> list[FunctionTable]:
        return [SymbolTable(self)]


class SymbolTable:
    """Goes by the symbols' own sizes, so an address is never given to the nearest."""

    def __init__(self, file: elf.Elf) -> None:
        tables = {section.type: section for section in file.sections}
        table = tables.get(elf.SHT_SYMTAB) or tables.get(elf.SHT_DYNSYM)
        self._rows = b""
        if table and table.link < len(file.sections):
            self._rows = file.contents(table._replace(size=table.size - table.size % _SYMBOL.size))
            self._names = file.sections[table.link]
        # LLVM has 200,000 symbols, so nothing here loops over them in Python.
        words = memoryview(self._rows).cast("Q")
        self._start_of, self._sizes = words[1::3].__getitem__, words[2::3]
        self._order: list[int] | None = None
        self._windows: dict[int, list[int]] = {}
        self._window_letters = ""

    def find(self, address: int, file: elf.Elf) -> NativeSymbol | None:
        matches = []
        for index in self._last_before(address):
            name_at, info, section, start, size = _SYMBOL.unpack_from(
                self._rows, index * _SYMBOL.size
            )
            is_code = info & 0xF in (elf.STT_FUNC, elf.STT_NOTYPE)
            is_match = address < start + size and is_code and section != elf.SHN_UNDEF
            if is_match and (name := self._name(name_at, file)) is not None:
                matches.append((size, alias_rank(name), name, start))
        if not matches:
            return None
        *_, name, start = min(matches)
        return NativeSymbol(start, name)

    def _last_before(self, address: int) -> list[int]:
        """The rows of the last few symbols with a size that start at or before `address`."""
        if self._order is None and len(self._sizes) >= _LARGE_TABLE:
            found: list[int] = []
            window = address >> _WINDOW_BITS
            while len(self._windows) < _MOST_WINDOWS:
                rows = self._rows_in(window)
                after = bisect_right(rows, address, key=self._start_of)
                found = rows[max(0, after - MOST_ALIASES) : after] + found
                if len(found) >= MOST_ALIASES or window <= 0:
                    return found[-MOST_ALIASES:]
                window -= 1
        if self._order is None:
            self._order = sorted(compress(range(len(self._sizes)), self._sizes), key=self._start_of)
        after = bisect_right(self._order, address, key=self._start_of)
        return self._order[max(0, after - MOST_ALIASES) : after]

    def _rows_in(self, window: int) -> list[int]:
        if window not in self._windows:
            letters = self._window_letters = self._window_letters or _letters_of(self._rows)
            wanted, row, rows = chr(window & _LETTER_MASK), -1, []
            while (row := letters.find(wanted, row + 1)) >= 0:
                if self._sizes[row] and self._start_of(row) >> _WINDOW_BITS == window:
                    rows.append(row)
            self._windows[window] = sorted(rows, key=self._start_of)
        return self._windows[window]

    def _name(self, at: int, file: elf.Elf) -> str | None:
        size = _NAME_CHUNK
        while b"\0" not in (text := _part(file, self._names, at, size)) and len(text) == size:
            if size >= _LONGEST_NAME:
                return None
            size *= 2
        return text.partition(b"\0")[0].decode(errors="replace")


class UnwindTable:
    """It has no names, but tells where each function starts, so that its samples add up."""

    def __init__(self, file: elf.Elf) -> None:
        header, frames = file.section(".eh_frame_hdr"), file.section(".eh_frame")
        table = file.contents(header) if header and frames else b""
        count = 0
        if header and frames and table.startswith(_USUAL_FRAME_HEADER) and len(table) >= 12:
            count = min(int.from_bytes(table[8:12], "little"), (len(table) - 12) // 8)
            self._origin = header.address
            self._origin_in_frames = header.address - frames.address
            self._frames = frames
        pairs = memoryview(table)[12:][: count * 8].cast("i")
        self._starts, self._entries = pairs[::2], pairs[1::2]

    def find(self, address: int, file: elf.Elf) -> NativeSymbol | None:
        index = bisect_right(self._starts, address - self._origin) if self._starts else 0
        if index == 0:
            return None
        start = self._origin + self._starts[index - 1]
        entry = self._origin_in_frames + self._entries[index - 1]
        if start < 0 or not 0 <= entry <= self._frames.size - _SIZE_IN_FDE.size:
            return None
        (size,) = _SIZE_IN_FDE.unpack(_part(file, self._frames, entry, _SIZE_IN_FDE.size))
        return NativeSymbol(start, "") if address < start + size else None


def _letters_of(rows: bytes) -> str:
    """For each symbol, the low bits of its window as one character, which `str.find` is fast at."""
    pairs = bytearray(2 * len(rows) // _SYMBOL.size)
    pairs[0::2] = rows[10 :: _SYMBOL.size]
    pairs[1::2] = rows[11 :: _SYMBOL.size].translate(bytes(range(0x80)) * 2)
    return pairs.decode("utf-16-le")


def _part(file: elf.Elf, section: elf.Section, at: int, size: int) -> bytes:
    size = max(0, min(size, section.size - at))
    return file.contents(section._replace(offset=section.offset + at, size=size)) if size else b""
