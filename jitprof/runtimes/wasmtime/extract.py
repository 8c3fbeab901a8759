"""What a recording carries of an image: its code and what leads to its lines, but no data."""

import struct

from jitprof.binary import elf
from jitprof.binary.elf import Elf, Section
from jitprof.runtimes.wasmtime.binary import DebugSections

_HEADER = struct.Struct("<16sHHI16xQ4xH4xHHH")
_SECTION = struct.Struct("<IIQQQQII16x")
_IDENTITY = b"\x7fELF\x02\x01\x01"
_PROGBITS, _STRTAB = 1, 3


def extract(file: Elf, address: int, code: bytes, debug: DebugSections | None) -> bytes:
    """An object file, as docs/format.md describes it."""
    parts = [(_section(".text", elf.SHF_ALLOC | elf.SHF_EXECINSTR, address), code)]
    if debug and (origins := file.section(".wasmtime.addrmap")):
        section = _section(origins.name, address=address, info=debug.code_offset)
        parts.append((section, file.contents(origins)))
        parts += [(_section(name), data) for name, data in debug.contents.items()]
    return _object_file(file.machine, parts)


def _section(name: str, flags: int = 0, address: int = 0, info: int = 0) -> Section:
    return Section(name, _PROGBITS, flags, address, 0, 0, 0, info)


def _object_file(machine: int, parts: list[tuple[Section, bytes]]) -> bytes:
    table = _section(".shstrtab")._replace(type=_STRTAB)
    names = "\0".join(["", *(section.name for section, _ in parts), table.name, ""]).encode()
    parts = [*parts, (table, names)]
    rows, offset, name_at = [bytes(_SECTION.size)], _HEADER.size, 1
    for section, data in parts:
        rows.append(_SECTION.pack(name_at, *section._replace(offset=offset, size=len(data))[1:]))
        offset += len(data)
        name_at += len(section.name) + 1
    sizes = _HEADER.size, _SECTION.size, len(rows), len(rows) - 1
    header = _HEADER.pack(_IDENTITY, elf.ET_REL, machine, 1, offset, *sizes)
    return b"".join([header, *(data for _, data in parts), *rows])
