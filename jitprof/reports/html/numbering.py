"""The numbers by which the page refers to functions, frames and stacks."""

from array import array
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import count
from operator import sub
from typing import NamedTuple

from jitprof.base.numbering import Numbers
from jitprof.model.call_tree import CallTree, Layout
from jitprof.model.stacks import Frame, FunctionKey, Row, function_key
from jitprof.reports.signatures import SignedFrame, SignedTree


class PageFrame(NamedTuple):
    function: int
    line: int
    """0 if it has none."""
    inlined: bool
    signature: int
    """That of the code which it is in, or 0."""
    is_guest: bool
    """Whether that is the signature of another function."""


class Paths:
    """The page's one call tree, into which the stacks of any profile can be put."""

    def __init__(self) -> None:
        self.functions: Numbers[FunctionKey] = Numbers()
        self.signatures: Numbers[str | None] = Numbers({None: 0})
        self.tree = CallTree[PageFrame]()
        self._nodes_of = cache(lambda tree: tree.rewrite(self.tree, self._page_frame))

    def node_of(self, row: Row) -> int:
        """The node of `tree` for a row's stack."""
        return int(self._nodes_of(row._tree)[row._node])

    def signed_node_of(self, signed: SignedTree, node: int, place: int) -> int:
        """The same for a node of a profile, with the signatures that a node of its places gives."""
        if not place:
            return int(self._nodes_of(signed.plain)[node])
        return int(self._nodes_of(signed)[signed.node_of(node, place)])

    def _page_frame(self, either: Frame | SignedFrame) -> PageFrame:
        frame, own, host = either if isinstance(either, SignedFrame) else (either, None, None)
        function, line = self.functions[function_key(frame)], max(frame.line or 0, 0)
        signature = self.signatures[host]
        return PageFrame(function, line, frame.inlined, signature, own != host)


def backs(order: Layout) -> "array[int]":
    """How far back each node's parent is, as nodes.js reads it."""
    return array("I", map(sub, count(), order.parents))


class FunctionsByName:
    """For the views that know a function only by its name and file."""

    def __init__(self, functions: Mapping[FunctionKey, int]) -> None:
        self._by_name: defaultdict[tuple[str, str | None], dict[int, int]] = defaultdict(dict)
        for key, number in functions.items():
            self._by_name[key.name, key.file].setdefault(key.first_line or 0, number)

    def number_of(self, name: str, file: str | None, line: int | None) -> int | None:
        """Of functions with one name, such as lambdas, the last to begin at or before `line`."""
        by_first_line = self._by_name[name, file]
        earliest = min(by_first_line, default=0)
        before = (first for first in by_first_line if first <= (line or 0))
        return by_first_line.get(max(before, default=earliest))
