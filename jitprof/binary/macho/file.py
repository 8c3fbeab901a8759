"""A small reader of 64-bit little-endian Mach-O files."""

import struct
from collections.abc import Callable, Iterator
from itertools import accumulate
from mmap import mmap
from typing import NamedTuple

from jitprof.binary import leb128
from jitprof.errors import UsageError

MAGIC = b"\xcf\xfa\xed\xfe"
UNIVERSAL_MAGICS = b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"
MH_OBJECT = 1
CPU_X86_64, CPU_ARM64 = 0x0100_0007, 0x0100_000C
SYMBOL = struct.Struct("<IBBHQ")

_HEADER = struct.Struct("<4xI4xIII8x")
_COMMAND = struct.Struct("<II")
_SEGMENT = struct.Struct("<16sQ8xQ16xI4x")
_SECTION = struct.Struct("<16s16xQQI4xIII12x")
_RELOCATION = struct.Struct("<II")
_DATA_IN_CODE = struct.Struct("<I4x")
_SLICES = struct.Struct(">8xI8x"), struct.Struct(">8xQ16x")
_LC_SYMTAB, _LC_DYSYMTAB, _LC_SEGMENT_64, _LC_UUID = 0x2, 0xB, 0x19, 0x1B
_LC_DYLD_INFO, _LC_FUNCTION_STARTS, _LC_DATA_IN_CODE, _LC_DYLD_EXPORTS_TRIE = 0x22, 0x26, 0x29, 0x33
_LC_REQ_DYLD = 0x8000_0000
_HOLDS_INSTRUCTIONS, _S_ATTR_DEBUG = 0x8000_0400, 0x0200_0000
_ZERO_FILLED_TYPES = 0x1, 0xC, 0x12
_N_EXT, _N_SECT, _N_STAB_AND_TYPE = 0x1, 0xE, 0xEE
_N_WEAK_DEF, _N_ALT_ENTRY = 0x80, 0x200
_EXPORT_KIND_OR_REEXPORT = 0xB
_MOST_SLICES = 16
_NAME_CHUNK, _LONGEST_NAME = 256, 1 << 14
_MOST_COPIES_OF_NAMES = 64

Read = Callable[[int, int], bytes]
"""Gives the bytes at an offset, or fewer than were asked for if they are not there."""


class MachOError(UsageError):
    """Bytes are not a well-formed Mach-O file of the kind this reader knows."""


class Segment(NamedTuple):
    address: int
    offset: int


class Section(NamedTuple):
    name: str
    address: int
    size: int
    offset: int
    relocations_at: int
    relocation_count: int
    flags: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _HOLDS_INSTRUCTIONS)

    @property
    def is_debug(self) -> bool:
        return bool(self.flags & _S_ATTR_DEBUG)

    @property
    def is_zero_filled(self) -> bool:
        return self.flags & 0xFF in _ZERO_FILLED_TYPES


class Symbol(NamedTuple):
    name_at: int
    type: int
    section_number: int
    """From 1."""
    description: int
    address: int

    @property
    def is_defined(self) -> bool:
        return self.type & _N_STAB_AND_TYPE == _N_SECT

    @property
    def is_external(self) -> bool:
        return bool(self.type & _N_EXT)

    @property
    def is_weak(self) -> bool:
        return bool(self.description & _N_WEAK_DEF)

    @property
    def is_alt_entry(self) -> bool:
        return bool(self.description & _N_ALT_ENTRY)


class Relocation(NamedTuple):
    offset: int
    type: int
    width: int
    is_relative: bool
    is_to_symbol: bool
    target: int
    """A symbol's index, or else a section's number."""


