"""The record of one compile, or of one load from a cache. docs/format.md describes it."""

import enum
import struct
from typing import NamedTuple

from jitprof.recording.format import Fields, pack_text

_NUMBERS = "IIIIQQQQQQi"


class Trait(enum.IntFlag):
    """What is known of a compile, as flags."""

    CACHE_HIT = 1
    CACHE_MISS = 2
    """With neither of these, the function has no cache."""
    OWN_RECOMPILE = 4
    """jitprof's recompile for lines, or anything nested in it."""
    CACHEABLE = 8
    OBJECT_MODE = 16
    FAILED = 32
    INTERNAL = 64
    """One of the runtime's own implementations."""
    PART = 128
    """Code that the runtime wrote for a function: a wrapper, or the body of a parallel loop."""
    SET_UP = 256
    """The compiler getting ready, which no one function is the cause of."""


class Compile(NamedTuple):
    """One compile of one function, or one load from a cache."""

    id: int
    parent: int
    """The compile that this one was nested in, whose id is lower; or 0."""
    thread_id: int
    traits: Trait
    started_ns: int
    """Since the epoch."""
    wall_ns: int
    """From start to end, nested compiles included. The next four are CPU time without them."""
    typing_ns: int
    lowering_ns: int
    llvm_ns: int
    other_ns: int
    first_line: int
    name: str
    file: str
    signature: str
    cache_obstacle: str = ""
    """Why no later run could load it from a cache, as a key of the runtime's advice and a name."""

    @property
    def seconds(self) -> float:
        return (self.typing_ns + self.lowering_ns + self.llvm_ns + self.other_ns) * 1e-9


def pack_compile(record: Compile) -> bytes:
    """The payload of a COMPILE record."""
    texts = record.name, record.file, record.signature, record.cache_obstacle
    return struct.pack(f"<{_NUMBERS}", *record[: -len(texts)]) + b"".join(map(pack_text, texts))


def read_compile(fields: Fields) -> Compile:
    """Raises `MalformedError` if the payload is cut short."""
    known = (*fields.numbers(_NUMBERS), fields.name(), fields.name(), fields.name())
    record = Compile._make((*known, fields.name() if fields.has_more() else ""))
    return record._replace(traits=Trait(record.traits))
