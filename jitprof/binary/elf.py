"""A small, fast reader of 64-bit little-endian ELF files."""

import struct
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from jitprof.errors import UsageError

if TYPE_CHECKING:
    from mmap import mmap

ET_REL = 1
EM_X86_64 = 62
EM_AARCH64 = 183
PT_LOAD = 1
SHT_SYMTAB = 2
SHT_RELA = 4
SHT_NOBITS = 8
SHT_DYNSYM = 11
SHF_ALLOC = 0x2
SHF_EXECINSTR = 0x4
SHN_UNDEF = 0
STB_LOCAL = 0
STB_GLOBAL = 1
STT_NOTYPE = 0
STT_OBJECT = 1
STT_FUNC = 2
STT_SECTION = 3

_SHN_XINDEX = 0xFFFF
_MAGIC = b"\x7fELF"
_64_BIT_LITTLE_ENDIAN = b"\x02\x01"
_HEADER = struct.Struct("<16xHH12xQQ6xH2xHHH")
_SECTION = struct.Struct("<IIQQQQII16x")
_SECTION_ADDRESS_AT, _SECTION_ALIGNMENT_AT = 16, 48
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
SYMBOL = struct.Struct("<IBxHQQ")
RELOCATION = struct.Struct("<QIIq")
# Names may share their bytes, so without a limit a small file could stand for any amount of text.
_MOST_COPIES_OF_NAMES = 16


class ElfError(UsageError):
    """Bytes are not a well-formed ELF file of the kind this reader knows."""


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class Symbol(NamedTuple):
    name: str
    type: int
    binding: int
    section_index: int
    value: int
    """An offset into the section in a relocatable object, and an address in any other file."""
    size: int


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol_index: int
    addend: int


