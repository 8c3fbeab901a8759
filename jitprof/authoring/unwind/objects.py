"""Object files that a JIT has loaded: one region for each function in them."""

import re
import sys
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from jitprof.authoring.registry import Image, Region, add_region
from jitprof.authoring.unwind.epilogues import describes_epilogues
from jitprof.authoring.unwind.machines import MACHINES, Machine
from jitprof.authoring.unwind.rules import Cfi
from jitprof.base import host
from jitprof.base.core_limits import LARGEST_CIE
from jitprof.base.labels import Label
from jitprof.binary import elf
from jitprof.binary.elf import Elf, ElfError, Relocation, Section, Symbol
from jitprof.core.native_calls import Handle
from jitprof.errors import UsageError

# A piece split off a function is entered by a jump, with a frame that its own code does not show.
_FRAGMENT = re.compile(r"\.(cold|__part\.\d+)\Z")
_LONGEST_FUNCTION_END = 32


class ObjectFunction(NamedTuple):
    """A function at its load address. Without an `fde`, its rules are derived from its code."""

    symbol: str | None
    address: int
    size: int
    fde: Cfi | None
    references: frozenset[str]
    """The symbols that its code calls or takes the address of."""

    def plain_label(self) -> Label:
        """A label that has only its symbol."""
        return Label(self.symbol or f"<unnamed code at {self.address:#x}>", symbol=self.symbol)

    def register(self, label: Label, image: Image, found: bool = False) -> Region:
        """See `add_region`."""
        return add_region(self.address, self.size, label, self.fde, image, found)


class RegisteredObject(Handle):
    """The regions of one object file. Close it before the code is freed."""

    def __init__(self) -> None:
        self._regions: list[Region] = []

    def _add(self, region: Region) -> None:
        self._regions.append(region)

    def close(self) -> None:
        for region in self._regions:
            region.close()


def register_object(elf_bytes: bytes | bytearray | memoryview) -> RegisteredObject:
    """Register every function of a loaded object file, or none of them.

    `elf_bytes` is a relocatable ELF file whose section headers hold load addresses, as GDB's JIT
    interface has them. It is copied.
    """
    if not isinstance(elf_bytes, bytes | bytearray | memoryview):
        raise UsageError(f"an object file must be bytes, not {type(elf_bytes).__name__}")
    data = bytes(elf_bytes)
    functions = read_functions(data, host.MACHINE)
    image = Image(data)
    registered = RegisteredObject()
    try:
        for function in functions:
            registered._add(function.register(function.plain_label(), image))
    except BaseException:
        registered.close()
        raise
    return registered


def read_functions(data: bytes, for_machine: str | None = None) -> list[ObjectFunction]:
    """The functions of a loaded object file, with or without a symbol. None overlap.

    Raises `UsageError` if the file is malformed, not loaded, or not `for_machine`.
    """
    file = Elf(data)
    machine = MACHINES.get(file.machine)
    if machine is None or for_machine not in (None, machine.name):
        raise UsageError(f"the object file is for machine {file.machine}, not for {host.MACHINE}")
    if file.type != elf.ET_REL:
        raise UsageError("the ELF file is a program or a library, not a relocatable object file")
    code = {index: section for index, section in enumerate(file.sections) if _is_code(section)}
    if code and not any(section.address for section in code.values()):
        raise UsageError("the object file is not loaded: set each sh_addr to its load address")
    file.check_section_sizes()
    symbols = file.symbols()
    names: defaultdict[int, list[Symbol]] = defaultdict(list)
    for symbol in symbols:
        names[symbol.section_index].append(symbol)
    records: defaultdict[int, list[_UnwindRecord]] = defaultdict(list)
    for record in _unwind_records(file, symbols, machine):
        records[record.section_index].append(record)
    return [
        function
        for index, section in code.items()
        if section.address
        for function in _CodeSection(file, index, symbols, names[index], machine).functions(
            records[index]
        )
    ]


def _is_code(section: Section) -> bool:
    return bool(section.size and section.flags & elf.SHF_EXECINSTR)


class _UnwindRecord(NamedTuple):
    section_index: int
    start: int
    size: int
    fde: Cfi
    is_exact: bool
    """Whether it holds in prologues and epilogues too."""


def _unwind_records(file: Elf, symbols: list[Symbol], machine: Machine) -> Iterator[_UnwindRecord]:
    """The FDEs of .eh_frame. Each is placed by the relocation of its first address."""
    section = file.section(".eh_frame")
    if section is None:
        return
    data = file.contents(section)
    relocations = {each.offset: each for each in file.relocations(file.sections.index(section))}
    cies: dict[int, bytes] = {}
    offset = 0
    while length := int.from_bytes(data[offset : offset + 4], "little"):
        entry = data[offset : offset + 4 + length]
        if len(entry) != 4 + length:
            raise ElfError("the object file's .eh_frame is cut short")
        back_to_cie = int.from_bytes(entry[4:8], "little")
        if back_to_cie == 0:
            # The core accepts no larger CIE, and each function gets a copy of its own.
            cies[offset] = entry if length <= LARGEST_CIE else b""
        elif (cie := cies.get(offset + 4 - back_to_cie)) and (first := relocations.get(offset + 8)):
            symbol = _symbol_of(first, symbols)
            width = 8 if first.type in machine.wide_relocations else 4
            size = int.from_bytes(entry[8 + width : 8 + 2 * width], "little")
            start = symbol.value + first.addend
            if file.machine == elf.EM_X86_64:
                is_exact = sys.platform != "win32"  # there LLVM leaves the epilogues out
            else:
                is_exact = describes_epilogues(_instructions(entry[8 + 2 * width :]))
            yield _UnwindRecord(symbol.section_index, start, size, Cfi(cie + entry), is_exact)
        offset += len(entry)


