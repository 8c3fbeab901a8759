"""Lines of code that was compiled from bytecode: a map leads to that, and DWARF on to source."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache
from itertools import pairwise

from jitprof.symbols.recorded_object import RecordedBytecodeMap
from jitprof.symbols.source_map import Ranges, Scope, SourceFunction, SourceLine, SourceMap

_NO_LINE = SourceLine(None, 0)


class BytecodeLines:
    """The lines of one object file's functions. Malformed input raises exceptions of every kind."""

    def __init__(
        self, recorded: RecordedBytecodeMap, dwarf_at: Callable[[int], SourceMap | None]
    ) -> None:
        """`dwarf_at` gives what DWARF says of the function at an offset in the bytecode."""
        layout, data, address, code_offset = recorded
        rows = list(layout.rows(data))
        self._addresses = [address + offset for offset, _ in rows]
        self._origins = [None if origin is None else origin - code_offset for _, origin in rows]
        if any(one > other for one, other in pairwise(self._addresses)):
            raise ValueError("the address map is out of order")
        self._rows_left = 2 * len(rows)  # a recording's regions could overlap without end
        self._dwarf_at = dwarf_at
        self.source_map = cache(self._source_map)

    def _source_map(self, start: int, size: int, name: str) -> SourceMap | None:
        """Of one function, which keeps its `name`: DWARF's has no namespace."""
        first, last = (bisect_left(self._addresses, at) for at in (start, start + size))
        self._rows_left -= last - first
        if self._rows_left < 0:
            return None
        origins = [None, *self._origins[first:last]]
        entry = min((origin for origin in origins if origin is not None), default=None)
        if entry is None or not (source := self._dwarf_at(entry)):
            return None
        root = source.scopes.at(entry)
        while root and root.caller:
            root = root.caller
        if root is None:
            return None
        own = Scope(SourceFunction(name, None, *root.function[2:]), None, _NO_LINE)

        @cache
        def moved(scope: Scope | None) -> Scope:
            if scope is None or scope.caller is None:
                return own
            return Scope(scope.function, moved(scope.caller), scope.call)

        lines, scopes = [], []
        spans = pairwise([start, *self._addresses[first:last], start + size])
        for span, origin in zip(spans, origins, strict=True):
            line = None if origin is None else source.lines.at(origin)
            lines.append((*span, line or _NO_LINE))
            scopes.append((*span, own if origin is None else moved(source.scopes.at(origin))))
        return SourceMap(Ranges(lines), Ranges(scopes))
