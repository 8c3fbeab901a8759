"""The tree view: who calls what, from the roots down.

Stacks can be thousands deep, so the result is a flat list with depths.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Function, Profile, Unit
from jitprof.model.stacks import FunctionKey, function_key
from jitprof.reports.layout import percent, text
from jitprof.reports.passes import depth_first
from jitprof.reports.tables import numeric_columns, omission, share_cells, table
from jitprof.reports.views.flat import NAME_COLUMNS, name_cells

_SMALLEST_USUAL_SHARE = 0.005
# Deeper rows start again from the left, after their depth, to leave room for their names.
_INDENT_LEVELS = 16


@dataclass(frozen=True)
class Node(Function):
    """A function's time under one path. Its parent is the last node before it that is less deep."""

    depth: int


@dataclass(frozen=True)
class Tree:
    seconds: float
    nodes: Sequence[Node]
    omitted: int
    unit: Unit = "seconds"

    def draw(self, width: int | None) -> Iterator[Text]:
        rows = [
            [
                *share_cells(node.total_seconds, self.seconds, self.unit),
                text(percent(node.self_seconds, self.seconds), "dim"),
                *name_cells(node, _indent(node.depth)),
            ]
            for node in self.nodes
        ]
        yield from table([*numeric_columns(self.unit, "total", "self"), *NAME_COLUMNS], rows, width)
        yield from omission(self.omitted, "call")


def tree(profile: Profile, options: Options) -> Tree:
    nodes = list(_nodes(options.apply(profile), merge_recursion=options.folded))
    shown = nodes
    if options.limit is not None:
        # The sort is stable and no node outweighs its parent, so every node keeps its path.
        heaviest = sorted(range(len(nodes)), key=lambda index: -nodes[index].total_seconds)
        shown = [nodes[index] for index in sorted(heaviest[: options.limit])]
    elif options.abridged:
        least = _SMALLEST_USUAL_SHARE * profile.seconds
        shown = [node for node in nodes if node.total_seconds >= least]
    return Tree(profile.seconds, shown, len(nodes) - len(shown), profile.unit)


def _nodes(profile: Profile, merge_recursion: bool) -> Iterator[Node]:
    """The tree of functions, in which calls from different lines are one node."""
    functions, key_of = CallTree[FunctionKey](), profile._tree.by_frame(function_key)

    def step(parent: int, node: int) -> int:
        is_merged = merge_recursion and functions.frames[parent] == key_of(node)
        return parent if is_merged else functions.child(parent, key_of(node))

    merged = profile._tree.inherit(ROOT, step)
    own: defaultdict[int, float] = defaultdict(float)
    for stack in profile.stacks:
        own[merged[stack._node]] += stack.seconds
    total = functions.subtree_totals(own.items())
    depths = functions.inherit(-1, lambda depth, _: depth + 1)
    for node in depth_first(functions, total, lambda node: -total[node]):
        yield Node(*functions.frames[node], own[node], total[node], depths[node])


def _indent(depth: int) -> str:
    levels = depth % _INDENT_LEVELS
    restart = f"+{depth - levels} " if depth >= _INDENT_LEVELS else ""
    return restart + " " * levels