class Elf:
    """The tables of an ELF file. Any method raises `ElfError` if what it reads is malformed."""

    def __init__(self, data: "bytes | mmap") -> None:
        self._data = data
        if data[:4] != _MAGIC:
            raise ElfError("not an ELF file")
        if data[4:6] != _64_BIT_LITTLE_ENDIAN:
            raise ElfError("not a 64-bit little-endian ELF file")
        header = _HEADER.unpack(self._read(0, _HEADER.size))
        self.type: int = header[0]
        self.machine: int = header[1]
        segments_at, sections_at, segment_count, *section_counts = header[2:]
        self._sections_at: int = sections_at
        self.segments = [Segment(*row) for row in self._rows(_SEGMENT, segments_at, segment_count)]
        self.sections = self._read_sections(sections_at, *section_counts) if sections_at else []

    def section(self, name: str) -> Section | None:
        """The first section with this name."""
        return next((section for section in self.sections if section.name == name), None)

    def contents(self, section: Section) -> bytes:
        """A section's bytes, which are empty if it has none in the file."""
        return b"" if section.type == SHT_NOBITS else self._read(section.offset, section.size)

    def alignment(self, section_index: int) -> int:
        """A section's `sh_addralign`."""
        header = self._sections_at + section_index * _SECTION.size
        return int.from_bytes(self._read(header + _SECTION_ALIGNMENT_AT, 8), "little")

    def with_addresses(self, addresses: Mapping[int, int]) -> bytes:
        """A copy of the file in which the sections with these indices have these addresses."""
        data = bytearray(self._data)
        for index, address in addresses.items():
            header = self._sections_at + index * _SECTION.size
            struct.pack_into("<Q", data, header + _SECTION_ADDRESS_AT, address)
        return bytes(data)

    def symbols(self, table_type: int = SHT_SYMTAB) -> list[Symbol]:
        """The symbol table of that type, in the order that relocations index; empty if absent."""
        table = next((section for section in self.sections if section.type == table_type), None)
        if table is None:
            return []
        names = _Names(self.contents(self._section_at(table.link)), len(self._data))
        return [_symbol(names.at(name), *fields) for name, *fields in self._table(SYMBOL, table)]

    def find_symbol(self, name: str) -> Symbol | None:
        """A defined symbol, local or not, without decoding the others."""
        for table in self.sections:
            if table.type not in (SHT_SYMTAB, SHT_DYNSYM):
                continue
            # A linker may store one name as the tail of another, so every match is a candidate.
            for name_offset in self._matches(self._section_at(table.link), name.encode() + b"\0"):
                for offset in self._matches(table, struct.pack("<I", name_offset)):
                    if offset % SYMBOL.size:
                        continue
                    _, *fields = SYMBOL.unpack(self._read(table.offset + offset, SYMBOL.size))
                    symbol = _symbol(name, *fields)
                    if symbol.section_index != SHN_UNDEF:
                        return symbol
        return None

    def relocations(self, section_index: int) -> list[Relocation]:
        """The relocations that patch one section."""
        return [
            Relocation(*row)
            for table in self._relocation_tables.get(section_index, ())
            for row in self._table(RELOCATION, table)
        ]

    def check_section_sizes(self) -> None:
        """Raise if sections overlap so much that reading them all could take unbounded time."""
        if sum(each.size for each in self.sections if each.type != SHT_NOBITS) > len(self._data):
            raise ElfError("the ELF file's sections overlap, or it is cut short")

    @cached_property
    def _relocation_tables(self) -> dict[int, list[Section]]:
        tables: dict[int, list[Section]] = {}
        for section in self.sections:
            if section.type == SHT_RELA:
                tables.setdefault(section.info, []).append(section)
        return tables

    def _read_sections(self, offset: int, entry_size: int, count: int, names: int) -> list[Section]:
        if entry_size != _SECTION.size:
            raise ElfError(f"the ELF file's section headers are {entry_size} bytes long")
        # Values too large for the file header are kept in the first section header.
        first = Section(*next(self._rows(_SECTION, offset, 1)))
        rows = list(self._rows(_SECTION, offset, count or first.size))
        names = first.link if names == _SHN_XINDEX else names
        if names >= len(rows):
            raise ElfError("the ELF file has no table of section names")
        strings = _Names(self.contents(Section(*rows[names])) or b"\0", len(self._data))
        return [Section(strings.at(name), *fields) for name, *fields in rows]

    def _section_at(self, index: int) -> Section:
        if index >= len(self.sections):
            raise ElfError(f"the ELF file has no section {index}")
        return self.sections[index]

    def _matches(self, section: Section, wanted: bytes) -> Iterator[int]:
        """The offsets in `section` at which `wanted` occurs, last first.

        Linkers put hidden symbols near the end, and those are the ones that callers want.
        """
        end = section.offset + section.size
        self._check_bounds(end)
        while (found := self._data.rfind(wanted, section.offset, end)) >= 0:
            yield found - section.offset
            end = found + len(wanted) - 1

    def _table(self, row: struct.Struct, section: Section) -> Iterator[tuple[Any, ...]]:
        return self._rows(row, section.offset, section.size // row.size)

    def _rows(self, row: struct.Struct, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return row.iter_unpack(self._read(offset, count * row.size))

    def _read(self, offset: int, size: int) -> bytes:
        self._check_bounds(offset + size)
        return self._data[offset : offset + size]

    def _check_bounds(self, end: int) -> None:
        if end > len(self._data):
            raise ElfError("the ELF file is cut short")


def _symbol(name: str, info: int, section_index: int, value: int, size: int) -> Symbol:
    return Symbol(name, info & 0xF, info >> 4, section_index, value, size)


class _Names:
    """One pass over a string table."""

    def __init__(self, strings: bytes, file_size: int) -> None:
        self._strings = strings
        self._bytes_left = _MOST_COPIES_OF_NAMES * file_size

    def at(self, offset: int) -> str:
        end = self._strings.find(b"\0", offset)
        if end < 0:
            raise ElfError("a name in the ELF file lies outside its string table")
        self._bytes_left -= end - offset
        if self._bytes_left < 0:
            raise ElfError("the ELF file's names add up to many times its size")
        return self._strings[offset:end].decode(errors="replace")
