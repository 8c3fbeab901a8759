"""The passes over a call tree that several reports share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.stacks import Frame

K = TypeVar("K", bound=Hashable)


class Numbers(dict[K, int]):
    """Numbers keys from 0, as they are first asked for."""

    def __missing__(self, key: K) -> int:
        self[key] = len(self)
        return self[key]


def largest_first(*seconds: float) -> list[float]:
    """A sort key under which sums that differ only by their order of addition are equal."""
    return [-round(each, 10) for each in seconds]


def depth_first(
    tree: CallTree[Any], nodes: Iterable[int], order: Callable[[int], Any]
) -> Iterator[int]:
    """The nodes on the paths of `nodes`, each before its subtree. Siblings sort by `order`."""
    children = defaultdict(list)
    for node in tree.reached(nodes):
        children[tree.parents[node]].append(node)
    pending = [ROOT]
    while pending:
        if node := pending.pop():
            yield node
        pending += sorted(children.get(node, ()), key=order)[::-1]


def is_inlined(tree: CallTree[Frame], node: int) -> bool:
    """Whether a node shares its parent's machine frame.

    False if what it was inlined into has been folded away, leaving, say, a Python caller.
    """
    frame, parent = tree.frames[node], tree.parents[node]
    if not (frame.inlined and parent):
        return False
    return tree.frames[parent].kind in ("jit", "native", frame.kind)