class MachO:
    """Any method raises `MachOError` if what it reads is malformed."""

    def __init__(self, read: Read) -> None:
        self._read_some = read
        if read(0, len(MAGIC)) != MAGIC:
            raise MachOError("not a 64-bit little-endian Mach-O file")
        self.cpu, self.type, count, size = _HEADER.unpack(self._read(0, _HEADER.size))
        self.segments: dict[str, Segment] = {}
        self.sections: list[Section] = []
        self._commands: dict[int, bytes] = {}
        self.headers = self._read(0, _HEADER.size + size)
        for kind, fields in _commands(self.headers[_HEADER.size :], count):
            if kind == _LC_SEGMENT_64:
                self._add_segment(fields)
            else:
                self._commands[kind & ~_LC_REQ_DYLD] = fields
        self.uuid = self._commands.get(_LC_UUID, b"")[:16]
        self._names_at, self._names_size = self._pair(_LC_SYMTAB, 1)
        self._linkedit_shift = 0
        """From the offsets that load commands give to those that `read` takes."""

    def use_loaded_layout(self) -> None:
        """Take `read` to use offsets in memory, where segments are spaced unlike in the file."""
        if not {"__TEXT", "__LINKEDIT"} <= self.segments.keys():
            raise MachOError("the Mach-O file lacks a segment")
        text, linkedit = self.segments["__TEXT"], self.segments["__LINKEDIT"]
        self._linkedit_shift = linkedit.address - text.address - linkedit.offset

    def contents(self, section: Section) -> bytes:
        return b"" if section.is_zero_filled else self._read(section.offset, section.size)

    def relocations(self, section: Section) -> list[Relocation]:
        rows = self._read(section.relocations_at, section.relocation_count * _RELOCATION.size)
        return [
            Relocation(
                offset=offset,
                type=bits >> 28,
                width=1 << (bits >> 25 & 3),
                is_relative=bool(bits >> 24 & 1),
                is_to_symbol=bool(bits >> 27 & 1),
                target=bits & 0xFF_FFFF,
            )
            for offset, bits in _RELOCATION.iter_unpack(rows)
        ]

    def symbol_rows(self) -> bytes:
        offset, count = self._pair(_LC_SYMTAB, 0)
        return self._linkedit(offset, count * SYMBOL.size)

    def symbols(self) -> list[Symbol]:
        return list(map(Symbol._make, SYMBOL.iter_unpack(self.symbol_rows())))

    @property
    def lists_its_exports(self) -> bool:
        """Whether the symbol table has the exports too."""
        return self._pair(_LC_DYSYMTAB, 1)[1] > 0

    def name(self, symbol: Symbol) -> bytes:
        """A symbol's name, or empty if it is unterminated.

        It is read in chunks, since all libraries in dyld's cache share one vast table of names.
        """
        size = _NAME_CHUNK
        while size <= _LONGEST_NAME and symbol.name_at < self._names_size:
            wanted = min(size, self._names_size - symbol.name_at)
            name, end, _ = self._linkedit(self._names_at + symbol.name_at, wanted).partition(b"\0")
            if end:
                return name
            size *= 4
        return b""

    def function_starts(self) -> list[int]:
        """The address of every function of a linked file, named or not, in order."""
        steps, step, shift = [], 0, 0
        # LLVM has 100,000 functions, so `leb128.Reader` would take too long.
        for byte in self._linkedit(*self._pair(_LC_FUNCTION_STARTS, 0)):
            step |= (byte & 0x7F) << shift
            if byte < 0x80:
                if not step:
                    break
                steps.append(step)
                step = shift = 0
            elif (shift := shift + 7) > 32:
                raise MachOError("the Mach-O file's functions are too far apart")
        return list(accumulate(steps, initial=self._origin))[1:]

    def data_in_code(self) -> list[int]:
        """The addresses at which jump tables start amid an object file's code."""
        rows = self._linkedit(*self._pair(_LC_DATA_IN_CODE, 0))
        whole = len(rows) - len(rows) % _DATA_IN_CODE.size
        return [address for (address,) in _DATA_IN_CODE.iter_unpack(rows[:whole])]

    def exports(self) -> list[tuple[int, bytes]]:
        """The address and name of each export."""
        place = self._pair(_LC_DYLD_EXPORTS_TRIE, 0)
        trie = self._linkedit(*(place if place[1] else self._pair(_LC_DYLD_INFO, 4)))
        try:
            return [(self._origin + offset, name) for offset, name in _walk_trie(trie)]
        except (IndexError, ValueError):
            raise MachOError("the Mach-O file's exports are damaged") from None

    @property
    def _origin(self) -> int:
        return self.segments.get("__TEXT", Segment(0, 0)).address

    def _add_segment(self, fields: bytes) -> None:
        name, address, offset, count = _SEGMENT.unpack(_part(fields, 0, _SEGMENT.size))
        self.segments[_text(name)] = Segment(address, offset)
        rows = _SECTION.iter_unpack(_part(fields, _SEGMENT.size, count * _SECTION.size))
        self.sections += [Section(_text(name), *rest) for name, *rest in rows]

    def _pair(self, command: int, index: int) -> tuple[int, int]:
        """A start and a size, of which a command has several. Zeros if there is no such command."""
        if command not in self._commands:
            return 0, 0
        return _COMMAND.unpack(_part(self._commands[command], 8 * index, 8))

    def _linkedit(self, offset: int, size: int) -> bytes:
        return self._read(offset + self._linkedit_shift, size)

    def _read(self, offset: int, size: int) -> bytes:
        return _whole(self._read_some(offset, size) if size else b"", size)


