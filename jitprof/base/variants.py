"""Variants: different functions that have one name, file and first line.

Examples are the kernels of a factory function, and two lambdas on a line. Each has a digest of its
inputs, the same in every process. A profile that has several shows them as `name#digest`.

An adapter that records a function which may have variants adds a tag to its name: `#`, a digest of
what the variants share, and the digest of this one. So the tag goes wherever the name does, into
debug information and the names of the function's parts too.
"""

import re
import zlib
from collections.abc import Container, Iterable

TAG_PATTERN = "#([0-9a-f]{8})-([0-9a-f]{8})"

_TAG = re.compile(TAG_PATTERN)
_TAG_OR_DIGEST = re.compile(r"#[0-9a-f]{8}(-[0-9a-f]{8})?\b")


def digest(data: bytes) -> str:
    """Eight hexadecimal digits that are the same in every process."""
    return f"{zlib.crc32(data):08x}"


def tagged(name: str, place: str, own: str) -> str:
    """`name` with its tag. The variants share `name` and `place`; `own` is this one's `digest`."""
    return f"{name}#{digest(ascii((name, place)).encode())}-{own}"


def shown_name(recorded: str, ambiguous: Container[object]) -> str:
    """A recorded name for display. Only tags whose shared digest is `ambiguous` leave a suffix."""
    return _TAG.sub(lambda tag: f"#{tag[2]}" if tag[1] in ambiguous else "", recorded)


def plain_name(name: str) -> str:
    """A name, as it is recorded or shown, without anything that tells variants apart."""
    return _TAG_OR_DIGEST.sub("", name) if "#" in name else name


def names_meant(wanted: str, names: Iterable[str]) -> set[str]:
    """The names that are `wanted`, with any variant's digest, or else those ending in `.wanted`."""
    forms = [(name, form) for name in names for form in (name, plain_name(name))]
    found = {name for name, form in forms if form == wanted}
    return found or {name for name, form in forms if form.endswith(f".{wanted}")}
