"""WebAssembly's binary format, as far as it takes to find a module's DWARF."""

from typing import NamedTuple

from jitprof.binary.leb128 import Reader

_HEADER_SIZE = 8
_CUSTOM_SECTION, _CODE_SECTION = 0, 10
# The rest describe variables and types, or index what is here.
_WANTED = {
    f".debug_{name}".encode()
    for name in (
        *("info", "abbrev", "line", "ranges", "rnglists"),
        *("addr", "str", "line_str", "str_offsets", "loclists"),
    )
}


class DebugSections(NamedTuple):
    """A module's DWARF, by section name."""

    contents: dict[str, bytes]
    code_offset: int
    """Where in the module the addresses of its DWARF count from."""


def debug_sections(module: memoryview) -> DebugSections | None:
    """Of a module that has been validated. None if it has no line table."""
    contents, code_offset = {}, 0
    reader = Reader(module, _HEADER_SIZE)
    while reader.at < len(module):
        kind, size = reader.unsigned(), reader.unsigned()
        end = reader.at + size
        if kind == _CODE_SECTION:
            code_offset = reader.at
        elif kind == _CUSTOM_SECTION and (name := reader.counted_bytes()) in _WANTED:
            contents[name.decode()] = bytes(module[reader.at : end])
        reader.at = end
    return DebugSections(contents, code_offset) if ".debug_line" in contents else None