def reader_of(data: bytes | mmap, start: int = 0) -> Read:
    """A `Read` of the file that begins at `start` in `data`."""
    return lambda offset, size: data[start + offset : start + offset + size]


def slices(data: bytes | mmap) -> Iterator[Read]:
    """The file for each architecture in a universal file, or else the file itself."""
    if data[:4] not in UNIVERSAL_MAGICS:
        yield reader_of(data)
        return
    row = _SLICES[UNIVERSAL_MAGICS.index(data[:4])]
    count = min(int.from_bytes(data[4:8], "big"), _MOST_SLICES)
    for (start,) in row.iter_unpack(_part(data, 8, count * row.size)):
        if data[start : start + len(MAGIC)] == MAGIC:
            yield reader_of(data, start)


def source_name(symbol: bytes) -> str:
    """A symbol without the underscore that compilers for macOS put before each name."""
    return symbol.removeprefix(b"_").decode(errors="replace")


def _commands(data: bytes, count: int) -> Iterator[tuple[int, bytes]]:
    at = 0
    for _ in range(count):
        kind, size = _COMMAND.unpack(_part(data, at, _COMMAND.size))
        if size < _COMMAND.size:
            raise MachOError("a load command of the Mach-O file has no size")
        yield kind, _part(data, at + _COMMAND.size, size - _COMMAND.size)
        at += size


def _walk_trie(trie: bytes) -> Iterator[tuple[int, bytes]]:
    """A node is what it exports, if anything, and then edges, each with the next part of a name."""
    waiting = [(0, b"")] if trie else []
    bytes_left = _MOST_COPIES_OF_NAMES * len(trie)  # a damaged one may have cycles
    while waiting:
        at, name = waiting.pop()
        node = leb128.Reader(trie, at)
        if export := node.counted_bytes():
            fields = leb128.Reader(export)
            if not fields.unsigned() & _EXPORT_KIND_OR_REEXPORT:
                yield fields.unsigned(), name
        count = trie[node.at]
        node.at += 1
        for _ in range(count):
            end = trie.index(b"\0", node.at)
            longer, node.at = name + trie[node.at : end], end + 1
            waiting.append((node.unsigned(), longer))
            if (bytes_left := bytes_left - len(longer) - len(export) - _MOST_COPIES_OF_NAMES) < 0:
                raise ValueError("the trie has no end")


def _part(data: bytes | mmap, offset: int, size: int) -> bytes:
    return _whole(data[offset : offset + size], size)


def _whole(data: bytes, size: int) -> bytes:
    if len(data) != size:
        raise MachOError("the Mach-O file is cut short")
    return data


def _text(name: bytes) -> str:
    return name.partition(b"\0")[0].decode(errors="replace")
