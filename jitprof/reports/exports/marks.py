"""The marks that tell jitprof's exports from a user's files."""

import re
from collections.abc import Iterable
from gzip import GzipFile
from io import BufferedWriter, BytesIO

HEAD_BYTES = 4096
_BUFFER_BYTES = 2**16
TRAILER = b"\0exported by jitprof\0"
"""For a format whose readers stop at the end of its one value."""

# RFC 1952: after the fixed header comes a comment, if its flag is the only one set.
_GZIP_FLAGS, _GZIP_HEADER_BYTES, _HAS_COMMENT = 3, 10, b"\x10"
_HEADS = re.compile(
    rb"\x1f\x8b\x08\x10.{6}jitprof\0"
    rb'|<!doctype html>.*<meta name="generator" content="jitprof">'
    rb'|\{"\$schema":.*"exporter":"jitprof@',
    re.DOTALL,
)


def marked_gzip(pieces: Iterable[bytes], level: int) -> bytes:
    """Compress `pieces` one at a time, into a gzip stream with jitprof's comment."""
    file = GzipFile(fileobj=(out := BytesIO()), mode="wb", compresslevel=level, mtime=0)
    with BufferedWriter(file, _BUFFER_BYTES) as buffer:  # a piece is often only a few bytes
        buffer.writelines(pieces)
    packed = out.getvalue()
    header, rest = packed[:_GZIP_HEADER_BYTES], packed[_GZIP_HEADER_BYTES:]
    return header[:_GZIP_FLAGS] + _HAS_COMMENT + header[_GZIP_FLAGS + 1 :] + b"jitprof\0" + rest


def has_mark(head: bytes, tail: bytes) -> bool:
    """Whether a file with this head and tail is an export. Folded stacks have no mark."""
    return _HEADS.match(head[:HEAD_BYTES]) is not None or tail.endswith(TRAILER)
