"""Which function of a Mach-O library holds an address.

Symbols have no sizes, but the linker lists the start of every function, and `strip` keeps the list.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable
from mmap import mmap

from jitprof.binary.macho.file import SYMBOL, MachO, MachOError, Symbol, slices, source_name
from jitprof.recording.contents import Library, NativeSymbol
from jitprof.symbols import shared_cache
from jitprof.symbols.library_file import MOST_ALIASES, FunctionTable, alias_rank

# What dyld's cache has in place of a local name, and the assembler's label for a section's start.
_NO_NAMES = b"<redacted>", b"ltmp"


class MachOLibrary:
    """Of a universal file, the part with the recorded UUID. With no data, that of dyld's cache."""

    def __init__(self, data: bytes | mmap, library: Library) -> None:
        files = map(MachO, slices(data)) if data else [shared_cache.library(library.identity)]
        file = next((each for each in files if each and _is_same_build(each, library)), None)
        if file is None:
            raise MachOError("the library is another build")
        self.file: MachO = file

    @property
    def layout(self) -> Hashable:
        return self.file.headers

    def identity_at(self, offset: int, size: int) -> bytes:
        return _identity(self.file, offset, size)

    def tables(self) -> list[FunctionTable]:
        return [Functions(self.file)]


def _identity(file: MachO, offset: int, size: int) -> bytes:
    """A library that was linked without a UUID is known by its headers."""
    return file.uuid or file.headers[offset : offset + size]


def _is_same_build(file: MachO, library: Library) -> bool:
    return _identity(file, library.identity_offset, len(library.identity)) == library.identity


class Functions:
    """A function has a name only if one is at its very start, so it never takes a neighbour's."""

    def __init__(self, file: MachO) -> None:
        self._starts = file.function_starts()
        self._code = [each for each in file.sections if each.is_code]
        self._rows = file.symbol_rows()
        addresses = memoryview(self._rows).cast("Q")[1::2]
        self._address_of = addresses.__getitem__
        self._order = sorted(range(len(addresses)), key=self._address_of)
        self._exports: defaultdict[int, list[bytes]] = defaultdict(list)
        for address, name in () if file.lists_its_exports else file.exports():
            self._exports[address].append(name)

    def find(self, address: int, library: MachOLibrary) -> NativeSymbol | None:
        after = bisect_right(self._starts, address)
        if not after:
            return None
        start = self._starts[after - 1]
        if not any(
            each.address <= start <= address < each.address + each.size for each in self._code
        ):
            return None
        symbols = [library.file.name(each) for each in self._symbols_at(start)]
        symbols += self._exports.get(start, [])[:MOST_ALIASES]
        names = [source_name(each) for each in symbols if each and not each.startswith(_NO_NAMES)]
        return NativeSymbol(start, min(names, key=alias_rank, default=""))

    def _symbols_at(self, address: int) -> list[Symbol]:
        first = bisect_left(self._order, address, key=self._address_of)
        rows = self._order[first : first + MOST_ALIASES]
        symbols = [Symbol(*SYMBOL.unpack_from(self._rows, row * SYMBOL.size)) for row in rows]
        return [each for each in symbols if each.address == address and each.is_defined]
