"""A Mach-O object file as an equivalent ELF file, so that one reader serves both.

Sections keep their numbers. A relocation's addend moves from the bytes that it patches to its row.
Compact unwind entries hold only in a function's body, and so do the FDEs for x86-64: they give
sizes, and the rules come from the code.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from jitprof.binary import elf
from jitprof.binary.elf_writing import NewSection, relocatable_file
from jitprof.binary.macho.file import (
    CPU_ARM64,
    CPU_X86_64,
    MH_OBJECT,
    MachO,
    MachOError,
    Relocation,
    Symbol,
    reader_of,
    source_name,
)


class _Machine(NamedTuple):
    number: int
    subtractor: int
    absolute: dict[int, int]
    """ELF's relocation type for an address, by its width."""
    relative_64: int
    others: dict[int, int]


_MACHINES = {
    # SIGNED and its variants are PC32, BRANCH is PLT32, GOT_LOAD and GOT are GOTPCREL.
    CPU_X86_64: _Machine(
        elf.EM_X86_64, 5, {8: 1, 4: 10}, 24, {1: 2, 6: 2, 7: 2, 8: 2, 2: 4, 3: 9, 4: 9}
    ),
    # BRANCH26, PAGE21, PAGEOFF12, and the same two for the GOT.
    CPU_ARM64: _Machine(
        elf.EM_AARCH64, 1, {8: 257, 4: 258}, 260, {2: 283, 3: 275, 4: 277, 5: 311, 6: 312}
    ),
}
_UNSIGNED, _ARM64_ADDEND = 0, 10
_COMPACT_ENTRY = struct.Struct("<QI20x")
_FDE = struct.Struct("<8xqQ")
_FDE_START_AT = 8
_SHORTENED_NAMES = {"__debug_str_offs": ".debug_str_offsets"}
_MOST_SECTIONS = 255


def as_elf(data: bytes, addresses: Mapping[int, int]) -> bytes:
    """The ELF file, with sections at these `addresses`, by their numbers. Raises `MachOError`."""
    return _Translation(data).file(addresses)


