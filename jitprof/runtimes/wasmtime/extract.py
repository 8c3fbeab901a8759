"""What a recording carries of an image: its code and what leads to its lines, but no data."""

from jitprof.binary import elf
from jitprof.binary.elf import Elf
from jitprof.binary.elf_writing import NewSection, relocatable_file
from jitprof.runtimes.wasmtime import address_map
from jitprof.runtimes.wasmtime.binary import DebugSections


def extract(file: Elf, address: int, code: bytes, debug: DebugSections | None) -> bytes:
    """An object file, as docs/format.md describes it."""
    sections = [NewSection(".text", elf.SHF_ALLOC | elf.SHF_EXECINSTR, address, code)]
    if debug and (origins := file.section(address_map.SECTION)):
        rows = file.contents(origins)
        sections.append(NewSection(origins.name, 0, address, rows, info=debug.code_offset))
        sections += [NewSection(name, 0, 0, data) for name, data in debug.contents.items()]
    return relocatable_file(file.machine, sections, [])
