"""Telling whether two of Numba's object files hold the same program.

Names are left out, since they hold counters and addresses that differ from one compile to the next.
So is all that is not loaded, such as line tables.
"""

import hashlib
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from jitprof.binary.elf import SHF_ALLOC, SHN_UNDEF, STT_FUNC, Elf, Symbol
from jitprof.runtimes.numba.pickles import meaning_of, without_numbering

_Place = tuple[int, int]
"""A section and an offset."""


class _Piece(NamedTuple):
    """A function, a named constant, or the nameless constants between two such."""

    start: int
    content: bytes
    size_if_varying: int = 0


class _Reference(NamedTuple):
    to: _Place | str
    """The start of a piece, or an outside symbol."""
    offset: int


def is_same_program(one: bytes, other: bytes) -> bool:
    """Given two object files, each ELF or Mach-O. Raises if one is malformed."""
    return _fingerprint(_read(one)) == _fingerprint(_read(other))


def _read(data: bytes) -> Elf:
    if data.startswith(b"\x7fELF"):
        return Elf(data)
    from jitprof.binary.macho.as_elf import as_elf

    return Elf(as_elf(data, {}))


def _fingerprint(elf: Elf) -> set[bytes]:
    """A digest of each piece, with all that it refers to, in order."""
    symbols = elf.symbols()
    pieces = {
        index: _cut(elf.contents(section), [s for s in symbols if s.section_index == index])
        for index, section in enumerate(elf.sections)
        if section.flags & SHF_ALLOC and section.name != ".eh_frame"
    }

    def piece_at(section: int, offset: int) -> _Piece:
        found = pieces[section]
        return found[max(0, bisect_right(found, offset, key=lambda piece: piece.start) - 1)]

    references: defaultdict[_Place, list[_Reference]] = defaultdict(list)
    sizes: defaultdict[_Place, set[int]] = defaultdict(set)
    for section in pieces:
        for relocation in sorted(elf.relocations(section)):
            symbol = symbols[relocation.symbol_index]
            user = section, piece_at(section, relocation.offset).start
            if symbol.section_index in pieces:
                target = symbol.value + relocation.addend
                piece = piece_at(symbol.section_index, symbol.value if symbol.size else target)
                start = symbol.section_index, piece.start
                references[user].append(_Reference(start, target - piece.start))
                if piece.size_if_varying:
                    sizes[user].add(piece.size_if_varying)
            elif symbol.section_index == SHN_UNDEF:
                name = without_numbering(symbol.name)
                references[user].append(_Reference(name, relocation.addend))
    contents = {
        (section, piece.start): _without(sizes[section, piece.start], piece.content)
        for section, found in pieces.items()
        for piece in found
    }
    digests = _digests(contents, references)
    return {digests[place] for place, content in contents.items() if content}


def _digests(
    contents: dict[_Place, bytes], references: defaultdict[_Place, list[_Reference]]
) -> dict[_Place, bytes]:
    """Each round takes in one more level of references, until that tells no more pieces apart."""

    def extended(place: _Place, digests: dict[_Place, bytes]) -> bytes:
        targets = [(to if isinstance(to, str) else digests[to], at) for to, at in references[place]]
        return hashlib.sha256(digests[place] + repr(targets).encode()).digest()

    digests = {place: hashlib.sha256(content).digest() for place, content in contents.items()}
    while True:
        earlier, digests = digests, {place: extended(place, digests) for place in digests}
        if len(set(digests.values())) == len(set(earlier.values())):
            return digests


def _without(sizes: set[int], code: bytes) -> bytes:
    """Code that refers to a pickle has its size as an operand."""
    for size in sizes:
        code = code.replace(size.to_bytes(4, "little"), bytes(4))
    return code


def _cut(data: bytes, symbols: list[Symbol]) -> list[_Piece]:
    pieces = []
    end = 0
    for symbol in sorted(symbols, key=lambda symbol: symbol.value):
        if symbol.size and symbol.value >= end:
            if any(gap := data[end : symbol.value]) and not _is_code(symbols):
                pieces.append(_Piece(end, gap))
            end = symbol.value + symbol.size
            pieces.append(_piece_of(symbol, data[symbol.value : end]))
    return [*pieces, _Piece(end, data[end:])]


def _is_code(symbols: list[Symbol]) -> bool:
    """Between functions there is only padding."""
    return any(symbol.type == STT_FUNC for symbol in symbols)


def _piece_of(symbol: Symbol, content: bytes) -> _Piece:
    """A symbol's piece, without what differs between two compiles of the same source."""
    name = symbol.name
    if name.startswith(".const.picklebuf.") or name.endswith(".sha1"):
        return _Piece(symbol.value, b"")  # These follow from their pickle.
    if name.startswith(".const.pickledata."):
        # From Mach-O, a symbol's size includes the padding after it.
        return _Piece(symbol.value, meaning_of(content).encode(), len(content.rstrip(b"\0")))
    if name.startswith(".const.") and not name.startswith(".const.array"):
        text = content.decode("latin-1")
        if (stable := without_numbering(text)) != text:
            return _Piece(symbol.value, stable.rstrip("\0").encode())
    return _Piece(symbol.value, content)
