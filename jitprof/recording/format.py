"""The recording's framing and fields. docs/format.md describes them; native/format.h agrees."""

import enum
import struct
import zlib
from typing import Any

from jitprof.errors import RecordingError

MAGIC = b"\x89jitprof\r\n\x1a\n"
VERSION = 2

U32 = struct.Struct("<I")
MARK = b"\xa7J"
FRAME = struct.Struct("<2sHII")
CHECKED_BYTES = 8
HEADER_SIZE = len(MAGIC) + U32.size


class Tag(enum.IntEnum):
    START = 1
    PROGRESS = 2
    INFO = 3
    THREAD = 4
    IMAGE = 5
    LIBRARY = 6
    REGION = 7
    PYTHON_CODE = 8
    NODES = 9
    SAMPLES = 10
    SYMBOLS = 11
    FUNCTION = 12
    STATE = 13
    SOURCE = 14
    COMPILE = 15
    LEAVES = 16
    LEAF_SAMPLES = 17
    MEMORY = 18
    SECTION = 19
    MAPPING = 20
    LATE_NAME = 21
    WITHDRAWN = 22
    EXCERPT = 24
    ORIGIN = 25
    ROUNDS = 28


class Gap(enum.IntEnum):
    UNKNOWN_CODE = 1
    NO_RULE = 2
    BAD_STACK = 3
    TOO_DEEP = 4
    NATIVE_FRAMES = 5
    THREAD_START = 6
    PYTHON_FRAMES = 7
    OVERFLOW = 8
    NOT_SEEN = 9
    GUEST_FRAMES = 10


GAP_CODE, LAUNCH_CODE = 0, 2**64 - 1
LINE_IS_INLINED, LINE_LIMIT = 2**31, 2**30
USED_PERF_EVENT, USED_CPU_TIMER, STOPPED, WALL_TIME, USED_SAMPLER_THREAD = 1, 2, 4, 8, 16
REGION_IS_PLUMBING = LIBRARY_HAS_BUILD_ID = THREAD_NAMED_BY_PROGRAM = 1


class MalformedError(ValueError):
    """A record's checksum is right, but its fields are not."""


def encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def pack_text(text: str) -> bytes:
    encoded = encode_text(text)
    return U32.pack(len(encoded)) + encoded


def pack_record(tag: int, payload: bytes) -> bytes:
    start = FRAME.pack(MARK, tag, len(payload), 0)[:CHECKED_BYTES]
    return start + U32.pack(zlib.crc32(payload, zlib.crc32(start))) + payload


class Fields:
    """Reads a payload from the front. Bytes left over are a later version's, and no error."""

    def __init__(self, payload: memoryview) -> None:
        self._rest = payload

    def raw(self, size: int) -> memoryview:
        if size > len(self._rest):
            raise MalformedError
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def numbers(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.raw(struct.calcsize(f"<{layout}")))

    def rows(self, layout: str) -> list[Any]:
        """A count, and then that many rows."""
        (count,) = self.numbers("I")
        row = struct.Struct(f"<{layout}")
        return list(row.iter_unpack(self.raw(count * row.size)))

    def has_more(self, size: int = 1) -> bool:
        return len(self._rest) >= size

    def blob(self) -> bytes:
        return bytes(self.raw(*self.numbers("I")))

    def text(self) -> str:
        blob = self.blob()
        try:
            return blob.decode(errors="surrogatepass")
        except UnicodeDecodeError:  # the system's names for threads and files are any bytes
            return blob.decode(errors="surrogateescape")


def check_header(data: bytes, path: str) -> None:
    if not data:
        raise RecordingError(f"{path} is empty")
    if not MAGIC.startswith(data[: len(MAGIC)]):
        raise RecordingError(f"{path} is not a jitprof recording")
    if len(data) < HEADER_SIZE:
        raise RecordingError(f"{path} is cut short before its first record")
    (version,) = U32.unpack_from(data, len(MAGIC))
    if version > VERSION:
        raise RecordingError(
            f"{path} is format {version}; this jitprof reads up to {VERSION}. Upgrade jitprof."
        )