def _instructions(after_size: bytes) -> bytes:
    """An FDE's instructions, which follow its length-prefixed augmentation data."""
    return after_size[1 + after_size[0] :] if after_size else b""


def _symbol_of(relocation: Relocation, symbols: list[Symbol]) -> Symbol:
    if relocation.symbol_index >= len(symbols):
        raise ElfError("a relocation in the object file names a symbol that is not there")
    return symbols[relocation.symbol_index]


class _CodeSection:
    """Splits a section into functions. All positions are offsets into the section."""

    def __init__(
        self, file: Elf, index: int, symbols: list[Symbol], names: list[Symbol], machine: Machine
    ) -> None:
        self._index = index
        self._machine = machine
        self._address = file.sections[index].address
        self._code = file.contents(file.sections[index])
        self._relocations = [(each, _symbol_of(each, symbols)) for each in file.relocations(index)]
        # Of several names for one function, the last stays: an exported one, if there is any.
        self._symbols = {
            symbol.value: symbol
            for symbol in sorted(names, key=lambda symbol: symbol.binding != elf.STB_LOCAL)
            if _names_a_function(symbol)
        }
        # On arm64, $d marks where data starts amid the code, and $x where code goes on.
        self._data_starts = {each.value for each in names if each.name[:3] in ("$d", "$d.")}
        self._code_starts = {each.value for each in names if each.name[:3] in ("$x", "$x.")}

    def functions(self, records: Iterable[_UnwindRecord]) -> Iterator[ObjectFunction]:
        described = {each.start: each for each in records}
        spans = list(self._spans(described))
        for (start, end), references in zip(spans, self._references(spans), strict=True):
            name = self._symbols[start].name if start in self._symbols else None
            record = described.get(start)
            fde = record.fde if record and record.is_exact and record.size >= end - start else None
            is_data = start in self._data_starts and not (name or record)
            if fde or not (is_data or _FRAGMENT.search(name or "")):
                address = self._address + start
                yield ObjectFunction(name, address, end - start, fde, frozenset(references))

    def _spans(self, described: dict[int, _UnwindRecord]) -> Iterator[tuple[int, int]]:
        """The start and end of each function, in order."""
        sizes = {start: record.size for start, record in described.items()}
        for start, symbol in self._symbols.items():
            sizes[start] = symbol.size or sizes.get(start, 0)
        if any(not 0 <= start <= len(self._code) - size for start, size in sizes.items()):
            raise ElfError("a function in the object file lies outside its section")
        starts = [*sorted(sizes), len(self._code)]
        covered = 0
        for start, following in pairwise(starts):
            end = start + sizes[start] if sizes[start] else following
            if covered <= start < end:
                yield from self._split_gap(covered, start)
                yield start, end
                covered = end
        yield from self._split_gap(covered, len(self._code))

    def _split_gap(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The functions in code that neither a symbol nor an FDE describes.

        A false start would give false rules, while a missed one only leaves code without any. So
        a start must be referred to by code, be aligned, and follow the end of a function.
        """
        padding = self._machine.padding.match(self._code, start, end)
        if padding and start not in self._data_starts:
            start = padding.end()
        if start == end:
            return
        alignment = self._machine.function_alignment
        targets = self._targets
        for target in targets[bisect_right(targets, start) : bisect_left(targets, end)]:
            if target % alignment == 0:
                search_from = max(start, target - _LONGEST_FUNCTION_END)
                follows_end = self._machine.function_end.search(self._code, search_from, target)
                if follows_end or target in self._code_starts:
                    yield start, target
                    start = target
        yield start, end

    @cached_property
    def _targets(self) -> list[int]:
        """The places in this section that its code seems to call or to take the address of."""
        targets = {
            symbol.value + relocation.addend
            for relocation, symbol in self._relocations
            if symbol.section_index == self._index
            and relocation.type in self._machine.address_relocations
        }
        return sorted(targets.union(self._machine.call_targets(self._code)))

    def _references(self, spans: list[tuple[int, int]]) -> list[set[str]]:
        references: list[set[str]] = [set() for _ in spans]
        starts = [start for start, _ in spans]
        for relocation, symbol in self._relocations:
            if symbol.type == elf.STT_SECTION and symbol.section_index == self._index:
                symbol = self._symbols.get(relocation.addend, symbol)
            if symbol.name and (place := bisect_right(starts, relocation.offset)):
                references[place - 1].add(symbol.name)
        # The assembler has filled in calls to local functions, and left no relocation.
        for at, target in self._machine.branches(self._code):
            if target in self._symbols and (place := bisect_right(starts, at)):
                references[place - 1].add(self._symbols[target].name)
        return references


def _names_a_function(symbol: Symbol) -> bool:
    exported_label = symbol.type == elf.STT_NOTYPE and symbol.binding != elf.STB_LOCAL
    return symbol.type == elf.STT_FUNC or exported_label
