"""Holding a parsed recording to the limits, before anything is made of it."""

from collections.abc import Iterator

from jitprof.recording import limits
from jitprof.recording.contents import Contents, Function, GeneratedCode, Library, PythonCode
from jitprof.recording.limits import Expansion, check
from jitprof.recording.source import LARGEST_SOURCE, Source, decompress

_BYTES_PER_LINE = 64  # a reader keeps each line of an excerpt apart


def vet(contents: Contents, expansion: Expansion) -> None:
    assert contents.start is not None
    check(contents.largest_record, limits.LARGEST_RECORD, "a record of {} bytes")
    check(contents.start.rate, limits.HIGHEST_RATE, "a rate of {} Hz")
    check(contents.last_node, limits.MOST_NODES, "{} nodes")
    check(contents.last_leaf, limits.MOST_NODES, "{} leaves")
    check(max(map(len, _names(contents))), limits.LONGEST_NAME, "a name of {} characters")
    for code in contents.code.values():
        if isinstance(code, Library):
            check(len(code.path), limits.LONGEST_LIBRARY_PATH, "a library path of {} characters")
    for source in contents.sources.values():
        expansion.text.spend(_size_when_read(source))


def _size_when_read(source: Source) -> int:
    if isinstance(source, list):
        return _BYTES_PER_LINE * sum(x.count("\n") for each in source for _, x in each.stretches)
    text = decompress(source)
    return LARGEST_SOURCE if text is None else len(text)


def _names(contents: Contents) -> Iterator[str]:
    yield contents.info.get("host", "")
    yield contents.info.get("directory", "")
    yield from contents.origins.values()
    yield from contents.system_thread_names.values()
    yield from contents.program_thread_names.values()
    for code in contents.code.values():
        if isinstance(code, GeneratedCode):
            yield from (each for each in code.label if isinstance(each, str))
        elif isinstance(code, PythonCode | Function):
            yield from (code.name, code.file)
        elif not isinstance(code, Library):
            yield code.name
    for symbols in contents.symbols.values():
        yield from (symbol.name for symbol in symbols.values())
    for record in contents.compiles:
        yield from (record.name, record.file, record.signature)
