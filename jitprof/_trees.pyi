"""The loops over a call tree's nodes, from native/trees/. `CallTree` gives them their meaning.

A node has a parent and a number. Node 0 is the root. Long results are the bytes of an array: of
type "I" for nodes and numbers, and of type "d" for sums. A function that is given a number is
called once for each, when it is first needed, and returns an int below 2**32 - 1.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar, overload

_V = TypeVar("_V")
_Step = Callable[[int, int], tuple[int, int, tuple[int, ...]]]

class Column(Generic[_V]):
    """A value for each node of a tree, later ones included."""

    def __getitem__(self, node: int, /) -> _V: ...
    def __iter__(self) -> Iterator[_V]: ...
    def __len__(self) -> int: ...
    def state(self, node: int, /) -> int:
        """That of a transducer after the node."""

class Nodes:
    def __len__(self) -> int: ...
    def child(self, parent: int, number: int, /) -> int:
        """The node with this parent and number, which is added if it is new."""

    def add_recorded(self, rows: bytes | memoryview, addresses: Nodes, /) -> None:
        """Append a node for each row of a NODES record, whether or not it has an equal.

        Its number is the node of `addresses` for the path: high and low half of the code id, and
        offset. If its parent does not come before it, both its parent and its number are 0.
        """

    def set_number(self, node: int, number: int, /) -> None:
        """Only for a node from `add_recorded`."""

    @overload
    def path(self, node: int, table: None, /) -> tuple[int, ...]:
        """The numbers from the root down or, with a table, its item for each."""

    @overload
    def path(self, node: int, table: Sequence[_V] | Mapping[int, _V], /) -> tuple[_V, ...]: ...
    def depth(self) -> int:
        """The length of the longest path."""

    def columns(self) -> tuple[bytes, bytes]:
        """Each node's parent, and each node's number."""

    def parents(self) -> Column[int]: ...
    def mapped(self, table: Sequence[_V] | Mapping[int, _V], /) -> Column[_V]:
        """The table's item for each node's number."""

    def innermost(self, test: Callable[[int], bool], /) -> Column[int]:
        """The last node of each path whose number passes `test`, or the root."""

    def transduce(
        self,
        step: _Step,
        into: Nodes,
        start: int,
        anchors: Column[int] | None = None,
        spend: Callable[[int], object] | None = None,
        /,
    ) -> Column[int]:
        """Each path as a node of `into`. The root becomes `start`, and has the state 0.

        From its parent's state and its number, `step` gives a node's state, its base, and the
        numbers to add below that. `spend` is told how many whenever several are to be added.
        """

    def depth_first(
        self, leaves: Iterable[int], key: Callable[[int], Any], /
    ) -> tuple[bytes, bytes, bytes, bytes]:
        """The nodes on the leaves' paths, each before its subtree. Siblings sort by `key(node)`.

        Then come their numbers, the positions of their parents, and those of the leaves.
        """

    def path_sums(self, leaves: Iterable[int], amount: Callable[[int], int], /) -> bytes:
        """For each leaf, the sum of the amounts of its path's numbers."""

    def subtree_totals(self, leaves: Iterable[int], weights: Iterable[float], /) -> bytes:
        """For each node of the tree, the weight at and below it."""

    def totals(
        self, leaves: Iterable[int], weights: Iterable[float], key: Callable[[int], int], /
    ) -> bytes:
        """By key from 0, the weight of the paths that end in it, and then of those that have it."""
