"""Which function of an ELF file holds an address."""

import struct
from bisect import bisect_right
from itertools import compress
from typing import Protocol

from jitprof import elf
from jitprof.recording.contents import NativeSymbol

_SYMBOL = struct.Struct("<IBxHQQ")
_USUAL_FRAME_HEADER = b"\x01\x1b\x03\x3b"  # version 1, and every field 32 bits wide
_SIZE_IN_FDE = struct.Struct("<12xI")  # after its length, its CIE and the function's start
_MOST_ALIASES = 16


class FunctionTable(Protocol):
    def find(self, address: int) -> NativeSymbol | None: ...


class SymbolTable:
    """Goes by the symbols' own sizes, so an address is never given to the nearest."""

    def __init__(self, file: elf.Elf) -> None:
        tables = {section.type: section for section in file.sections}
        table = tables.get(elf.SHT_SYMTAB) or tables.get(elf.SHT_DYNSYM)
        self._rows = self._names = b""
        if table and table.link < len(file.sections):
            self._rows = file.contents(table)[: table.size - table.size % _SYMBOL.size]
            self._names = file.contents(file.sections[table.link])
        # LLVM has 200,000 symbols, so nothing here loops over them in Python.
        words = memoryview(self._rows).cast("Q")
        self._start_of = words[1::3].__getitem__
        self._order = sorted(compress(range(len(words) // 3), words[2::3]), key=self._start_of)

    def find(self, address: int) -> NativeSymbol | None:
        after = bisect_right(self._order, address, key=self._start_of)
        holders = []
        for index in self._order[max(0, after - _MOST_ALIASES) : after]:
            name_at, info, section, start, size = _SYMBOL.unpack_from(
                self._rows, index * _SYMBOL.size
            )
            is_code = info & 0xF in (elf.STT_FUNC, elf.STT_NOTYPE)
            if address < start + size and is_code and section != elf.SHN_UNDEF:
                name = self._names[name_at : self._names.find(b"\0", name_at)].decode(
                    errors="replace"
                )
                # Of aliases, `malloc` reads better than `__libc_malloc`.
                holders.append((size, len(name) - len(name.lstrip("_")), len(name), name, start))
        if not holders:
            return None
        *_, name, start = min(holders)
        return NativeSymbol(start, name)


class UnwindTable:
    """Knows no names, but where each function starts, so that its samples add up."""

    def __init__(self, file: elf.Elf) -> None:
        header, frames = file.section(".eh_frame_hdr"), file.section(".eh_frame")
        table = file.contents(header) if header and frames else b""
        count = 0
        if header and frames and table.startswith(_USUAL_FRAME_HEADER) and len(table) >= 12:
            count = min(int.from_bytes(table[8:12], "little"), (len(table) - 12) // 8)
            self._origin = header.address
            self._origin_in_frames = header.address - frames.address
            self._frames = file.contents(frames)
        pairs = memoryview(table)[12:][: count * 8].cast("i")
        self._starts, self._entries = pairs[::2], pairs[1::2]

    def find(self, address: int) -> NativeSymbol | None:
        index = bisect_right(self._starts, address - self._origin) if self._starts else 0
        if index == 0:
            return None
        start = self._origin + self._starts[index - 1]
        entry = self._origin_in_frames + self._entries[index - 1]
        if start < 0 or not 0 <= entry <= len(self._frames) - _SIZE_IN_FDE.size:
            return None
        (size,) = _SIZE_IN_FDE.unpack_from(self._frames, entry)
        return NativeSymbol(start, "") if address < start + size else None
