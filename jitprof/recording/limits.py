"""Limits that only a damaged or hostile file reaches. docs/format.md lists the same numbers."""

import os
import sys

from jitprof.errors import RecordingError
from jitprof.recording.format import LONGEST_NAME

HIGHEST_RATE = 1_000_000
MOST_NODES = 16_000_000
DEEPEST_STACK = 16_384
"""In recorded nodes, so without inlined calls."""
LONGEST_LIBRARY_PATH = 8192

# Reading a file takes up to three times its size in memory.
LARGEST_FILE = 4 * 2**30
if sys.platform != "win32":
    LARGEST_FILE = max(LARGEST_FILE, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 3)


class LimitError(RecordingError):
    """Its message lacks a subject: the loader puts the file's path before it."""


def check(amount: int, limit: int, what: str) -> None:
    """Raises `LimitError` if `amount` is over `limit`. `what` has a `{}` for the amount."""
    if amount > limit:
        raise LimitError(f"has {what.format(f'{amount:,}')}; the limit is {limit:,}")


def check_name(name: str) -> None:
    """Raises `LimitError` for a name that is too long."""
    check(len(name), LONGEST_NAME, "a name of {} characters")


def check_depth(depth: int) -> None:
    """Raises `LimitError` for a stack that is too deep."""
    check(depth, DEEPEST_STACK, "a stack of {} frames")


class Quota:
    """A limit that grows with the bytes read, so that no file is much more work than its size."""

    def __init__(self, base: float, per_byte: float, what: str) -> None:
        self._limit, self._per_byte, self._what = base, per_byte, what
        self._spent = 0

    def grow(self, file_size: int) -> None:
        self._limit += self._per_byte * file_size

    def spend(self, amount: int) -> None:
        """Raises `LimitError` once the total is past the limit."""
        self._spent += amount
        if self._spent > self._limit:
            raise LimitError(
                f"expands to more than {self._limit:,.0f} {self._what}, the limit for its size"
            )


class Expansion:
    """What the files of one load may expand to, together. A process's own data has no limit."""

    def __init__(self, is_limited: bool = True) -> None:
        million = 10**6 if is_limited else float("inf")
        # A recorded node takes 16 bytes, so each may stand for 32 inlined calls.
        self.tree = Quota(1 * million, 2, "frames in its call tree")
        self.text = Quota(8 * million, 32, "bytes of source and demangled names")

    def grow(self, file_size: int) -> None:
        """Allow for one more file."""
        self.tree.grow(file_size)
        self.text.grow(file_size)
