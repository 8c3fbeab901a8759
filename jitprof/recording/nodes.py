"""The call tree of a recording, whose frames are still addresses."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from jitprof._trees import Nodes

ROW = struct.Struct("<IIQ")
"""A node's parent, offset and code id."""
_LOST_ROW = ROW.pack(2**32 - 1, 0, 0)


class Address(NamedTuple):
    """A frame: an offset in the entry of `Contents.code` with this id."""

    code: int
    offset: int
    is_named_late: bool = False
    """It was unknown code, and so lacks its native callers."""
    mapping: str | None = None
    """For unknown code, as the system names it."""


class RecordedNodes:
    """The file gives each node a number. That is its index in `tree`, unless some were lost."""

    def __init__(self) -> None:
        self.tree = Nodes()
        self.address_numbers = self.tree.mapped(range(2**32))
        """By index. `address` says what they stand for."""
        self.last = 0
        """The highest number so far."""
        self.mappings: dict[int, str] = {}
        self.named_late: set[int] = set()
        self._addresses = Nodes()
        self._last_in_order = 0
        self._moved: dict[int, int] = {}
        """By number, the index of each node that follows a loss."""
        self._mapped_early: set[int] = set()

    def __len__(self) -> int:
        return len(self.tree) - 1

    def add(self, numbers: range, rows: bytes | memoryview) -> None:
        """Nodes whose numbers are all above `last`."""
        self.last = numbers.stop - 1
        if numbers.start == len(self.tree) == self._last_in_order + 1:
            self._last_in_order = self.last
        else:
            rows = self._after_loss(numbers, rows)
        self.tree.add_recorded(rows, self._addresses)
        for number in self._mapped_early.intersection(numbers if self._mapped_early else ()):
            self._set_apart(number)
            self._mapped_early.remove(number)

    def index(self, number: int) -> int:
        """0 for a node that the recording lacks."""
        return number if number <= self._last_in_order else self._moved.get(number, 0)

    def indices(self, numbers: Iterable[int]) -> list[int]:
        """The `index` of each."""
        listed = list(numbers)
        is_whole = max(listed, default=0) <= self._last_in_order
        return listed if is_whole else list(map(self.index, listed))

    def address(self, address_number: int) -> Address | None:
        """None stands for a stack that was lost."""
        if not address_number:
            return None
        high, low, offset, *own = self._addresses.path(address_number, None)
        if not own:
            return Address(high << 32 | low, offset)
        return Address(
            high << 32 | low, offset, own[0] in self.named_late, self.mappings.get(own[0])
        )

    def address_at(self, number: int) -> Address | None:
        """That of the node with this number."""
        return self.address(self.address_numbers[self.index(number)])

    def offsets(self) -> dict[int, set[int]]:
        """By code id, each offset that a node has."""
        parents, words = (array("I", cells) for cells in self._addresses.columns())
        found: defaultdict[int, set[int]] = defaultdict(set)
        for low, offset in zip(parents, words, strict=True):
            if (high := parents[low]) and not parents[high]:
                found[words[high] << 32 | words[low]].add(offset)
        return found

    def set_mapping(self, number: int, mapping: str) -> None:
        """Only the first counts. The node may come later."""
        if number not in self.mappings:
            self.mappings[number] = mapping
            (self._set_apart if number <= self.last else self._mapped_early.add)(number)

    def name_late(self, number: int, code: int, offset: int) -> None:
        """Give a node another address, if it exists and is sound."""
        if self.address_numbers[index := self.index(number)]:
            self.named_late.add(number)
            child = self._addresses.child
            address = child(child(child(0, code >> 32), code % 2**32), offset)
            self.tree.set_number(index, child(address, number))

    def _set_apart(self, number: int) -> None:
        """Its address gets its own number as a last word, so that no other node shares it."""
        index = self.index(number)
        if (address := self.address_numbers[index]) and number not in self.named_late:
            self.tree.set_number(index, self._addresses.child(address, number))

    def _after_loss(self, numbers: range, rows: bytes | memoryview) -> bytes:
        """The rows with indices as their parents, after one that stands for those that are lost."""
        lost, parts = len(self.tree), [_LOST_ROW]
        self._moved.update(zip(numbers, range(lost + 1, lost + 1 + len(numbers)), strict=True))
        for number, (parent, *address) in zip(numbers, ROW.iter_unpack(rows), strict=True):
            row = ROW.pack(self.index(parent) or (parent and lost), *address)
            parts.append(row if parent < number else _LOST_ROW)
        return b"".join(parts)
