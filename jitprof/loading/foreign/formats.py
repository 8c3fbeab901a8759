"""Telling by its first bytes what a file is, and handing it to its reader."""

import zlib
from contextlib import suppress
from typing import BinaryIO

from jitprof.errors import RecordingError
from jitprof.loading.foreign import austin, folded, vmprof
from jitprof.loading.foreign.imported import Imported
from jitprof.model.call_tree import CallTree
from jitprof.model.stacks import Frame
from jitprof.recording import limits
from jitprof.recording.limits import Expansion

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
# Samples repeat one another, so a long profile shrinks to a fiftieth or less.
_SPARE_INFLATED_BYTES, _INFLATED_PER_BYTE = 32 * 10**6, 128
_SNIFFED_BYTES = 4096


def check_head(head: bytes, path: str) -> None:
    """Refuse a file whose start shows it to be of no format that is read here."""
    if head.startswith(austin.MOJO_MAGIC) and head[3:4] < b"\t":  # its version
        raise RecordingError(
            f"{path} is in Austin's binary format; convert it with mojo2austin, of austin-python"
        )
    if not (_is_vmprof(head) or austin.is_austin_file(head)):
        folded.check_head(head, path)


def read(data: bytes, path: str, tree: CallTree[Frame], expansion: Expansion) -> Imported:
    """Another profiler's file, with its stacks added to `tree`. Raises `RecordingError`."""
    expansion.grow(len(data))
    if not _is_vmprof(data):
        return (austin.read if austin.is_austin_file(data) else folded.read)(data, path, tree)
    return vmprof.read(
        _inflated(data, path) if data.startswith(_GZIP_MAGIC) else data, path, tree, expansion
    )


def is_vmprof_file(file: BinaryIO) -> bool:
    """Whether an open file is vmprof's, compressed or not. This reads from it."""
    return _is_vmprof(file.read(_SNIFFED_BYTES))


def _is_vmprof(data: bytes) -> bool:
    head = data[:_SNIFFED_BYTES]
    if head.startswith(_GZIP_MAGIC):
        with suppress(zlib.error):
            head = zlib.decompressobj(_GZIP_WINDOW).decompress(head, vmprof.LONGEST_MAGIC)
    return head.startswith(vmprof.MAGICS)


def _inflated(data: bytes, path: str) -> bytes:
    """A torn stream gives what it has."""
    most = min(limits.LARGEST_FILE, _SPARE_INFLATED_BYTES + _INFLATED_PER_BYTE * len(data))
    try:
        inflated = zlib.decompressobj(_GZIP_WINDOW).decompress(data, most + 1)
    except zlib.error:
        raise RecordingError(f"{path} is a damaged gzip file") from None
    if len(inflated) > most:
        raise limits.LimitError(
            f"expands to more than {most:,} bytes, the limit for its size; gunzip it first"
        )
    return inflated