class _Translation:
    def __init__(self, data: bytes) -> None:
        self._file = file = MachO(reader_of(data))
        if file.type != MH_OBJECT or file.cpu not in _MACHINES:
            raise MachOError("the Mach-O file is not an object file for arm64 or x86-64")
        stored = sum(
            8 * each.relocation_count + (0 if each.is_zero_filled else each.size)
            for each in file.sections
        )
        if stored > len(data) or len(file.sections) > _MOST_SECTIONS:
            raise MachOError("the Mach-O file's sections overlap, or it is cut short")
        self._machine = _MACHINES[file.cpu]
        self._sections = dict(enumerate(file.sections, 1))
        self._symbols = file.symbols()
        self._fdes = list(self._read_fdes())
        self._table = [elf.Symbol("", 0, 0, 0, 0, 0)]
        self._table += [elf.Symbol("", elf.STT_SECTION, 0, each, 0, 0) for each in self._sections]
        self._rows: dict[int, int] = {}
        """For each symbol that is kept, its place in the new table."""
        self._add_symbols()

    def file(self, addresses: Mapping[int, int]) -> bytes:
        sections = [self._section(number, addresses.get(number, 0)) for number in self._sections]
        return relocatable_file(self._machine.number, sections, self._table)

    def _section(self, number: int, address: int) -> NewSection:
        section = self._sections[number]
        name = _SHORTENED_NAMES.get(section.name) or "." + section.name.removeprefix("__")
        if name == ".eh_frame" and self._file.cpu == CPU_ARM64:
            starts = [
                self._to_address(offset, self._machine.relative_64, start)
                for offset, start, _ in self._fdes
            ]
            rows = [each for each in starts if each]
            return NewSection(name, elf.SHF_ALLOC, 0, self._file.contents(section), rows)
        if name == ".eh_frame" or (section.is_debug and not name.startswith(".debug_")):
            return NewSection("", 0, 0, b"", [])
        flags = 0 if section.is_debug else elf.SHF_ALLOC
        flags |= elf.SHF_EXECINSTR if section.is_code else 0
        data = bytearray(self._file.contents(section))
        rows = list(self._take_relocations(number, data))
        return NewSection(name, flags, address, bytes(data), rows)

    def _add_symbols(self) -> None:
        tables = self._file.data_in_code()
        for address in tables:
            if number := self._code_at(address):
                offset = address - self._sections[number].address
                self._table.append(elf.Symbol("$d", elf.STT_NOTYPE, 0, number, offset, 0))
        named = {
            index: (symbol, name)
            for index, symbol in enumerate(self._symbols)
            if (name := self._name(symbol))
        }
        bounds = sorted(
            [*tables, *(each.address for each, _ in named.values() if _starts_atom(each))]
        )
        sizes = dict(self._read_compact_entries()) | {start: size for _, start, size in self._fdes}
        for index in sorted(named, key=lambda index: named[index][0].is_external):
            self._rows[index] = len(self._table)
            self._table.append(self._symbol(*named[index], bounds, sizes))

    def _name(self, symbol: Symbol) -> str:
        """Empty for the assembler's own labels. A private function has "l" before its name."""
        name = self._file.name(symbol)
        if not symbol.is_external and name.startswith((b"l", b"L")):
            return source_name(name[1:]) if name[1:2] == b"_" else ""
        return source_name(name)

    def _symbol(
        self, symbol: Symbol, name: str, bounds: list[int], sizes: dict[int, int]
    ) -> elf.Symbol:
        """Mach-O has no sizes, but every function has a symbol, at which the one before ends."""
        binding = elf.STB_GLOBAL if symbol.is_external else elf.STB_LOCAL
        section = self._sections.get(symbol.section_number)
        if not (symbol.is_defined and section):
            return elf.Symbol(name, elf.STT_NOTYPE, binding, elf.SHN_UNDEF, 0, 0)
        offset = symbol.address - section.address
        if not 0 <= offset <= section.size:
            raise MachOError("a symbol of the Mach-O file lies outside its section")
        after = bisect_right(bounds, symbol.address)
        size = min([section.address + section.size, *bounds[after : after + 1]]) - symbol.address
        if not _starts_atom(symbol):
            return elf.Symbol(name, elf.STT_OBJECT, binding, symbol.section_number, offset, 0)
        if section.is_code:
            size = min(size, sizes.get(symbol.address, size))
        kind = elf.STT_FUNC if section.is_code else elf.STT_OBJECT
        return elf.Symbol(name, kind, binding, symbol.section_number, offset, size)

    def _read_compact_entries(self) -> Iterator[tuple[int, int]]:
        data, _ = self._linked("__compact_unwind")
        return _COMPACT_ENTRY.iter_unpack(data[: len(data) - len(data) % _COMPACT_ENTRY.size])

    def _read_fdes(self) -> Iterator[tuple[int, int, int]]:
        """The offset of each one's first address, that address, and the size of its code."""
        data, address = self._linked("__eh_frame")
        at = 0
        while length := int.from_bytes(data[at : at + 4], "little"):
            entry = data[at : at + 4 + length]
            if len(entry) >= _FDE.size and any(entry[4:8]):
                distance, size = _FDE.unpack_from(entry)
                yield at + _FDE_START_AT, address + at + _FDE_START_AT + distance, size
            at += 4 + length

    def _linked(self, name: str) -> tuple[bytes, int]:
        """A section's bytes and address, as if the file were loaded at its own addresses."""
        section = next((each for each in self._sections.values() if each.name == name), None)
        if section is None:
            return b"", 0
        data = bytearray(self._file.contents(section))
        signs = {_UNSIGNED: 1, self._machine.subtractor: -1}
        for each in self._file.relocations(section):
            if each.is_to_symbol and each.type in signs:
                _put(data, each, _get(data, each) + signs[each.type] * self._target(each).address)
        return bytes(data), section.address

    def _take_relocations(self, number: int, data: bytearray) -> Iterator[elf.Relocation]:
        section, machine = self._sections[number], self._machine
        before = None
        for each in self._file.relocations(section):
            # These two only add to the row that follows.
            first, before = before, None
            if each.type in (machine.subtractor, _ARM64_ADDEND):
                before = each
                continue
            is_address = each.type == _UNSIGNED
            kind = machine.absolute.get(each.width) if is_address else machine.others.get(each.type)
            if first and first.type == machine.subtractor:
                # Between two places, as in a jump table: no load address changes it.
                distance = self._origin(each) - self._origin(first)
                _put(data, each, _get(data, each) + distance)
            elif kind and (is_address or self._file.cpu == CPU_X86_64):
                addend = _get(data, each)
                _put(data, each, 0)
                if each.is_relative:
                    addend += -each.width if each.is_to_symbol else section.address + each.offset
                yield self._to_target(each, kind, addend)
            elif kind:
                yield self._to_target(each, kind, (first.target ^ 2**23) - 2**23 if first else 0)

    def _to_target(self, relocation: Relocation, kind: int, addend: int) -> elf.Relocation:
        number = relocation.target
        if relocation.is_to_symbol:
            if relocation.target in self._rows:
                return elf.Relocation(relocation.offset, kind, self._rows[number], addend)
            number, addend = (
                self._target(relocation).section_number,
                addend + self._origin(relocation),
            )
        if number not in self._sections:
            raise MachOError("a relocation in the Mach-O file names a section that is not there")
        offset = (addend - self._sections[number].address + 2**63) % 2**64 - 2**63
        return elf.Relocation(relocation.offset, kind, number, offset)

    def _to_address(self, offset: int, kind: int, address: int) -> elf.Relocation | None:
        if number := self._code_at(address):
            return self._to_target(Relocation(offset, 0, 8, False, False, number), kind, address)
        return None

    def _code_at(self, address: int) -> int | None:
        for number, section in self._sections.items():
            if section.is_code and 0 <= address - section.address < section.size:
                return number
        return None

    def _origin(self, relocation: Relocation) -> int:
        """What the patched bytes count from."""
        return self._target(relocation).address if relocation.is_to_symbol else 0

    def _target(self, relocation: Relocation) -> Symbol:
        if relocation.target >= len(self._symbols):
            raise MachOError("a relocation in the Mach-O file names a symbol that is not there")
        return self._symbols[relocation.target]


def _starts_atom(symbol: Symbol) -> bool:
    return symbol.is_defined and not symbol.is_alt_entry


def _get(data: bytearray, field: Relocation) -> int:
    if field.offset + field.width > len(data):
        raise MachOError("a relocation in the Mach-O file lies outside its section")
    return int.from_bytes(data[field.offset : field.offset + field.width], "little", signed=True)


def _put(data: bytearray, field: Relocation, value: int) -> None:
    filled = (value % 256**field.width).to_bytes(field.width, "little")
    data[field.offset : field.offset + field.width] = filled
