"""Checking a parsed recording against the limits, before anything is built from it."""

from jitprof.recording import limits
from jitprof.recording.contents import Contents, Library
from jitprof.recording.limits import Expansion, check
from jitprof.recording.source import LARGEST_SOURCE, Source, decompress

_BYTES_PER_LINE = 64  # a reader keeps each line of an excerpt apart


def check_limits(contents: Contents, expansion: Expansion) -> None:
    """Raises `LimitError` for what no recorder writes. `contents` must have its start record."""
    assert contents.start is not None
    check(contents.start.rate, limits.HIGHEST_RATE, "a rate of {} Hz")
    check(contents.nodes.last, limits.MOST_NODES, "{} nodes")
    limits.check_depth(contents.nodes.tree.depth())
    check(contents.last_leaf, limits.MOST_NODES, "{} leaves")
    for key in "host", "directory":
        limits.check_name(contents.info.get(key, ""))
    for code in contents.code.values():
        if isinstance(code, Library):
            check(len(code.path), limits.LONGEST_LIBRARY_PATH, "a library path of {} characters")
    for source in contents.sources.values():
        expansion.text.spend(_size_when_read(source))


def _size_when_read(source: Source) -> int:
    if isinstance(source, list):
        return _BYTES_PER_LINE * sum(x.count("\n") for each in source for _, x in each.blocks)
    text = decompress(source)
    return LARGEST_SOURCE if text is None else len(text)
