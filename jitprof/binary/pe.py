"""A small reader of Windows' 64-bit programs and DLLs. Addresses count from the image's base."""

import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mmap import mmap

MAGIC = b"MZ"
EXPORTS = 0
FUNCTIONS = 3

_SIGNATURE_AT = struct.Struct("<60xI")
_HEADER = struct.Struct("<4sHH4xIIH2xH106xI")
_EXPECTED = b"PE\0\0", 0x8664, 0x20B  # x86-64, with 64-bit fields
_OPTIONAL_HEADER_AT = 24
_DIRECTORY = struct.Struct("<II")
_SECTION = struct.Struct("<8xIIII12xI")
_MOST_SECTIONS = 96  # the loader's limit
_IS_CODE, _IS_WRITABLE = 0x20000000, 0x80000000
_EXPORT_TABLES = struct.Struct("<20xIIIII")
_SYMBOL = struct.Struct("<8xIhHxB")
_FUNCTION_TYPE = 0x20
_SHORT_NAME = 8
_LONGEST_NAME = 1 << 12


class PeError(ValueError):
    """Bytes are not a well-formed PE file of the kind this reader knows."""


class Section(NamedTuple):
    size: int
    address: int
    file_size: int
    offset: int
    flags: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _IS_CODE)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _IS_WRITABLE)


class Name(NamedTuple):
    """Where a name is in the file. A DLL may have 100,000, so they are read only when wanted."""

    offset: int
    longest: int = _LONGEST_NAME


class Pe:
    """Any method raises `PeError` if what it reads is malformed."""

    def __init__(self, data: "bytes | mmap") -> None:
        self._data = data
        if data[: len(MAGIC)] != MAGIC:
            raise PeError("not a PE file")
        (start,) = _SIGNATURE_AT.unpack(self._read(0, _SIGNATURE_AT.size))
        header = _HEADER.unpack(self._read(start, _HEADER.size))
        signature, machine, count, symbols_at, symbol_count, size, kind, directories = header
        if (signature, machine, kind) != _EXPECTED or count > _MOST_SECTIONS:
            raise PeError("not a PE file for x86-64")
        self._symbols_at: int = symbols_at
        self.symbol_count: int = symbol_count if symbols_at else 0
        self._directories = self._read(start + _HEADER.size, directories * _DIRECTORY.size)
        table = self._read(start + _OPTIONAL_HEADER_AT + size, count * _SECTION.size)
        self.sections = [Section(*row) for row in _SECTION.iter_unpack(table)]

    def section_at(self, address: int) -> Section | None:
        return next(
            (each for each in self.sections if 0 <= address - each.address < each.size), None
        )

    def at(self, address: int, size: int) -> bytes:
        """The bytes at an address."""
        return self._read(self._offset_of(address), size) if size else b""

    def directory(self, index: int) -> bytes:
        """The table with this index in the data directory, or empty if the file has none."""
        if (index + 1) * _DIRECTORY.size > len(self._directories):
            return b""
        return self.at(*_DIRECTORY.unpack_from(self._directories, index * _DIRECTORY.size))

    def exports(self) -> Iterator[tuple[int, Name]]:
        """The address and name of each export, data included. A forwarder points to text."""
        header = self.directory(EXPORTS)
        if len(header) < _EXPORT_TABLES.size:
            return
        count, name_count, addresses_at, names_at, ordinals_at = _EXPORT_TABLES.unpack_from(header)
        addresses = memoryview(self.at(addresses_at, 4 * count)).cast("I")
        names = memoryview(self.at(names_at, 4 * name_count)).cast("I")
        ordinals = memoryview(self.at(ordinals_at, 2 * name_count)).cast("H")
        for name, ordinal in zip(names, ordinals, strict=True):
            if ordinal < count:
                yield addresses[ordinal], Name(self._offset_of(name))

    def function_symbols(self) -> Iterator[tuple[int, Name]]:
        """Addresses and names from the COFF symbol table, which MinGW keeps and MSVC does not."""
        table = self._read(self._symbols_at, self.symbol_count * _SYMBOL.size)
        strings_at = self._symbols_at + len(table)
        row = 0
        while row < len(table):
            value, section, kind, extra_rows = _SYMBOL.unpack_from(table, row)
            if kind == _FUNCTION_TYPE and 0 < section <= len(self.sections):
                is_short, string = struct.unpack_from("<II", table, row)
                short = Name(self._symbols_at + row, _SHORT_NAME)
                name = short if is_short else Name(strings_at + string)
                yield self.sections[section - 1].address + value, name
            row += (1 + extra_rows) * _SYMBOL.size

    def text_of(self, name: Name) -> str:
        text = self._data[name.offset : name.offset + name.longest]
        return text.partition(b"\0")[0].decode(errors="replace")

    def _offset_of(self, address: int) -> int:
        section = self.section_at(address)
        if section is None or address - section.address >= section.file_size:
            raise PeError("an address in the PE file lies outside its sections")
        return section.offset + address - section.address

    def _read(self, offset: int, size: int) -> bytes:
        if offset + size > len(self._data):
            raise PeError("the PE file is cut short")
        return self._data[offset : offset + size]
