"""A call tree kept as columns, and the general passes over it.

A tree may have millions of nodes, but few distinct frames. So a pass decides in Python once for
each frame, and native/trees/ applies that to the nodes. No pass recurses or visits a node twice.
"""

import enum
from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import itemgetter
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar, cast

from jitprof._trees import Column, Nodes
from jitprof.base.numbering import Numbers

ROOT = 0
"""The empty stack: the parent of all outermost frames, and the only node that is false."""

NodeColumn: TypeAlias = "Column[int]"
"""From each node of a tree to another node."""

F = TypeVar("F", bound=Hashable)
K = TypeVar("K", bound=Hashable)
S = TypeVar("S", bound=Hashable)
V = TypeVar("V")


class Base(enum.IntEnum):
    """Where a step of a transducer adds its frames."""

    CALLER = 0
    """Below what the node's parent has become."""
    CALLERS_CALLER = 1
    """In place of the last frame of that."""
    START = 2
    """In place of all its frames."""
    ANCHOR = 3
    """Below the node that the transducer's `anchors` give for this one."""


class Layout(NamedTuple):
    """Some paths of a tree as columns. A position is an index in them, and the root's is 0."""

    nodes: "array[int]"
    numbers: "array[int]"
    """Those of their frames."""
    parents: "array[int]"
    """As positions."""
    leaves: "array[int]"
    """The position of each path's last node."""


