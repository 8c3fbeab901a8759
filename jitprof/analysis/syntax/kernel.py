"""One function's syntax tree, with the line numbers of its file."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from jitprof.analysis.syntax.types import called_name, parse_type, typing_of

SourceLoop = ast.For | ast.While
_LONGEST_QUOTE = 60
_LONGEST_SHORT = 8
# Passes over an expression recurse.
_MOST_LINES, _DEEPEST_TREE = 20_000, 100


class Range(NamedTuple):
    """The header of a loop over `range` or `prange`."""

    variable: str
    start: ast.expr
    stop: ast.expr
    step: ast.expr
    is_parallel: bool

    @property
    def bounds(self) -> tuple[ast.expr, ...]:
        return self.start, self.stop, self.step

    @property
    def is_short(self) -> bool:
        """Whether it ends at a constant so small that LLVM unrolls it."""
        return isinstance(self.stop, ast.Constant) and self.stop.value in range(_LONGEST_SHORT + 1)


class Kernel:
    """A compiled function's definition, and the types of its names."""

    def __init__(self, tree: ast.FunctionDef, variables: Mapping[str, str]) -> None:
        self.tree, self.name = tree, tree.name
        self.types = {name: parse_type(text) for name, text in variables.items()}
        self.type_of = typing_of(self.types)
        given = *tree.args.posonlyargs, *tree.args.args, *tree.args.kwonlyargs
        self.parameters = [each.arg for each in given]
        self.parents = {child: x for x in ast.walk(tree) for child in ast.iter_child_nodes(x)}
        self.nodes = list(walk(tree.body))
        for call in (each for each in self.nodes if isinstance(each, ast.Call)):
            root = next((x.id for x in walk([call.func]) if isinstance(x, ast.Name)), "")
            vars(call)["is_users"] = variables.get(root, "").startswith("function")
        self.own_names = assigned_in(*tree.body) | set(self.parameters)
        self.loops = [each for each in self.nodes if isinstance(each, SourceLoop)]
        """In the order of the source, so each comes before those inside it."""

    def on_line(self, line: int | None) -> Sequence[ast.AST]:
        """The nodes of the simple statement, or of the header, that a line is part of."""
        return self._by_line.get(line or 0, ())

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """From its parent outwards."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def loops_around(self, node: ast.AST) -> list[SourceLoop]:
        """Innermost first."""
        return [each for each in self.ancestors(node) if isinstance(each, SourceLoop)]

    def statement_of(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that is, or holds, a node."""
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    @cached_property
    def _by_line(self) -> dict[int, list[ast.AST]]:
        found: defaultdict[ast.stmt, list[ast.AST]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.stmt | ast.expr):
                found[self.statement_of(node)].append(node)
        by_line: defaultdict[int, list[ast.AST]] = defaultdict(list)
        for statement, nodes in found.items():
            parts: list[Any] = [x for x in nodes if isinstance(x, ast.expr)] or [statement]
            for line in range(statement.lineno, max(lines_of(each).stop for each in parts)):
                by_line[line] += nodes
        return by_line


def parse_kernel(lines: Mapping[int, str], variables: Mapping[str, str]) -> Kernel | None:
    """From a definition's lines, by number. None if they are not one `def`, or too large a one."""
    if not lines or max(lines) - min(lines) > _MOST_LINES:
        return None
    first = min(lines)
    text = "\n".join(lines.get(number, "") for number in range(first, max(lines) + 1))
    # A line before it lets an indented definition keep its columns.
    is_indented = text[:1].isspace()
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(f"{'if 1:' * is_indented}\n{text}")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    ast.increment_lineno(module, first - 2)
    match module.body:
        case [ast.FunctionDef() as tree] | [ast.If(body=[ast.FunctionDef() as tree])]:
            return Kernel(tree, variables) if _is_shallow(tree) else None
    return None


def _is_shallow(tree: ast.AST) -> bool:
    level = [tree]
    for _ in range(_DEEPEST_TREE):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return not level


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all inside them, in the order of the source."""
    waiting = list(nodes)[::-1]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(list(ast.iter_child_nodes(node)))


def body_of(function: ast.FunctionDef) -> list[ast.stmt]:
    """Its statements, but for a docstring that is not the only one."""
    return function.body[ast.get_docstring(function) is not None :] or function.body


def lines_of(node: ast.stmt | ast.expr) -> range:
    """All the lines that it spans."""
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def names_in(*nodes: ast.AST) -> set[str]:
    """The names that they read or write."""
    return {each.id for each in walk(nodes) if isinstance(each, ast.Name)}


def assigned_in(*nodes: ast.AST) -> set[str]:
    """The names that they bind."""
    names = (each for each in walk(nodes) if isinstance(each, ast.Name))
    return {each.id for each in names if not isinstance(each.ctx, ast.Load)}


def divisors_among(nodes: Iterable[ast.AST]) -> list[ast.expr]:
    """What those nodes divide by, unless it is a constant."""
    found = (
        each.right if isinstance(each, ast.BinOp) else each.value
        for each in nodes
        if isinstance(each, ast.BinOp | ast.AugAssign)
        and isinstance(each.op, ast.Div | ast.FloorDiv | ast.Mod)
    )
    return [each for each in found if not isinstance(each, ast.Constant)]


def range_of(loop: ast.AST) -> Range | None:
    """None unless it is a `for` of one name over `range` or `prange`."""
    match loop:
        case ast.For(ast.Name(variable), ast.Call(args=[_, *_] as bounds, keywords=[]) as call):
            if called_name(call) in ("range", "prange") and len(bounds) <= 3:
                zero, one = ast.Constant(0), ast.Constant(1)
                start, stop, step = ([zero] * (len(bounds) == 1) + bounds + [one])[:3]
                return Range(variable, start, stop, step, called_name(call) == "prange")
    return None


def quoted(code: ast.AST | str) -> str:
    """The user's code within a sentence."""
    text = code if isinstance(code, str) else ast.unparse(code)
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"


def quoted_names(names: Iterable[str]) -> str:
    """Such as "`x`, `y` and `z`"."""
    *others, last = map(quoted, dict.fromkeys(names))
    return f"{', '.join(others)} and {last}" if others else last
