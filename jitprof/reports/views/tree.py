"""The tree view: who calls what, from the roots down.

Stacks can be thousands deep, so nothing here recurses and the result is a list, not a nest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.model.profile import Function, FunctionKey, Profile, Unit, function_key
from jitprof.reports.layout import Column, omission, percent, table, text
from jitprof.reports.units import amount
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
        columns = [Column(title, numeric=True) for title in (self.unit, "total", "self")]
        rows = [
            [
                text(amount(node.total_seconds, self.unit)),
                text(percent(node.total_seconds, self.seconds)),
                text(percent(node.self_seconds, self.seconds), "dim"),
                *name_cells(node, _indent(node.depth)),
            ]
            for node in self.nodes
        ]
        yield from table([*columns, *NAME_COLUMNS], rows, width)
        yield from omission(self.omitted, "call")


def tree(profile: Profile, options: Options) -> Tree:
    nodes = list(_depth_first(_grow(options.apply(profile), merge_recursion=options.folded)))
    shown = nodes
    if options.limit is not None:
        # The sort is stable and no node outweighs its parent, so every node keeps its path.
        heaviest = sorted(range(len(nodes)), key=lambda index: -nodes[index].total_seconds)
        shown = [nodes[index] for index in sorted(heaviest[: options.limit])]
    elif options.abridged:
        least = _SMALLEST_USUAL_SHARE * profile.seconds
        shown = [node for node in nodes if node.total_seconds >= least]
    return Tree(profile.seconds, shown, len(nodes) - len(shown), profile.unit)


@dataclass(slots=True)
class _Branch:
    self_seconds: float = 0.0
    total_seconds: float = 0.0
    callees: dict[FunctionKey, "_Branch"] = field(default_factory=dict)


def _grow(profile: Profile, merge_recursion: bool) -> _Branch:
    trunk = _Branch()
    for stack in profile.stacks:
        path = [function_key(frame) for frame in stack.frames]
        if merge_recursion:
            path = [key for key, _ in groupby(path)]
        branch = trunk
        for key in path:
            if key not in branch.callees:
                branch.callees[key] = _Branch()
            branch = branch.callees[key]
            branch.total_seconds += stack.seconds
        branch.self_seconds += stack.seconds
    return trunk


def _depth_first(trunk: _Branch) -> Iterator[Node]:
    pending = _lightest_first(trunk, depth=0)
    while pending:
        key, branch, depth = pending.pop()
        yield Node(*key, branch.self_seconds, branch.total_seconds, depth)
        pending += _lightest_first(branch, depth + 1)


def _lightest_first(parent: _Branch, depth: int) -> list[tuple[FunctionKey, _Branch, int]]:
    callees = [(key, branch, depth) for key, branch in reversed(parent.callees.items())]
    return sorted(callees, key=lambda callee: callee[1].total_seconds)


def _indent(depth: int) -> str:
    levels = depth % _INDENT_LEVELS
    restart = f"+{depth - levels} " if depth >= _INDENT_LEVELS else ""
    return restart + " " * levels
