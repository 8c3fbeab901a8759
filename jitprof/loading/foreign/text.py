"""What the formats that are lines of text share."""

import codecs
import io
from collections.abc import Iterator

from jitprof.recording import limits

_MOST_COUNTED = 9 * 10**12  # a million times that still fits 64 bits


def numbered_lines(data: bytes) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    # PowerShell's `>` writes UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = io.TextIOWrapper(io.BytesIO(data), "utf-16" if is_wide else "utf-8", "backslashreplace")
    for number, line in enumerate(text, 1):
        if line := line.lstrip("\ufeff").strip():  # joined files have a mark each
            yield number, line


def check_total(total: float) -> None:
    """Raises `LimitError` if a file's counts add up to more than exports can hold."""
    if not total <= _MOST_COUNTED:
        raise limits.LimitError(f"has counts that add up to more than {_MOST_COUNTED:,}, the limit")


def skipped_lines(path: str, count: int, first: int) -> tuple[str, ...]:
    """The warning about lines that hold no stack, if there were any."""
    if count == 1:
        return (f"{path}: skipped 1 line that holds no stack, line {first}",)
    warning = f"{path}: skipped {count:,} lines that hold no stack; the first is line {first}"
    return (warning,) if count else ()
