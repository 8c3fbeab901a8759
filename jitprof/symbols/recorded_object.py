"""An object file as a recording carries it: with load addresses, and not yet relocated."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from jitprof.binary import elf
from jitprof.runtimes.lookup import runtimes
from jitprof.runtimes.table import BytecodeMap

# The bytes that each absolute relocation fills. Line tables and scopes need no other kind.
_WIDTHS = {elf.EM_X86_64: {1: 8, 10: 4, 11: 4}, elf.EM_AARCH64: {257: 8, 258: 4}}
_SHF_GROUP, _SHF_COMPRESSED = 0x200, 0x800
# Every relocation may name the same symbol, and a listing spells it out each time.
_LONGEST_REFERENCE = 2048
_MOST_COPIES_OF_CODE = 4


class MachineCode(NamedTuple):
    """A region's bytes, and by offset the symbol that each relocation names."""

    instructions: bytes
    references: Mapping[int, str]


NO_CODE = MachineCode(b"", {})


class RecordedBytecodeMap(NamedTuple):
    """A map from machine code to bytecode, with where the offsets on each side count from."""

    layout: BytecodeMap
    data: bytes
    code_address: int
    dwarf_origin: int


class RecordedObject:
    """Whatever is malformed raises `ElfError`."""

    def __init__(self, data: bytes) -> None:
        self._file = file = elf.Elf(data)
        self.machine = file.machine
        file.check_section_sizes()
        self._code_sections = sorted(
            (section.address, index)
            for index, section in enumerate(file.sections)
            if section.flags & elf.SHF_EXECINSTR and section.size
        )
        self._debug_sections = {
            section.name: index
            for index, section in enumerate(file.sections)
            if section.name.startswith(".debug_")
            and not section.flags & (_SHF_GROUP | _SHF_COMPRESSED)
        }
        self._sections_read: dict[int, tuple[bytes, list[tuple[int, str]]]] = {}
        self._regions_read: dict[tuple[int, int], MachineCode] = {}
        self._code_left = _MOST_COPIES_OF_CODE * len(data)

    @property
    def has_line_tables(self) -> bool:
        return {".debug_info", ".debug_line"} <= self._debug_sections.keys()

    @cached_property
    def bytecode_map(self) -> RecordedBytecodeMap | None:
        """None unless its DWARF describes bytecode."""
        for layout in (runtime.bytecode_map for runtime in runtimes()):
            if layout and (section := self._file.section(layout.section)):
                data = self._file.contents(section)
                return RecordedBytecodeMap(layout, data, section.address, section.info)
        return None

    def machine_code(self, address: int, size: int) -> MachineCode:
        """That of a region; `NO_CODE` if no code section holds its address."""
        if (address, size) not in self._regions_read:
            self._regions_read[address, size] = self._read_region(address, size)
        return self._regions_read[address, size]

    def debug_section(self, name: str) -> bytes | None:
        """A section with its relocations applied."""
        index = self._debug_sections.get(name)
        if index is None:
            return None
        data = bytearray(self._file.contents(self._file.sections[index]))
        widths = _WIDTHS.get(self.machine, {})
        for offset, kind, symbol, addend in self._file.relocations(index):
            if width := widths.get(kind):
                if offset + width > len(data):
                    raise elf.ElfError("a relocation lies outside its section")
                value = (self._address_of(self._symbol(symbol)) + addend) % 256**width
                data[offset : offset + width] = value.to_bytes(width, "little")
        return bytes(data)

    def _read_region(self, address: int, size: int) -> MachineCode:
        after = bisect_right(self._code_sections, address, key=itemgetter(0))
        if after == 0 or self._code_left < 0:
            return NO_CODE
        section_address, index = self._code_sections[after - 1]
        if index not in self._sections_read:
            self._sections_read[index] = self._read_section(index)
        code, references = self._sections_read[index]
        start = address - section_address
        first, last = (bisect_left(references, (at,)) for at in (start, start + size))
        instructions = code[start : start + size]
        self._code_left -= len(instructions) + last - first
        return MachineCode(instructions, {at - start: name for at, name in references[first:last]})

    def _read_section(self, index: int) -> tuple[bytes, list[tuple[int, str]]]:
        references = sorted(
            (each.offset, self._symbol(each.symbol_index).name)
            for each in self._file.relocations(index)
        )
        return self._file.contents(self._file.sections[index]), references

    def _address_of(self, symbol: elf.Symbol) -> int:
        """References between debug sections are offsets, even where a JIT has loaded those."""
        if symbol.section_index >= len(self._file.sections):
            return symbol.value
        section = self._file.sections[symbol.section_index]
        return symbol.value + (section.address if section.flags & elf.SHF_ALLOC else 0)

    def _symbol(self, index: int) -> elf.Symbol:
        if index >= len(self._symbols):
            raise elf.ElfError("a relocation names a symbol that is not there")
        return self._symbols[index]

    @cached_property
    def _symbols(self) -> list[elf.Symbol]:
        """Empty if they cannot be read."""
        try:
            symbols = self._file.symbols()
        except elf.ElfError:
            return []
        return [
            each._replace(name=each.name[:_LONGEST_REFERENCE])
            if len(each.name) > _LONGEST_REFERENCE
            else each
            for each in symbols
        ]
