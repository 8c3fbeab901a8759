"""Reading an object's DWARF, one compile unit at a time. Importing this imports pyelftools."""

import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from jitprof.base.paths import joined
from jitprof.symbols.dwarf_limits import Budget, ExcessiveError, check_line_header
from jitprof.symbols.recorded_object import RecordedObject
from jitprof.symbols.source_map import Ranges, Scope, SourceFunction, SourceLine, SourceMap

_STRING_SECTIONS = {"debug_str", "debug_line_str"}
_SECTIONS = _STRING_SECTIONS | {
    f"debug_{name}"
    for name in ("info", "abbrev", "line", "ranges", "rnglists", "loclists", "addr", "str_offsets")
}
# They are all required, and each release of pyelftools adds some.
_SECTION_PARAMETERS = [name for name in inspect.signature(DWARFInfo).parameters if name != "config"]
_ORIGINS = ("DW_AT_abstract_origin", "DW_AT_specification")
_MOST_ORIGINS = 8
_DEEPEST_NESTING = 512
_LONGEST_TEXT = 4096
_PATH_BYTES_PER_STEP = 4  # every file may share one long folder, and keeps a copy


class DebugInfo:
    """On malformed input, pyelftools raises exceptions of every kind, and so does this."""

    def __init__(self, file: RecordedObject) -> None:
        self._budget = Budget()
        sections: dict[str, Any] = {
            parameter: self._open(file, parameter.removesuffix("_sec"))
            for parameter in _SECTION_PARAMETERS
        }
        address_size = file.bytecode_map.layout.address_size if file.bytecode_map else 8
        self._dwarf: Any = DWARFInfo(DwarfConfig(True, "", address_size), **sections)
        self._files = cache(self._read_files)
        self._function = cache(self._read_function)
        self._maps: dict[Any, SourceMap | None] = {}
        self._units = Ranges(
            (start, end, unit)
            for unit in self._dwarf.iter_CUs()
            for start, end in self._ranges(unit.get_top_DIE())
        )

    def source_map(self, address: int) -> SourceMap | None:
        """That of the unit whose code holds an address. A malformed unit raises only once."""
        unit = self._units.at(address)
        if unit is not None and unit not in self._maps:
            self._maps[unit] = None
            lines, scopes = Ranges(self._lines(unit)), list(self._scopes(unit))
            _find_missing_files(scopes, lines)
            self._maps[unit] = SourceMap(lines, Ranges(scopes))
        return self._maps.get(unit)

    def _open(self, file: RecordedObject, name: str) -> DebugSectionDescriptor | None:
        data = file.debug_section(f".{name}") if name in _SECTIONS else None
        if data is None:
            return None
        stream = self._budget.open(data, holds_numbers=name not in _STRING_SECTIONS)
        return DebugSectionDescriptor(stream, f".{name}", 0, len(data), 0)

    def _lines(self, unit: Any) -> Iterator[tuple[int, int, SourceLine]]:
        files = self._files(unit)
        entries = self._dwarf.line_program_for_CU(unit).get_entries()
        self._budget.spend(len(entries))
        for row, following in pairwise(entry.state for entry in entries if entry.state):
            if not row.end_sequence:
                yield row.address, following.address, _line(files.get(row.file), row.line)

    def _read_files(self, unit: Any) -> dict[int, str]:
        top = unit.get_top_DIE()
        offset = top.attributes["DW_AT_stmt_list"].value
        check_line_header(self._dwarf.debug_line_sec.stream, offset, unit.structs)
        header = self._dwarf.line_program_for_CU(unit).header
        entries, folders = header["file_entry"] or (), header["include_directory"] or ()
        self._budget.spend(len(entries) + len(folders))
        first = 0 if header["version"] >= 5 else 1
        folder_at = dict(enumerate(map(_text, folders), first))
        root = _text(_value(top, "DW_AT_comp_dir"))
        if first == 0 and folder_at.get(0) == root:
            del folder_at[0]  # or a relative one would count twice
        files = {}
        for index, entry in enumerate(entries, first):
            files[index] = _path(root, folder_at.get(entry.dir_index, ""), _text(entry.name))
            self._budget.spend(len(files[index]) // _PATH_BYTES_PER_STEP)
        return files

    def _scopes(self, unit: Any) -> Iterator[tuple[int, int, Scope]]:
        """Callers come before what is inlined in them."""
        enclosing: list[Scope | None] = [None]
        for entry in self._entries(unit):
            if entry.is_null():
                enclosing.pop()
                if len(enclosing) <= 1:
                    return
                continue
            scope = enclosing[-1]
            is_inlined = entry.tag == "DW_TAG_inlined_subroutine"
            if is_inlined or entry.tag == "DW_TAG_subprogram":
                caller, scope = scope if is_inlined else None, None
                if (caller or not is_inlined) and (ranges := list(self._ranges(entry))):
                    file = self._files(unit).get(_value(entry, "DW_AT_call_file"))
                    call = _line(file, _value(entry, "DW_AT_call_line"))
                    scope = Scope(self._function_of(entry, is_inlined), caller, call)
                    yield from ((start, end, scope) for start, end in ranges)
            if entry.has_children:
                enclosing.append(scope)
                if len(enclosing) > _DEEPEST_NESTING:
                    raise ExcessiveError

    def _entries(self, unit: Any) -> Iterator[Any]:
        """As `iter_DIEs`, which would keep them all."""
        offset, end = unit.cu_die_offset, unit.cu_offset + unit.size
        while offset < end:
            entry = self._entry(unit, offset)
            yield entry
            offset += entry.size

    def _entry(self, unit: Any, offset: int) -> Any:
        stream = self._dwarf.debug_info_sec.stream
        stream.seek(offset)
        if code := unit.structs.the_Dwarf_uleb128.parse_stream(stream):
            self._budget.spend(len(unit.get_abbrev_table().get_abbrev(code)["attr_spec"]))
        return DIE(unit, stream, offset)

    def _function_of(self, entry: Any, is_inlined: bool) -> SourceFunction:
        origin = self._origin(entry) if is_inlined else None
        return self._function(*(origin or (entry.cu, entry.offset)))

    def _read_function(self, unit: Any, offset: int) -> SourceFunction:
        """An entry leaves out what its origin says, and that may be in another unit."""
        name = symbol = file = line = None
        for _ in range(_MOST_ORIGINS):
            entry = self._entry(unit, offset)
            name = name or _text(_value(entry, "DW_AT_name"))
            symbol = symbol or _text(_value(entry, "DW_AT_linkage_name"))
            line = line or _value(entry, "DW_AT_decl_line")
            if file is None and "DW_AT_decl_file" in entry.attributes:
                file = self._files(unit).get(_value(entry, "DW_AT_decl_file"))
            if not (origin := self._origin(entry)):
                break
            unit, offset = origin
        return SourceFunction(name or None, symbol or None, file, _line(file, line).line or None)

    def _origin(self, entry: Any) -> tuple[Any, int] | None:
        for link in filter(None, map(entry.attributes.get, _ORIGINS)):
            if link.form == "DW_FORM_ref_addr":
                return self._dwarf.get_CU_containing(link.value), link.value
            return entry.cu, entry.cu.cu_offset + link.value
        return None

    def _ranges(self, entry: Any) -> Iterator[tuple[int, int]]:
        self._budget.spend(len(entry.attributes))
        if (offset := _value(entry, "DW_AT_ranges")) is not None:
            base = _value(entry.cu.get_top_DIE(), "DW_AT_low_pc") or 0
            for each in self._dwarf.range_lists().get_range_list_at_offset(offset, entry.cu):
                if isinstance(each, BaseAddressEntry):
                    base = each.base_address
                else:
                    origin = 0 if each.is_absolute else base
                    yield origin + each.begin_offset, origin + each.end_offset
        elif high := entry.attributes.get("DW_AT_high_pc"):
            low = int(_value(entry, "DW_AT_low_pc"))
            yield low, int(high.value) + (0 if high.form.startswith("DW_FORM_addr") else low)


def _find_missing_files(scopes: list[tuple[int, int, Scope]], lines: Ranges[SourceLine]) -> None:
    """LLVM leaves out the file of a function that has no first line, but its code has one."""
    calls = [(scope.caller, scope.call) for _, _, scope in scopes]
    entries = [(scope, lines.at(start)) for start, _, scope in scopes]
    for scope, line in calls + entries:
        if scope and line and scope.function.file is None:
            scope.function = scope.function._replace(file=line.file)


def _value(entry: Any, name: str) -> Any:
    attribute = entry.attributes.get(name)
    return attribute.value if attribute else None


def _text(value: object) -> str:
    return (
        value[:_LONGEST_TEXT].decode(errors="surrogateescape") if isinstance(value, bytes) else ""
    )


def _line(file: str | None, line: object) -> SourceLine:
    return SourceLine(file, line if file and isinstance(line, int) and 0 < line < 2**31 else 0)


def _path(root: str, folder: str, name: str) -> str:
    """A name such as "<string>" is in no folder."""
    for path in (name, joined(folder, name)):
        if path.startswith("<") and path.endswith(">"):
            return path
    return joined(root, folder, name)
