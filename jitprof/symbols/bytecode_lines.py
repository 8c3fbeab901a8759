"""Lines of compiled WebAssembly: wasmtime maps code to bytecode, and DWARF maps that to source.

address map:  u32 rows, u32 blocks | per block: u32 code offset, u32 offset of its rows | rows
row:          2 * the step in the code + 1 if it has no origin; or else the origin follows, whole
              for the first of a block, and as a signed step for the others
"""

import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

from jitprof.binary.leb128 import Reader
from jitprof.symbols.source_map import Ranges, Scope, SourceFunction, SourceLine, SourceMap

_PAIR = struct.Struct("<II")
_NO_LINE = SourceLine(None, 0)


class WasmLines:
    """On malformed input, it raises exceptions of every kind."""

    def __init__(
        self,
        address_map: bytes,
        address: int,
        code_offset: int,
        bytecode_map: Callable[[int], SourceMap | None],
    ) -> None:
        rows = list(address_rows(address_map))
        self._addresses = [address + offset for offset, _ in rows]
        self._origins = [None if origin is None else origin - code_offset for _, origin in rows]
        if any(one > other for one, other in pairwise(self._addresses)):
            raise ValueError("the address map is out of order")
        self._rows_left = 2 * len(rows)  # a recording's regions could overlap without end
        self._bytecode_map = bytecode_map
        self.source_map = cache(self._source_map)

    def _source_map(self, start: int, size: int, name: str) -> SourceMap | None:
        """Of one function, which keeps its `name`: DWARF's has no namespace."""
        first, last = (bisect_left(self._addresses, at) for at in (start, start + size))
        self._rows_left -= last - first
        if self._rows_left < 0:
            return None
        origins = [None, *self._origins[first:last]]
        entry = min((origin for origin in origins if origin is not None), default=None)
        if entry is None or not (source := self._bytecode_map(entry)):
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


def address_rows(data: bytes) -> Iterator[tuple[int, int | None]]:
    """Offsets in the code, each with the offset in the module that it was compiled from."""
    expected, block_count = _PAIR.unpack_from(data)
    body = _PAIR.size * (1 + block_count)
    blocks = [*_PAIR.iter_unpack(data[_PAIR.size : body]), (0, len(data) - body)]
    reader = Reader(data, body)
    for (offset, start), (_, end) in pairwise(blocks):
        if reader.at != body + start:
            raise ValueError("the address map has another layout")
        origin = None
        while reader.at < body + end:
            step, has_none = divmod(reader.unsigned(), 2)
            offset += step
            if not has_none:
                origin = reader.unsigned() if origin is None else origin + reader.signed()
            expected -= 1
            yield offset, None if has_none else origin
    if expected:
        raise ValueError("the address map has another layout")
