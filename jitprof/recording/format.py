"""The recording's framing and fields. docs/format.md describes them."""

import struct
import zlib
from typing import Any

from jitprof.errors import RecordingError
from jitprof.recording.constants import FORMAT_VERSION, MAGIC, RECORD_MARK

U32 = struct.Struct("<I")
MARK = RECORD_MARK
FRAME = struct.Struct("<2sHII")
CHECKED_BYTES = 8
HEADER_SIZE = len(MAGIC) + U32.size
GAP_CODE = 0
LONGEST_NAME = 2**20
"""A recording's longer names are cut short. Another profiler's file with one is refused."""


class MalformedError(ValueError):
    """A record's checksum is right, but its fields are not."""


def encode_text(text: str) -> bytes:
    """As UTF-8 in which lone surrogates survive."""
    return text.encode(errors="surrogatepass")


def pack_text(text: str) -> bytes:
    """A text field: its length, and then its bytes."""
    encoded = encode_text(text)
    return U32.pack(len(encoded)) + encoded


def pack_record(tag: int, payload: bytes) -> bytes:
    """A whole record: its frame with the checksum, and then `payload`."""
    start = FRAME.pack(MARK, tag, len(payload), 0)[:CHECKED_BYTES]
    return start + U32.pack(zlib.crc32(payload, zlib.crc32(start))) + payload


class Fields:
    """Reads a payload from the front. Reading past its end raises `MalformedError`.

    Bytes that are left over are a later version's, and no error.
    """

    def __init__(self, payload: memoryview) -> None:
        self._rest = payload

    def raw(self, size: int) -> memoryview:
        if size > len(self._rest):
            raise MalformedError
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def numbers(self, layout: str) -> tuple[Any, ...]:
        """Little-endian numbers, in the notation of `struct`."""
        return struct.unpack(f"<{layout}", self.raw(struct.calcsize(f"<{layout}")))

    def rows(self, layout: str) -> list[Any]:
        """A count, and then that many rows."""
        (count,) = self.numbers("I")
        row = struct.Struct(f"<{layout}")
        return list(row.iter_unpack(self.raw(count * row.size)))

    def has_more(self, size: int = 1) -> bool:
        return len(self._rest) >= size

    def blob(self) -> bytes:
        """A length, and then that many bytes."""
        return bytes(self.raw(*self.numbers("I")))

    def text(self) -> str:
        blob = self.blob()
        try:
            return blob.decode(errors="surrogatepass")
        except UnicodeDecodeError:  # the system's names for threads and files are any bytes
            return blob.decode(errors="surrogateescape")

    def name(self) -> str:
        """A text that names a function, a file or a thread, and that views will repeat."""
        return cut_name(self.text())


def cut_name(name: str) -> str:
    """`name`, or its start and "..." if it is longer than `LONGEST_NAME`."""
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def check_header(data: bytes, path: str) -> None:
    """Raises `RecordingError` unless `data` begins a recording that this version can read."""
    if not data:
        raise RecordingError(f"{path} is empty")
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise RecordingError(f"{path} is not a jitprof recording")
    if len(data) < HEADER_SIZE:
        raise RecordingError(f"{path} is cut short before its first record")
    (version,) = U32.unpack_from(data, len(MAGIC))
    if version > FORMAT_VERSION:
        raise RecordingError(
            f"{path} is format {version}; this jitprof reads up to {FORMAT_VERSION}. "
            "Upgrade jitprof."
        )
