"""How much a recording may hold and stand for. docs/format.md lists the same numbers."""

from jitprof.errors import RecordingError

LARGEST_FILE = 4 * 2**30
LARGEST_RECORD = 256 * 2**20
HIGHEST_RATE = 1_000_000
MOST_NODES = 16_000_000
DEEPEST_STACK = 16_384
LONGEST_NAME = 2**20
LONGEST_LIBRARY_PATH = 8192


class LimitError(RecordingError):
    """Its message lacks a subject, which is the file's path."""


def check(amount: int, limit: int, what: str) -> None:
    """`what` has a place for the amount."""
    if amount > limit:
        raise LimitError(f"has {what.format(f'{amount:,}')}; the limit is {limit:,}")


class Quota:
    """A limit that grows with the bytes read, so that no file is much more work than its size."""

    def __init__(self, spare: float, per_byte: float, what: str) -> None:
        self._limit, self._per_byte, self._what = spare, per_byte, what
        self._spent = 0

    def grow(self, file_size: int) -> None:
        self._limit += self._per_byte * file_size

    def spend(self, amount: int) -> None:
        self._spent += amount
        if self._spent > self._limit:
            raise LimitError(
                f"expands to more than {self._limit:,.0f} {self._what}, the limit for its size"
            )


class Expansion:
    """What the files of one load may still expand to, together."""

    def __init__(self, is_limited: bool = True) -> None:
        million = 10**6 if is_limited else float("inf")
        self.tree = Quota(1 * million, 0.5, "frames in its call tree")
        self.text = Quota(8 * million, 32, "bytes of source and demangled names")

    def grow(self, file_size: int) -> None:
        for quota in self.tree, self.text:
            quota.grow(file_size)
