"""Source text as a recording holds it."""

import re
import struct
import zlib
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from jitprof.base.variants import plain_name
from jitprof.recording.format import U32, Fields, pack_text

LARGEST_SOURCE = 2 * 2**20
"""In bytes. No larger file is read, and a reader inflates no more."""

NO_SOURCE_KEY = "no_source"
CHANGED_KEY = "changed_sources"
STARTED_KEY = "program_started"

SENT_FILE = "<dynamic-code>"
"""The file name that cloudpickle gives all code that it sends by value."""
LEFT_OUT = "\0"
"""What stands in a line for a part that was not kept."""
MASK = "\1"
"""What stands in a line for each character of a string that was not kept."""

_LONG_MASK = re.compile(MASK + "{25,}")
_PART = re.compile(r"\.<(parallel|array|stencil).*")


class Excerpt(NamedTuple):
    """What is kept of one sampled function."""

    name: str
    first_line: int
    blocks: tuple[tuple[int, str], ...]
    """Each has the number of its first line, and line feeds between its lines."""

    @classmethod
    def of(cls, name: str, first_line: int, lines: Mapping[int, str]) -> "Excerpt":
        runs = groupby(enumerate(sorted(lines)), lambda row: row[1] - row[0])
        numbers = ([number for _, number in run] for _, run in runs)
        blocks = ((each[0], "\n".join(map(lines.__getitem__, each))) for each in numbers)
        return cls(written_in(name), first_line, tuple(blocks))

    def lines(self) -> dict[int, str]:
        """The kept lines, by number."""
        numbered = (enumerate(text.split("\n"), first) for first, text in self.blocks)
        return {number: line for each in numbered for number, line in each}


Source = list[Excerpt] | bytes
"""What a recording has of a file. Earlier releases kept all of its text, compressed."""


def without_part(name: str) -> str:
    """The function of which a compiler made a part, such as a parallel loop; or else `name`."""
    return _PART.sub("", name)


def written_in(name: str) -> str:
    """The function in the source that `name` is a part of, as a parallel loop is; or `name`.

    The result is the same for all variants of a function.
    """
    return without_part(plain_name(name))


def shown_line(line: str) -> str:
    """A line of an excerpt for people. A long string, as IPython makes of a cell, is cut short."""
    return _LONG_MASK.sub("***...", line).replace(MASK, "*").replace(LEFT_OUT, "...")


def excerpt_payload(file: str, excerpt: Excerpt) -> bytes:
    """The payload of an EXCERPT record."""
    name, first_line, blocks = excerpt
    head = pack_text(file) + pack_text(name) + struct.pack("<iI", first_line, len(blocks))
    return head + b"".join(U32.pack(first) + pack_text(text) for first, text in blocks)


def read_excerpt(fields: Fields) -> tuple[str, Excerpt]:
    """The file and the excerpt. Raises `MalformedError`."""
    file, name = fields.text(), fields.text()
    first_line, count = fields.numbers("iI")
    blocks = tuple((fields.numbers("I")[0], fields.text()) for _ in range(count))
    return file, Excerpt(name, first_line, blocks)


def origin_payload(name: str, first_line: int, line_table: bytes, file: str) -> bytes:
    """The payload of an ORIGIN record: the file of a function that was sent by value."""
    place = struct.pack("<iI", first_line, len(line_table)) + line_table
    return pack_text(name) + place + pack_text(file)


def read_origin(fields: Fields) -> tuple[tuple[str, int, bytes], str]:
    """A key of `Contents.origins`, and its file. Raises `MalformedError`."""
    return (fields.text(), fields.numbers("i")[0], fields.blob()), fields.name()


def decompress(compressed: bytes) -> str | None:
    """The text of a SOURCE record; None if it is damaged or too large."""
    inflater = zlib.decompressobj()
    try:
        encoded = inflater.decompress(compressed, LARGEST_SOURCE + 1)
        is_whole = inflater.eof and len(encoded) <= LARGEST_SOURCE
        return encoded.decode(errors="surrogatepass") if is_whole else None
    except (zlib.error, UnicodeDecodeError):
        return None


def changed_payload(files: Iterable[str]) -> bytes:
    """An info record that withdraws the text of these files. It replaces any earlier one."""
    return pack_text(CHANGED_KEY) + pack_text("\0".join(sorted(files)))


def changed_files(info: Mapping[str, str]) -> set[str]:
    """The files whose text the recording has withdrawn, since they changed while it ran."""
    return set(filter(None, info.get(CHANGED_KEY, "").split("\0")))
