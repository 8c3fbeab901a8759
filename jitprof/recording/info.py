"""Writing info records, and reading their numbers."""

from jitprof.errors import writing
from jitprof.recording.constants import Tag
from jitprof.recording.format import pack_record, pack_text

PROCESSORS_KEY = "processors"
PACKAGES_KEY = "packages"
"""The top-level import names of the packages that are being profiled, separated by spaces."""
CELLS_KEY = "cells"

_MOST_DIGITS = 20


def number_in(text: str) -> int | None:
    """The whole number that an info record's value states, or None if it states none."""
    return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else None


def info_record(key: str, value: str) -> bytes:
    """A whole INFO record. A later one of the same key replaces it."""
    return pack_record(Tag.INFO, pack_text(key) + pack_text(value))


def append_info(path: str, key: str, value: str) -> None:
    append_records(path, info_record(key, value))


def append_records(path: str, records: bytes) -> None:
    """Add to a recording that nobody is writing, and whose last record is whole."""
    with writing(path), open(path, "ab") as file:
        file.write(records)
