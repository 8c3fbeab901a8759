"""The tree view: who calls what, from the roots down.

Stacks can be thousands deep, so the result is a flat list with depths.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import FunctionKey, function_key
from jitprof.reports.layout import text
from jitprof.reports.passes import depth_first
from jitprof.reports.shares import TimedFunction, TimeRow, WithShares, base_of, weights_of
from jitprof.reports.tables import omission
from jitprof.reports.views.flat import NAME_COLUMNS, name_cells

_SMALLEST_USUAL_SHARE = 0.005
# Deeper rows start again from the left, after their depth, to leave room for their names.
_INDENT_LEVELS = 16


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
    shown = nodes = list(_nodes(profile, options))
    base = base_of(profile)
    if options.limit is not None:
        # The sort is stable and no node outweighs its parent, so every node keeps its path.
        heaviest = sorted(range(len(nodes)), key=lambda index: -nodes[index].total_seconds)
        shown = [nodes[index] for index in sorted(heaviest[: options.limit])]
    elif options.abridged:
        least = _SMALLEST_USUAL_SHARE * base["run_seconds"]
        shown = [node for node in nodes if node.total_seconds >= least]
    return Tree(shown, len(nodes) - len(shown), **base)


def _nodes(profile: Profile, options: Options) -> Iterator[Node]:
    """The tree of functions, in which calls from different lines are one node."""
    functions, key_of = CallTree[FunctionKey](), profile._tree.by_frame(function_key)

    def step(parent: int, node: int) -> int:
        is_recursion = options.folded and functions.frames[parent] == key_of(node)
        return parent if is_recursion else functions.child(parent, key_of(node))

    weights = weights_of(profile, options).moved(profile._tree.inherit(ROOT, step).__getitem__)
    times = weights.times(functions, int)
    depths = functions.inherit(-1, lambda depth, _: depth + 1)
    for node in depth_first(functions, times, lambda node: -times[node].total_seconds):
        yield Node(*functions.frames[node], *times[node], depths[node])


def _indent(depth: int) -> str:
    levels = depth % _INDENT_LEVELS
    restart = f"+{depth - levels} " if depth >= _INDENT_LEVELS else ""
    return restart + " " * levels
