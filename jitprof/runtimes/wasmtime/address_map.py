"""The section in which wasmtime maps machine code to bytecode.

address map:  u32 rows, u32 blocks | per block: u32 code offset, u32 offset of its rows | rows
row:          2 * the step in the code + 1 if it has no origin; or else the origin follows, whole
              for the first of a block, and as a signed step for the others
"""

import struct
from collections.abc import Iterator
from itertools import pairwise

from jitprof.binary.leb128 import Reader

SECTION = ".wasmtime.addrmap"

_PAIR = struct.Struct("<II")


def rows(data: bytes) -> Iterator[tuple[int, int | None]]:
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