class CallTree(Generic[F]):
    """Stacks that share their callers. A node is a number, and stands for the path down to it.

    Equal paths have one node, and a parent's number is below its children's. Nodes are only ever
    added, by one thread at a time, so a tree may hold some that no sample reaches. `F` is a `Frame`
    or what stands in for one, such as its function.

    The passes that return a column fill it on demand, and take any node, later ones included.
    """

    def __init__(self) -> None:
        self._nodes = Nodes()
        self._distinct = [cast(F, None)]
        self._number_of: dict[F, int] = {}
        self._derived: dict[object, Any] = {}
        self.parents = self._nodes.parents()
        self.frames = self._nodes.mapped(self._distinct)
        self.packages = frozenset[str]()
        """The installed packages that are the program itself, as the tree's profiles name them."""

    def child(self, parent: int, frame: F) -> int:
        """The node for `frame` below `parent`, which is added if it is new."""
        return self._nodes.child(parent, self.number(frame))

    def number(self, frame: F) -> int:
        """What stands for `frame` in this tree. They count from 1, as `distinct_frames` go."""
        number = self._number_of.setdefault(frame, len(self._distinct))
        if number == len(self._distinct):
            self._distinct.append(frame)
        return number

    def add(self, frames: Iterable[F], parent: int = ROOT) -> int:
        """The node for `frames`, outermost first, below `parent`."""
        for frame in frames:
            parent = self._nodes.child(parent, self.number(frame))
        return parent

    def with_parent(self, node: int, parent: int) -> int:
        """The node for the frame of `node` below `parent`."""
        return node if self.parents[node] == parent else self.child(parent, self.frames[node])

    def path(self, node: int) -> tuple[F, ...]:
        """The whole stack, outermost first. This takes time in proportion to its depth."""
        return self._nodes.path(node, self._distinct)

    def paths_as(
        self, function: Callable[[F], V], nodes: Iterable[int]
    ) -> Callable[[int], tuple[V, ...]]:
        """As `path` for any of `nodes`, with `function(frame)` for each frame."""
        table: list[Any] = [None] * len(self._distinct)
        for frame in self.frames_reached(nodes):
            table[self._number_of[frame]] = function(frame)
        return lambda node: self._nodes.path(node, table)

    def frames_reached(self, nodes: Iterable[int]) -> list[F]:
        """Each frame on the paths of `nodes` once, in the order in which those paths list them."""
        return list(self.totals([(node, 0.0) for node in nodes], lambda frame: frame))

    def depth_first(self, nodes: Iterable[int], order: Callable[[int], Any] = int) -> Layout:
        """The paths of `nodes`, with each node before its subtree. Siblings sort by `order`."""
        return Layout(*(array("I", cells) for cells in self._nodes.depth_first(nodes, order)))

    def columns(self) -> "tuple[array[int], array[int]]":
        """Each node's parent, and the number of each one's frame."""
        parents, numbers = self._nodes.columns()
        return array("I", parents), array("I", numbers)

    @property
    def distinct_frames(self) -> Sequence[F]:
        """Each frame that has a number, once."""
        return self._distinct[1:]

    def has(self, test: Callable[[F], object]) -> bool:
        """False only if no node's frame passes `test`. It visits no node, so it can save a pass."""
        return any(map(test, self.distinct_frames))

    def by_frame(self, function: Callable[[F], V]) -> Callable[[int], V]:
        """From a node to `function(its frame)`, which is called once for each distinct frame."""
        return self._nodes.mapped(_Results(self._distinct, function)).__getitem__

    def innermost(self, test: Callable[[F], object]) -> NodeColumn:
        """The last node of each path whose frame passes `test`, or `ROOT`.

        It tests no frame above the one that it finds.
        """
        frames = self._distinct
        return self._nodes.innermost(lambda number: bool(test(frames[number])))

    def outermost(
        self, test: Callable[[F], object], below: Callable[[F], object] = lambda _: False
    ) -> NodeColumn:
        """The first node of each path whose frame passes `test`, or `ROOT`.

        The search starts after the last frame that passes `below`.
        """
        frames = self._distinct

        def step(is_found: int, number: int) -> tuple[int, int, tuple[()]]:
            if below(frames[number]):
                return False, Base.START, ()
            if not is_found and test(frames[number]):
                return True, Base.ANCHOR, ()
            return is_found, Base.CALLER, ()

        return self._nodes.transduce(step, self._nodes, ROOT)

    def rewrite(
        self, into: "CallTree[K]", change: Callable[[F], K | None], under: int = ROOT
    ) -> NodeColumn:
        """Each path as a node of `into`, below `under`, with `change(frame)` for each frame.

        None drops the frame. `into` may be this tree.
        """

        def step(_: int, number: int) -> tuple[int, int, tuple[int, ...]]:
            new = change(self._distinct[number])
            return 0, Base.CALLER, () if new is None else (into.number(new),)

        return self._nodes.transduce(step, into._nodes, under)

    def without(self, test: Callable[[F], object]) -> NodeColumn:
        """Each path without the frames that pass `test`, as a node of this tree."""
        frames, base = self._distinct, Base.CALLER
        return self._nodes.transduce(
            lambda _, number: (0, base, () if test(frames[number]) else (number,)),
            self._nodes,
            ROOT,
        )

    def transduce(
        self,
        into: "CallTree[K]",
        start: S,
        step: Callable[[S, F], tuple[S, Base, Iterable[K]]],
        anchors: "NodeColumn | None" = None,
    ) -> "Transducer[S]":
        """The general rewrite: see `Transducer`. With `anchors`, `into` must be this tree."""
        return Transducer(self._nodes, self._distinct.__getitem__, into, start, step, anchors)

    def path_sums(self, nodes: Iterable[int], amount: Callable[[F], int]) -> Sequence[float]:
        """For each of `nodes`, the sum of `amount(frame)` over its path."""
        frames = self._distinct
        return array("d", self._nodes.path_sums(nodes, lambda number: amount(frames[number])))

    def subtree_totals(self, weights: Sequence[tuple[int, float]]) -> Sequence[float]:
        """By node, the sum of the (node, weight) pairs at and below it."""
        return array("d", self._nodes.subtree_totals(*_unzipped(weights)))

    def totals(
        self, weights: Sequence[tuple[int, float]], key: Callable[[F], K | None]
    ) -> dict[K, tuple[float, float]]:
        """For each `key(frame)` but None, the weight of the paths that end in it, and that have it.

        A key counts once for a path, however often it recurs. Keys come as the paths list them.
        """
        frames, keys = self._distinct, Numbers[K | None]({None: 0})
        sums = array("d", self._nodes.totals(*_unzipped(weights), lambda x: keys[key(frames[x])]))
        pairs = zip(keys, zip(sums, sums[len(keys) :], strict=False), strict=True)
        return {each: times for each, times in pairs if each is not None}

    def derived(self, make: Callable[[Self], V]) -> V:
        """`make(tree)`, made once and kept with the tree: for a pass that several callers share."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(V, self._derived[make])

    def __getstate__(self) -> tuple[object, ...]:
        return *self.columns(), self.distinct_frames, self.packages

    def __setstate__(self, state: tuple[Any, Any, list[F], frozenset[str]]) -> None:
        CallTree.__init__(self)
        parents, numbers, frames, self.packages = state
        for frame in frames:
            self.number(frame)
        for row in zip(parents[1:], numbers[1:], strict=True):
            self._nodes.child(*row)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a node never changes, so copies of a profile's rows can share their tree


class Transducer(Generic[S]):
    """A state machine that reads each path from the root down, and writes a path of `into`.

    From a state and a frame, `step` gives the next state, and the frames to add below a `Base`. It
    is called once for each such pair, so a pass is fast if it has few states. `spend` is told the
    count whenever one node adds several frames.
    """

    def __init__(
        self,
        source: Nodes,
        frame_of: Callable[[int], F],
        into: CallTree[K],
        start: S,
        step: Callable[[S, F], tuple[S, Base, Iterable[K]]],
        anchors: "NodeColumn | None" = None,
        spend: Callable[[int], object] | None = None,
    ) -> None:
        states, numbers = [start], {start: 0}

        def numbered_step(state: int, number: int) -> tuple[int, int, tuple[int, ...]]:
            after, base, frames = step(states[state], frame_of(number))
            if (state := numbers.setdefault(after, len(states))) == len(states):
                states.append(after)
            return state, base, tuple(map(into.number, frames))

        self._states = states
        self.nodes = source.transduce(numbered_step, into._nodes, ROOT, anchors, spend)
        """What each node becomes."""

    def state(self, node: int) -> S:
        """The state at the end of a path."""
        return self._states[self.nodes.state(node)]


def _unzipped(pairs: Sequence[tuple[int, float]]) -> tuple[Iterable[int], Iterable[float]]:
    return map(itemgetter(0), pairs), map(itemgetter(1), pairs)


class _Results(dict[int, V]):
    def __init__(self, frames: list[F], function: Callable[[F], V]) -> None:
        self._frames: list[Any] = frames
        self._function: Callable[[Any], V] = function

    def __missing__(self, number: int) -> V:
        self[number] = result = self._function(self._frames[number])
        return result
