"""Which function of a DLL holds an address. Its names have no sizes, so .pdata gives the bounds."""

import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from itertools import chain
from mmap import mmap

from jitprof.binary import pe
from jitprof.recording.contents import Library, NativeSymbol
from jitprof.symbols.library_file import MOST_ALIASES, FunctionTable, alias_rank

_ENTRY = struct.Struct("<III")  # start, end, unwind information
_INFORMATION = struct.Struct("<BxBx")  # version and flags, slots
_IS_CHAINED = 4 << 3
_LONGEST_CHAIN = 32
_LONGEST_LEAF = 4096
_FUNCTION_ALIGNMENT = 16


class PeLibrary(pe.Pe):
    """The `LibraryFile` of a DLL."""

    def __init__(self, data: bytes | mmap, library: Library) -> None:
        super().__init__(data)

    @property
    def layout(self) -> Hashable:
        return self.symbol_count, *self.sections

    def identity_at(self, offset: int, size: int) -> bytes:
        return self._read(offset, size)

    def tables(self) -> list[FunctionTable]:
        return [Functions(self)]


class Functions:
    """A function has a name only if one is at its very start, so it never takes a neighbour's."""

    def __init__(self, file: pe.Pe) -> None:
        table = file.directory(pe.FUNCTIONS)
        words = memoryview(table)[: len(table) - len(table) % _ENTRY.size].cast("I")
        self._starts, self._ends, self._information = words[0::3], words[1::3], words[2::3]
        self._names: defaultdict[int, list[pe.Name]] = defaultdict(list)
        for address, name in chain(file.exports(), file.function_symbols()):
            self._names[address].append(name)
        self._named = sorted(self._names)
        self._leaf_ends: dict[int, int] = {}

    def find(self, address: int, file: pe.Pe) -> NativeSymbol | None:
        after = bisect_right(self._starts, address)
        if after and address < self._ends[after - 1]:
            start = _first_piece(self._starts[after - 1], self._information[after - 1], file)
        else:
            start = self._leaf_at(address, after, file)
        if start is None:
            return None
        names = [file.text_of(name) for name in self._names.get(start, ())[:MOST_ALIASES]]
        return NativeSymbol(start, min(names, key=alias_rank, default=""))

    def _leaf_at(self, address: int, next_entry: int, file: pe.Pe) -> int | None:
        """The start of the named function without an entry that holds the address."""
        next_name = bisect_right(self._named, address)
        if not next_name:
            return None
        start = self._named[next_name - 1]
        section = file.section_at(start)
        gap_start = self._ends[next_entry - 1] if next_entry else 0
        if start < gap_start or address - start >= _LONGEST_LEAF or not section:
            return None
        if start not in self._leaf_ends:
            limit = min(
                start + _LONGEST_LEAF,
                section.address + section.size,
                *self._named[next_name : next_name + 1],
                *self._starts[next_entry : next_entry + 1],
            )
            self._leaf_ends[start] = start + _size_of_leaf(file.at(start, max(limit - start, 0)))
        return start if address < self._leaf_ends[start] else None


def _first_piece(start: int, information: int, file: pe.Pe) -> int | None:
    """A compiler may split a function. The pieces are chained to the one that it starts with."""
    for _ in range(_LONGEST_CHAIN):
        if information & 1:  # it is the address of another entry
            parent = information - 1
        else:
            head, slots = _INFORMATION.unpack(file.at(information, _INFORMATION.size))
            if not head & _IS_CHAINED:
                return start
            parent = information + _INFORMATION.size + 2 * (slots + slots % 2)
        start, _, information = _ENTRY.unpack(file.at(parent, _ENTRY.size))
    return None


def _size_of_leaf(code: bytes) -> int:
    """It ends at padding, or at the first return or jump that no branch has led beyond."""
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    end = reach = 0
    goes_on = True
    for offset, size, mnemonic, operands in decoder.disasm_lite(code, 0):
        verb = mnemonic.split()[-1]
        if verb == "nop" and not goes_on:
            continue
        # What is aligned may be the next function, and the branch to it a tail call.
        is_apart = reach < offset or offset % _FUNCTION_ALIGNMENT == 0
        if verb == "int3" or (is_apart and not goes_on):
            break
        end = offset + size
        goes_on = verb not in ("ret", "jmp", "ud2", "call")
        if goes_on and verb.startswith("j") and (target := int(operands, 0)) < len(code):
            reach = max(reach, target)
    return end
