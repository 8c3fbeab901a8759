"""The numbers by which the page refers to functions, frames and stacks."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from jitprof.model.call_tree import CallTree
from jitprof.model.stacks import Frame, FunctionKey, Row, function_key
from jitprof.reports.passes import Numbers


class Paths:
    """The page's one call tree, into which the stacks of any profile can be put."""

    def __init__(self) -> None:
        self.functions: Numbers[FunctionKey] = Numbers()
        self.frames: Numbers[tuple[int, int, bool]] = Numbers()
        """A function, a line or 0, and whether it was inlined."""
        self.tree = CallTree[int]()
        """Of numbers in `frames`."""
        self._nodes_of = cache(lambda tree: tree.rewrite(self.tree, self._number))

    def node_of(self, row: Row) -> int:
        """The node of `tree` for a row's stack."""
        return int(self._nodes_of(row._tree)[row._node])

    def _number(self, frame: Frame) -> int:
        function = self.functions[function_key(frame)]
        return self.frames[function, max(frame.line or 0, 0), frame.inlined]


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
