"""The tree view: who calls what, from the roots down.

Stacks can be thousands deep, so the result is a flat list with depths.
"""

import heapq
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.model.call_tree import Base, CallTree, NodeColumn
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.reports.layout import text
from jitprof.reports.shares import TimedFunction, TimeRow, WithShares, base_of, weights_of
from jitprof.reports.tables import omission
from jitprof.reports.views.flat import NAME_COLUMNS, name_cells

_SMALLEST_USUAL_SHARE = 0.005
# Deeper rows start again from the left, after their depth, to leave room for their names.
_INDENT_LEVELS = 16

_Caller = FunctionKey | None


@dataclass(frozen=True)
class Node(TimedFunction):
    """A function's time under one path. Its parent is the last node before it that is less deep."""

    depth: int


@dataclass(frozen=True)
class Tree(WithShares):
    nodes: Sequence[Node]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        rows = [
            TimeRow(
                [
                    *self.cells(node.run_total_seconds),
                    text(self.share(node.run_self_seconds), "dim"),
                ],
                node.total_seconds - node.run_total_seconds,
                name_cells(node, _indent(node.depth)),
            )
            for node in self.nodes
        ]
        yield from self.heading()
        yield from self.table(("total", "self"), NAME_COLUMNS, rows, width)
        yield from omission(self.omitted, "call")


def tree(profile: Profile, options: Options) -> Tree:
    functions, base = CallTree[FunctionKey](), base_of(profile)
    weights = weights_of(profile, options).moved(_as_functions(profile, functions, options.folded))
    every = [*weights.running, *weights.apart]
    totals, run_totals = map(functions.subtree_totals, (every, weights.running))
    shown = nodes = functions.depth_first([node for node, _ in every], lambda x: -totals[x]).nodes[
        1:
    ]
    if options.limit is not None:
        # The choice is stable and no node outweighs its parent, so every node keeps its path.
        heaviest = set(heapq.nlargest(options.limit, nodes, key=totals.__getitem__))
        shown = array("I", filter(heaviest.__contains__, nodes))
    elif options.abridged:
        least = _SMALLEST_USUAL_SHARE * base["run_seconds"]
        shown = array("I", [node for node in nodes if totals[node] >= least])
    own, run_own = _sums(every), _sums(weights.running)
    rows = [
        Node(*functions.frames[x], own[x], totals[x], run_own[x], run_totals[x], int(depth) - 1)
        for x, depth in zip(shown, functions.path_sums(shown, lambda _: 1), strict=True)
    ]
    return Tree(rows, len(nodes) - len(shown), **base)


def _as_functions(profile: Profile, into: CallTree[FunctionKey], is_folded: bool) -> NodeColumn:
    """Calls from different lines are one node. If folded, so is a function that calls itself."""
    if not is_folded:
        return profile._tree.rewrite(into, function_key)
    key_of = cache(function_key)

    def step(caller: _Caller, frame: Frame) -> tuple[_Caller, Base, Sequence[FunctionKey]]:
        return (key := key_of(frame)), Base.CALLER, () if key == caller else (key,)

    return profile._tree.transduce(into, None, step).nodes


def _sums(weights: Iterable[tuple[int, float]]) -> defaultdict[int, float]:
    sums = defaultdict[int, float](float)
    for node, seconds in weights:
        sums[node] += seconds
    return sums


def _indent(depth: int) -> str:
    levels = depth % _INDENT_LEVELS
    restart = f"+{depth - levels} " if depth >= _INDENT_LEVELS else ""
    return restart + " " * levels
