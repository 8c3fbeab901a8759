"""Adding native symbols, source and IR to a stopped recording, so it opens the same anywhere."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from jitprof.errors import JitprofError, warn_on_failure
from jitprof.recording.constants import Tag
from jitprof.recording.contents import Contents, GeneratedCode, NativeSymbol, parse, read_file
from jitprof.recording.format import HEADER_SIZE, pack_record, pack_text
from jitprof.recording.info import append_records
from jitprof.recording.modules import module_payload
from jitprof.runtimes import is_compiler_source, module_finders
from jitprof.sources import capture
from jitprof.sources.cells import cells_record
from jitprof.symbols.libraries import NativeNames

_ONLY_FOR_SOURCE = Tag.SAMPLES, Tag.LEAF_SAMPLES, Tag.MEMORY
# Code with fewer register samples has too few samples for a finding.
_HOT_REGISTERS = 6


def finish(path: str, with_source: bool) -> tuple[bytes, bool]:
    """Append both. Returns the whole recording, and whether it holds nothing to report."""
    data = read_file(path)
    contents = parse(data, path, skip=() if with_source else _ONLY_FOR_SOURCE)
    records = _complete(path, contents, with_source, NativeNames(), is_finished=False)
    return data + records, _is_empty(contents)


def finish_abandoned(path: str, with_source: bool, names: NativeNames) -> bool:
    """Finish the file of a descendant that has ended. Returns whether it has anything to report."""
    data = read_file(path)
    contents = Contents()
    end = contents.add_records(data, HEADER_SIZE)
    if end < len(data) and not contents.is_damaged:
        os.truncate(path, end)  # a torn record would swallow those that follow
    # Symbols and source are added at once, and a process that added its own knew its source best.
    _complete(path, contents, with_source, names, is_finished=bool(contents.symbols))
    return not _is_empty(contents)


def add_origins(path: str, descendants: Iterable[str], with_source: bool) -> bytes:
    """Add to this process's finished recording what its running descendants cannot know.

    That is the file and text of each function that it has sent them by value. Returns the records.
    """
    records = b""
    for other in descendants:
        with suppress(JitprofError):  # the report will say what is wrong with it
            contents = parse(read_file(other), other, skip=_ONLY_FOR_SOURCE)
            records += capture.sent_records(contents, with_source)
    if records:
        append_records(path, records)
    return records


def _is_empty(contents: Contents) -> bool:
    return not (contents.nodes or contents.compiles or contents.progress.lost)


def symbol_records(contents: Contents, names: NativeNames) -> bytes:
    """The records that name each sampled native address that has no symbol yet."""
    found = names.find_missing(contents)
    return b"".join(_symbols_record(code, symbols) for code, symbols in found.items())


def _complete(
    path: str, contents: Contents, with_source: bool, names: NativeNames, is_finished: bool
) -> bytes:
    records = symbol_records(contents, names) + cells_record()
    if is_finished:
        records += capture.sent_records(contents, with_source)
    else:
        records += capture.last_records(contents, with_source, is_compiler_source)
        records += _module_records(contents) if with_source else b""
    append_records(path, records)
    return records


def _module_records(contents: Contents) -> bytes:
    """What the compilers knew of the sampled code, by which findings name their causes."""
    regions = ((code, x) for code, x in contents.code.items() if isinstance(x, GeneratedCode))
    symbols = {code: each.label.symbol for code, each in regions if each.label.symbol}
    hot = {x for code, x in symbols.items() if len(contents.registers[code]) >= _HOT_REGISTERS}
    with warn_on_failure("cannot record the compiler's IR, so findings will name fewer causes"):
        modules = (each for find in module_finders for each in find(symbols.values(), hot))
        return b"".join(pack_record(Tag.MODULE, module_payload(each)) for each in modules)
    return b""


def _symbols_record(code: int, symbols: dict[int, NativeSymbol]) -> bytes:
    offsets_of: defaultdict[NativeSymbol, list[int]] = defaultdict(list)
    for offset, symbol in symbols.items():
        offsets_of[symbol].append(offset)
    parts = [struct.pack("<QI", code, len(offsets_of))]
    for symbol, offsets in offsets_of.items():
        parts += [
            struct.pack("<QI", symbol.address, len(offsets)),
            pack_text(symbol.name),
            struct.pack(f"<{len(offsets)}I", *offsets),
        ]
    return pack_record(Tag.SYMBOLS, b"".join(parts))
