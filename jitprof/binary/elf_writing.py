"""Writing a relocatable 64-bit little-endian ELF file."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from jitprof.binary import elf

_HEADER = struct.Struct("<16sHHI16xQ4xH4xHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_IDENTITY = b"\x7fELF\x02\x01\x01"
_SHT_PROGBITS, _SHT_STRTAB = 1, 3
_ROW_SIZES = {elf.SHT_SYMTAB: elf.SYMBOL.size, elf.SHT_RELA: elf.RELOCATION.size}


class NewSection(NamedTuple):
    name: str
    flags: int
    address: int
    data: bytes
    relocations: Sequence[elf.Relocation] = ()
    info: int = 0


def relocatable_file(
    machine: int, sections: Sequence[NewSection], symbols: Sequence[elf.Symbol]
) -> bytes:
    """The bytes of an object file. Sections are numbered from 1; local symbols must come first."""
    file = _File()
    for each in sections:
        file.add(each.name, _SHT_PROGBITS, each.data, each.flags, each.address, info=each.info)
    symbol_table, names = len(sections) + 1, len(sections) + 2
    rows = b"".join(
        elf.SYMBOL.pack(file.name(name), binding << 4 | kind, *place)
        for name, kind, binding, *place in symbols
    )
    locals_count = sum(each.binding == elf.STB_LOCAL for each in symbols)
    file.add(".symtab", elf.SHT_SYMTAB, rows, link=names, info=locals_count)
    tables = {number: each for number, each in enumerate(sections, 1) if each.relocations}
    file.add_names([f".rela{each.name}" for each in tables.values()])
    for number, each in tables.items():
        rows = b"".join(elf.RELOCATION.pack(*row) for row in each.relocations)
        file.add(f".rela{each.name}", elf.SHT_RELA, rows, link=symbol_table, info=number)
    return file.finish(machine, names)


class _File:
    def __init__(self) -> None:
        self._body = bytearray(_HEADER.size)
        self._headers = [bytes(_SECTION.size)]
        self._names = bytearray(1)
        self._name_offsets = {"": 0}

    def name(self, text: str) -> int:
        if text not in self._name_offsets:
            self._name_offsets[text] = len(self._names)
            self._names += text.encode() + b"\0"
        return self._name_offsets[text]

    def add(
        self,
        name: str,
        kind: int,
        data: bytes,
        flags: int = 0,
        address: int = 0,
        link: int = 0,
        info: int = 0,
    ) -> None:
        self._body += bytes(-len(self._body) % 8)
        place = address, len(self._body), len(data)
        fields = self.name(name), kind, flags, *place, link, info, 1, _ROW_SIZES.get(kind, 0)
        self._headers.append(_SECTION.pack(*fields))
        self._body += data

    def add_names(self, later_names: Sequence[str]) -> None:
        for name in (".strtab", *later_names):
            self.name(name)
        self.add(".strtab", _SHT_STRTAB, bytes(self._names))

    def finish(self, machine: int, names: int) -> bytes:
        self._body += bytes(-len(self._body) % 8)
        table = len(self._body), _HEADER.size, _SECTION.size, len(self._headers), names
        _HEADER.pack_into(self._body, 0, _IDENTITY, elf.ET_REL, machine, 1, *table)
        return b"".join([self._body, *self._headers])
