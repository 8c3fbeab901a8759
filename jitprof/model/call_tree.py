"""A call tree kept as columns, and the general passes over it.

Stacks can be thousands of frames deep, so nothing here recurses, and each pass visits a node once.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Generic, Protocol, Self, TypeVar, cast

ROOT = 0
"""The empty stack: the parent of all outermost frames, and the only node that is false."""

_UNKNOWN: Any = object()


class Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


F = TypeVar("F", bound=Hashable)
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
W = TypeVar("W", bound=Summable)


class CallTree(Generic[F]):
    """Stacks that share their callers. A node is a number, and stands for the path down to it.

    Equal paths have one node, and a parent's number is below its children's. Nodes are only ever
    added, by one thread at a time, so a tree may hold some that no sample reaches. `F` is a `Frame`
    or what stands in for one, such as its function.

    The passes that return a mapping fill it on demand, and take any node, later ones included.
    """

    def __init__(self) -> None:
        self.parents = [ROOT]
        self.frames = [cast(F, None)]
        self.packages = frozenset[str]()
        """The installed packages that are the program itself, as the tree's profiles name them."""
        self._numbers = [0]
        self._distinct = [self.frames[ROOT]]
        self._number_of: dict[F, int] = {}
        self._children: dict[int, int] = {}
        self._derived: dict[object, Any] = {}

    def child(self, parent: int, frame: F) -> int:
        """The node for `frame` below `parent`, which is added if it is new."""
        return self.numbered_child(parent, self.number(frame))

    def number(self, frame: F) -> int:
        """What stands for `frame` in this tree: never 0, and far cheaper to hash and to compare."""
        number = self._number_of.setdefault(frame, len(self._distinct))
        if number == len(self._distinct):
            self._distinct.append(frame)
        return number

    def numbered_child(self, parent: int, number: int) -> int:
        """As `child`, for a frame's `number`."""
        new = len(self.parents)
        node = self._children.setdefault(parent << 30 | number, new)  # smaller than a tuple
        if node == new:
            self.parents.append(parent)
            self.frames.append(self._distinct[number])
            self._numbers.append(number)
        return node

    def add(self, frames: Iterable[F], parent: int = ROOT) -> int:
        """The node for `frames`, outermost first, below `parent`."""
        for frame in frames:
            parent = self.child(parent, frame)
        return parent

    def with_parent(self, node: int, parent: int) -> int:
        """The node for the frame of `node` below `parent`."""
        is_there = self.parents[node] == parent
        return node if is_there else self.numbered_child(parent, self._numbers[node])

    def path(self, node: int) -> tuple[F, ...]:
        """The whole stack, outermost first. This alone takes time in proportion to its depth."""
        frames, parents, found = self.frames, self.parents, []
        while node:
            found.append(frames[node])
            node = parents[node]
        return tuple(reversed(found))

    def reached(self, nodes: Iterable[int]) -> list[int]:
        """Each node on the paths of `nodes` once, in the order in which those paths list them."""
        parents, seen, found = self.parents, {ROOT}, list[int]()
        for node in nodes:
            new = []
            while node not in seen:
                seen.add(node)
                new.append(node)
                node = parents[node]
            found += reversed(new)
        return found

    @property
    def distinct_frames(self) -> Sequence[F]:
        """Each frame that some node has, once."""
        return self._distinct[1:]

    def has(self, test: Callable[[F], object]) -> bool:
        """False only if no node's frame passes `test`. It visits no node, so it can save a pass."""
        return any(map(test, self.distinct_frames))

    def by_frame(self, function: Callable[[F], V]) -> Callable[[int], V]:
        """From a node to `function(its frame)`, which is called once for each distinct frame."""
        numbers, results = self._numbers, _Results(self._distinct, function)
        return lambda node: results[numbers[node]]

    def inherit(self, start: V, step: Callable[[V, int], V]) -> Mapping[int, V]:
        """A value carried down: `start` at the root, and `step(the parent's value, node)` below."""
        return _Inherited(self.parents, start, step)

    def innermost(self, test: Callable[[F], object]) -> Mapping[int, int]:
        """The last node of each path whose frame passes `test`, or `ROOT`."""
        return _Innermost(self.parents, self._numbers, _Results(self._distinct, test))

    def outermost(
        self, test: Callable[[F], object], below: Callable[[F], object] = lambda _: False
    ) -> Mapping[int, int]:
        """The first node of each path whose frame passes `test`, or `ROOT`.

        The search starts after the last frame that passes `below`.
        """
        numbers = self._numbers
        results = _Results(self._distinct, lambda frame: (below(frame), test(frame)))

        def step(found: int, node: int) -> int:
            restarts, passes = results[numbers[node]]
            return ROOT if restarts else found or (node if passes else ROOT)

        return self.inherit(ROOT, step)

    def rewrite(
        self, into: "CallTree[K]", change: Callable[[F], K | None], under: int = ROOT
    ) -> Mapping[int, int]:
        """Each path as a node of `into`, below `under`, with `change(frame)` for each frame.

        None drops the frame. `into` may be this tree.
        """
        changed = self.by_frame(lambda old: (new := change(old)) is not None and into.number(new))

        def step(parent: int, node: int) -> int:
            return into.numbered_child(parent, number) if (number := changed(node)) else parent

        return self.inherit(under, step)

    def without(self, test: Callable[[F], object]) -> Mapping[int, int]:
        """Each path without the frames that pass `test`, as a node of this tree."""
        numbers, drops = self._numbers, _Results(self._distinct, test)

        def step(parent: int, node: int) -> int:
            return parent if drops[numbers[node]] else self.with_parent(node, parent)

        return self.inherit(ROOT, step)

    def subtree_totals(self, weights: Iterable[tuple[int, W]]) -> dict[int, W]:
        """The sum of the (node, weight) pairs at and below each node, in the order of `reached`."""
        weights = list(weights)
        sums: dict[int, Any] = dict.fromkeys(self.reached(node for node, _ in weights))
        callees = ((self.parents[node], sums[node]) for node in reversed(sums))
        for node, weight in chain(weights, callees):
            if node:
                sums[node] = weight if sums[node] is None else sums[node] + weight
        return sums

    def totals(
        self, weights: Iterable[tuple[int, W]], key: Callable[[int], K | None]
    ) -> dict[K, W]:
        """For each `key(node)` but None, the sum of the weights whose paths have that key.

        A key counts once for a path, however often it recurs. The order is that of `reached`.
        """
        below = self.subtree_totals(weights)
        keys = list(map(key, below))
        sums: dict[K, W] = {}
        outermost = self._are_outermost(below, keys)
        for found, weight, counts in zip(keys, below.values(), outermost, strict=True):
            if counts and found is not None:
                sums[found] = sums[found] + weight if found in sums else weight
        return sums

    def self_and_total(
        self, weights: Sequence[tuple[int, float]], key: Callable[[int], K | None]
    ) -> dict[K, tuple[float, float]]:
        """As `totals`, with the weight of the paths that end in each key before its total."""
        own: defaultdict[K | None, float] = defaultdict(float)
        for node, weight in weights:
            own[key(node)] += weight
        return {each: (own[each], total) for each, total in self.totals(weights, key).items()}

    def derived(self, make: Callable[[Self], V]) -> V:
        """`make(tree)`, made once and kept with the tree: for a pass that several callers share."""
        if make not in self._derived:
            self._derived[make] = make(self)
        return cast(V, self._derived[make])

    def _are_outermost(self, nodes: Iterable[int], keys: Sequence[Hashable]) -> list[bool]:
        """For each of some `reached` nodes, whether none of its ancestors has its key."""
        # Nodes are numbered from 1 in the order given, and each links to two others.
        last_child, previous_sibling, index_of = [0] * (len(keys) + 1), [0], {ROOT: 0}
        for index, node in enumerate(nodes, 1):
            index_of[node], parent = index, index_of[self.parents[node]]
            previous_sibling.append(last_child[parent])
            last_child[parent] = index
        found, open_keys, pending = [False] * len(keys), set[Hashable](), [last_child[0]]
        while pending:
            index = pending.pop()
            if index < 0:  # the walk leaves the subtree of the node that opened this key
                open_keys.remove(keys[-index - 1])
            elif index:
                pending.append(previous_sibling[index])
                if keys[index - 1] not in open_keys:
                    open_keys.add(keys[index - 1])
                    found[index - 1] = True
                    pending.append(-index)
                pending.append(last_child[index])
        return found

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_derived": {}}

    def __deepcopy__(self, memo: object) -> Self:
        return self  # a node never changes, so copies of a profile's rows can share their tree


