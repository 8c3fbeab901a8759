"""Writes an llvmlite module out with line tables, and leaves the module itself as it was."""

import copy
import functools
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

PRODUCER = "jitprof line tables"

# Far above the numbers that llvmlite gives to a module's own metadata.
_FIRST_NODE = 1 << 30
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')


class Place(NamedTuple):
    """A line of source, and the inlined call that it is in."""

    file: str
    line: int
    """0 where there is no true line."""
    call: "InlinedCall | None" = None


class InlinedCall(NamedTuple):
    """A call that Numba itself has replaced by the callee's statements."""

    name: str
    start: Place
    site: Place


class Subprogram(NamedTuple):
    """What the debug information is to say of one function."""

    name: str
    start: Place
    entry: Place
    """What its prologue counts towards."""
    place_of: Callable[[Any], Place | None]
    """Where an instruction comes from. None leaves it with the one before it in its block."""


class Origin(NamedTuple):
    """An instruction as Numba wrote it."""

    opcode: str
    location: int
    """An index into its function's second block. That block is unreachable, so LLVM deletes it, and
    has one instruction for each of the function's locations, starting with line 0."""


Origins = dict[str, Origin]
"""By the instruction's name."""


def with_line_tables(
    module: Any, subprograms: Mapping[str, Subprogram]
) -> tuple[Any, dict[str, Origins]]:
    """A stand-in for `module` that is only good for printing, and its instructions' origins.

    Both `subprograms` and the origins are by symbol. A function with no statements has no origins.
    """
    metadata = _Metadata()
    origins = {}
    stand_in = copy.copy(module)
    stand_in.globals = dict(module.globals)
    for function in module.functions:
        if function.blocks:
            subprogram = subprograms.get(function.name)
            stand_in.globals[function.name], found = _definition(function, subprogram, metadata)
            if found:
                origins[function.name] = found
    stand_in.metadata = [*module.metadata, *metadata.lines]
    return stand_in, origins


class _Metadata:
    """Debug metadata as text, which costs a fraction of llvmlite's objects for it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._nodes: dict[str, str] = {}
        # `debugInfoForProfiling` keeps each function's symbol, file and first line.
        self._unit = self._node(
            f"distinct !DICompileUnit(language: DW_LANG_Python, file: {self._file('<numba>')}, "
            f'producer: "{PRODUCER}", isOptimized: true, emissionKind: LineTablesOnly, '
            "debugInfoForProfiling: true, nameTableKind: None)"
        )
        # The same flags as Numba's own debug info has, or LLVM would warn as it links the two.
        dwarf = self._node('!{i32 2, !"Dwarf Version", i32 4}')
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        self.lines.append(f"!llvm.dbg.cu = !{{{self._unit}}}")
        self.lines.append(f"!llvm.module.flags = !{{{dwarf}, {version}}}")

    def subprogram(self, symbol: str, subprogram: Subprogram) -> str:
        name, start, entry, _ = subprogram
        scope_line = entry.line if entry.file == start.file else 0
        return self._subprogram(name, f"linkageName: {_quoted(symbol)}, ", start, scope_line)

    def _subprogram(self, name: str, linkage: str, start: Place, scope_line: int) -> str:
        file = self._file(start.file)
        return self._node(
            f"distinct !DISubprogram(name: {_quoted(name)}, {linkage}"
            f"scope: {file}, file: {file}, line: {start.line}, scopeLine: {scope_line}, "
            f"type: {self._node('!DISubroutineType(types: !{})')}, "
            f"spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: {self._unit})"
        )

    def location(self, scope: str, scope_file: str, place: Place) -> str:
        inlined_at = ""
        if call := place.call:
            inlined_at = f", inlinedAt: {self.location(scope, scope_file, call.site)}"
            scope = self._subprogram(call.name, "", call.start, call.start.line)
            scope_file = call.start.file
        if place.line and place.file != scope_file:
            file = self._file(place.file)
            scope = self._node(
                f"!DILexicalBlockFile(scope: {scope}, file: {file}, discriminator: 0)"
            )
        return self._node(f"!DILocation(line: {place.line}, scope: {scope}{inlined_at})")

    def _file(self, file: str) -> str:
        directory, name = os.path.split(file) if os.path.isabs(file) else ("", file)
        if os.path.join(directory, name) != file:
            name = file
        return self._node(f"!DIFile(filename: {_quoted(name)}, directory: {_quoted(directory)})")

    def _node(self, text: str) -> str:
        if text not in self._nodes:
            self._nodes[text] = f"!{_FIRST_NODE + len(self._nodes)}"
            self.lines.append(f"{self._nodes[text]} = {text}")
        return self._nodes[text]


def _definition(
    function: Any, subprogram: Subprogram | None, metadata: _Metadata
) -> tuple[str, Origins]:
    text = [_prototype(function)]
    if subprogram is None:
        text.append("{\n")
        function.descr_body(text)
        return "".join(text) + "}\n", {}

    _, start, entry, place_of = subprogram
    scope = metadata.subprogram(function.name, subprogram)
    text.append(f" !dbg {scope} {{\n")
    no_line = Place(start.file, 0)
    endings: list[str] = []

    @functools.cache
    def index_of(place: Place) -> int:
        endings.append(f", !dbg {metadata.location(scope, start.file, place)}\n")
        return len(endings) - 1

    index_of(no_line)
    origins: Origins = {}
    second_block = len(text) + 1 + 2 * len(function.blocks[0].instructions)
    for block in function.blocks:
        lines: list[str] = []
        block.descr(lines)
        text.append(lines[0])
        # Every instruction gets a location: LLVM rejects a call without one.
        is_entry = block is function.blocks[0]
        place = entry if is_entry else no_line
        for instruction, line in zip(block.instructions, lines[1:], strict=True):
            own = place_of(instruction)
            if own:
                origins[instruction.name] = Origin(instruction.opname, index_of(own))
                place = place if is_entry else own  # In the entry block, statements only make room.
            text += (line.rstrip(), endings[index_of(place)])
    if origins:
        text.insert(second_block, _list_of_locations(endings))
    return "".join(text) + "}\n", origins


def _list_of_locations(endings: list[str]) -> str:
    rows = (f"  %jitprof.{at} = freeze i1 false{ending}" for at, ending in enumerate(endings))
    return f"jitprof.locations:\n{''.join(rows)}  unreachable\n"


def _prototype(function: Any) -> str:
    """With `uwtable`, so that LLVM writes an unwind record even if the function cannot throw."""
    stand_in = copy.copy(function)
    stand_in.attributes = copy.copy(function.attributes)
    stand_in.attributes.add("uwtable")
    text: list[str] = []
    stand_in.descr_prototype(text)
    return "".join(text).rstrip()


def _quoted(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    escaped = _NEEDS_ESCAPE.sub(lambda found: b"\\%02X" % found[0][0], data)
    return f'"{escaped.decode()}"'
