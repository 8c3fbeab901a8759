"""Finding the functions of which some recordings have more than one variant."""

import re
from collections.abc import Hashable, Iterable, Iterator

from jitprof.base import variants
from jitprof.recording.contents import Contents, GeneratedCode, PythonCode

_TAG = re.compile(variants.TAG_PATTERN.encode())


def ambiguous_in(recordings: Iterable[Contents]) -> frozenset[Hashable]:
    """The functions that have several variants in `recordings`, for `Contents.ambiguous`."""
    first_seen: dict[Hashable, str] = {}
    ambiguous = set()
    for contents in recordings:
        version = contents.info.get("python")  # Another one compiles the same text to other code.
        for function, digest in _variants_in(contents):
            if first_seen.setdefault((version, function), digest) != digest:
                ambiguous.add(function)
    return frozenset(ambiguous)


def _variants_in(contents: Contents) -> Iterator[tuple[Hashable, str]]:
    names = [each.name for each in contents.compiles]
    for code in contents.code.values():
        if isinstance(code, GeneratedCode):
            names.append(code.label.name)
        elif isinstance(code, PythonCode) and (variant := code.variant):
            yield code.function, variant
    # A function that is only inlined is named in debug information alone.
    for data in "\0".join(names).encode(errors="replace"), *contents.images.values():
        for shared, own in _TAG.findall(data):
            yield shared.decode(), own.decode()