class _Results(dict[int, V]):
    def __init__(self, frames: list[F], function: Callable[[F], V]) -> None:
        self._frames: list[Any] = frames
        self._function: Callable[[Any], V] = function

    def __missing__(self, number: int) -> V:
        self[number] = result = self._function(self._frames[number])
        return result


class _Column(Mapping[int, V]):
    """A value for each node of a tree that may still grow, at 8 bytes a node."""

    def __init__(self, parents: list[int], start: V) -> None:
        self._parents, self._values = parents, [start]

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self._parents)

    def _grow(self) -> None:
        """With room to spare, since a tree often grows between one question and the next."""
        self._values += [_UNKNOWN] * (len(self._parents) * 33 // 32 - len(self._values))


class _Inherited(_Column[V]):
    def __init__(self, parents: list[int], start: V, step: Callable[[V, int], V]) -> None:
        super().__init__(parents, start)
        self._step = step

    def __getitem__(self, node: int) -> V:
        values, pending = self._values, []
        if node >= len(values):
            self._grow()
        while (value := values[node]) is _UNKNOWN:
            pending.append(node)
            node = self._parents[node]
        while pending:
            node = pending.pop()
            values[node] = value = self._step(value, node)
        return value


class _Innermost(_Column[int]):
    """Unlike `_Inherited`, it reads no frame above the one that it finds."""

    def __init__(
        self, parents: list[int], numbers: list[int], passes: Mapping[int, object]
    ) -> None:
        super().__init__(parents, ROOT)
        self._numbers, self._passes = numbers, passes

    def __getitem__(self, node: int) -> int:
        values, pending = self._values, []
        if node >= len(values):
            self._grow()
        while (found := values[node]) is _UNKNOWN:
            if self._passes[self._numbers[node]]:
                found = node
                break
            pending.append(node)
            node = self._parents[node]
        for node in pending:
            values[node] = found
        return found
