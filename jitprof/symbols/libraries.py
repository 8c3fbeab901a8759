"""Naming addresses in shared libraries: by the right symbol or by none."""

import mmap
import os
import stat
import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import compress

from jitprof import elf
from jitprof.recording.contents import Contents, Library, NativeSymbol
from jitprof.recording.format import LIBRARY_HAS_BUILD_ID

_DEBUG_FILES = "/usr/lib/debug/.build-id"
_SYMBOL = struct.Struct("<IBxHQQ")
_USUAL_FRAME_HEADER = b"\x01\x1b\x03\x3b"  # version 1, and every field 32 bits wide


def find_missing_symbols(contents: Contents) -> dict[int, dict[int, NativeSymbol]]:
    """By library and offset, the sampled functions that `contents` does not name yet."""
    wanted: defaultdict[int, set[int]] = defaultdict(set)
    for _, offset, code in contents.nodes.values():
        wanted[code].add(offset)
    found = {}
    for code, offsets in wanted.items():
        library = contents.code.get(code)
        if not isinstance(library, Library) or code in contents.symbols:
            continue
        addresses = sorted(library.code_address + offset for offset in offsets)
        with suppress(OSError, ValueError, struct.error):  # then it keeps its bare offsets
            symbols = _look_up(library, contents, addresses)
            found[code] = {at - library.code_address: symbol for at, symbol in symbols.items()}
    return found


def _look_up(library: Library, contents: Contents, addresses: list[int]) -> dict[int, NativeSymbol]:
    if library.image:
        return _symbols_in(elf.Elf(contents.images.get(library.image, b"")), addresses)
    path = os.path.join(contents.info.get("directory", ""), library.path)
    with _mapped(path) as data:
        end = library.identity_offset + len(library.identity)
        has_build_id = library.flags & LIBRARY_HAS_BUILD_ID
        if data[library.identity_offset : end] != library.identity or (
            not has_build_id and os.stat(path).st_ctime_ns > library.seen_ns
        ):
            raise ValueError("the file has changed")
        symbols = _symbols_in(elf.Elf(data), addresses)
    if has_build_id:
        name = library.identity.hex()
        with (
            suppress(OSError, ValueError),
            _mapped(f"{_DEBUG_FILES}/{name[:2]}/{name[2:]}.debug") as data,
        ):
            symbols.update(_named_functions(elf.Elf(data), addresses))
    return symbols


@contextmanager
def _mapped(path: str) -> Iterator[mmap.mmap]:
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise ValueError("not a file")
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def _symbols_in(file: elf.Elf, addresses: list[int]) -> dict[int, NativeSymbol]:
    named = _named_functions(file, addresses)
    return _nameless_functions(file, [at for at in addresses if at not in named]) | named


def _named_functions(file: elf.Elf, addresses: list[int]) -> dict[int, NativeSymbol]:
    """The functions that hold these sorted addresses, by the symbols' own sizes."""
    tables = {section.type: section for section in file.sections}
    table = tables.get(elf.SHT_SYMTAB) or tables.get(elf.SHT_DYNSYM)
    if table is None or table.link >= len(file.sections):
        return {}
    rows = file.contents(table)[: table.size - table.size % _SYMBOL.size]
    names = file.contents(file.sections[table.link])

    # LLVM has 200,000 symbols, so this sieve keeps the loop over them out of Python.
    words = memoryview(rows).cast("Q")
    starts, sizes = words[1::3].tolist(), words[2::3].tolist()
    following = [*addresses, 2**65].__getitem__
    ranks = map(bisect_right, [[at + 1 for at in addresses]] * len(starts), starts)
    distances = map(int.__sub__, map(following, ranks), starts)
    holders = compress(range(len(starts)), map(int.__lt__, distances, sizes))

    best: dict[int, tuple[tuple[int, int, int], NativeSymbol]] = {}
    for index in holders:
        name_at, info, section, start, size = _SYMBOL.unpack_from(rows, index * _SYMBOL.size)
        if section == elf.SHN_UNDEF or info & 0xF not in (elf.STT_FUNC, elf.STT_NOTYPE):
            continue
        name = names[name_at : names.find(b"\0", name_at)].decode(errors="replace")
        # Of aliases, `malloc` reads better than `__libc_malloc`.
        rank = (size, len(name) - len(name.lstrip("_")), len(name))
        held = slice(bisect_right(addresses, start - 1), bisect_right(addresses, start + size - 1))
        for address in addresses[held]:
            if address not in best or rank < best[address][0]:
                best[address] = rank, NativeSymbol(start, name)
    return {address: symbol for address, (_, symbol) in best.items()}


def _nameless_functions(file: elf.Elf, addresses: Collection[int]) -> dict[int, NativeSymbol]:
    """Where the functions start, by their unwind records, so that a function's samples add up."""
    header, frames = file.section(".eh_frame_hdr"), file.section(".eh_frame")
    if not addresses or header is None or frames is None:
        return {}
    table = file.contents(header)
    if not table.startswith(_USUAL_FRAME_HEADER):
        return {}
    (count,) = struct.unpack_from("<I", table, 8)
    pairs = memoryview(table)[12:][: min(count, (len(table) - 12) // 8) * 8].cast("i")
    starts, entries = pairs[::2], pairs[1::2]
    records = file.contents(frames)
    found = {}
    for address in addresses:
        if index := bisect_right(starts, address - header.address):
            start = header.address + starts[index - 1]
            entry = header.address + entries[index - 1] - frames.address
            # An entry's length, CIE and start come before the function's size.
            if start >= 0 and address < start + struct.unpack_from("<12xI", records, entry)[0]:
                found[address] = NativeSymbol(start, "")
    return found
