"""Pieces of JSON, for arrays that are too long to be built as Python objects first."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

_CELLS_AT_ONCE = 10_000  # `join` takes 80 bytes for each of its parts


def left_open(fields: object) -> bytes:
    """An object without its closing brace."""
    return json.dumps(fields, separators=(",", ":")).encode()[:-1]


def array_field(key: str, cells: Iterable[bytes]) -> Iterator[bytes]:
    """One more field of an object that was left open."""
    yield f',"{key}":['.encode()
    rest, comma = iter(cells), b""
    while part := b",".join(islice(rest, _CELLS_AT_ONCE)):
        yield comma + part
        comma = b","
    yield b"]"


def milliseconds(nanoseconds: int) -> bytes:
    """As an exact JSON number, without trailing zeros."""
    return (b"%d.%06d" % divmod(nanoseconds, 10**6)).rstrip(b"0").rstrip(b".")
