"""The values that one iteration of a loop leaves for the next."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from jitprof.analysis.syntax.accesses import accesses_in
from jitprof.analysis.syntax.affine import (
    coefficient,
    constant_step,
    definitions_in,
    index_of,
    text_of,
)
from jitprof.analysis.syntax.kernel import Kernel, SourceLoop, assigned_in, names_in, range_of, walk
from jitprof.analysis.syntax.types import FLOAT_FUNCTIONS, called_name
from jitprof.base.polynomials import plus

# Typical latencies, in cycles.
_FLOAT, _MULTIPLY, _LOAD, _DIVIDE, _CALL = 4, 3, 5, 14, 20
_MOST_CHAINS = 16


class Recurrence(NamedTuple):
    """A chain of operations from one iteration's value to the next one's."""

    name: str
    statement: ast.stmt
    cycles: int


def read_before_written(statements: Iterable[ast.stmt]) -> set[str]:
    """The names whose earlier values the statements may read."""
    return _exposed(statements, set())


def reductions_in(loop: SourceLoop) -> dict[str, str]:
    """The names that a loop only accumulates into, each with an operator like "+" or "if >"."""
    updates = [x for x in walk(loop.body) if isinstance(x, ast.Assign | ast.AugAssign | ast.If)]
    operators: dict[str, set[str]] = {}
    own: set[ast.AST] = set()
    for name, operator, uses in filter(None, map(_accumulation, updates)):
        operators.setdefault(name, set()).add(operator)
        own.update(uses)
    others = {x.id for x in walk([loop]) if isinstance(x, ast.Name) and x not in own}
    return {x: min(kinds) for x, kinds in operators.items() if len(kinds) == 1 and x not in others}


def float_total(kernel: Kernel, statement: ast.AST) -> ast.expr | None:
    """The float that a statement updates, if that is the same one throughout the innermost loop."""
    match statement:
        case ast.AugAssign(target):
            pass
        case ast.Assign([target], value) if ast.unparse(target) in map(ast.unparse, walk([value])):
            pass
        case _:
            return None
    indices = names_in(target.slice) if isinstance(target, ast.Subscript) else set()
    stays = indices.isdisjoint(assigned_in(*kernel.loops_around(target)[:1]))
    return target if stays and kernel.type_of(target).has_floats else None


def recurrences_in(kernel: Kernel, loop: SourceLoop) -> list[Recurrence]:
    """Those that every iteration runs, but for reductions. The longest comes first."""
    carried = (read_before_written(loop.body) & assigned_in(*loop.body)) - assigned_in(
        *([loop.target] if isinstance(loop, ast.For) else [])
    )
    cycles = [(name, name) for name in sorted(carried - reductions_in(loop).keys())]
    cycles += _through_memory(kernel, loop)
    found = (_chain(kernel, loop.body, *each) for each in cycles[:_MOST_CHAINS])
    return sorted(filter(None, found), key=lambda each: -each.cycles)


def _exposed(statements: Iterable[ast.stmt], written: set[str]) -> set[str]:
    """Adds to `written` what they bind on every path."""
    exposed: set[str] = set()
    for each in statements:
        if isinstance(each, ast.If):
            one, other = set(written), set(written)
            exposed |= names_in(each.test) - written
            exposed |= _exposed(each.body, one) | _exposed(each.orelse, other)
            written |= one & other
        elif isinstance(each, SourceLoop):
            is_for = isinstance(each, ast.For)
            header = each.iter if isinstance(each, ast.For) else each.test
            bound = assigned_in(getattr(each, "target", header)) if is_for else set()
            exposed |= names_in(header) - written
            exposed |= _exposed(each.body, written | bound) | _exposed(each.orelse, set(written))
        elif isinstance(each, ast.Assign):
            loads = (x for x in ast.walk(each) if isinstance(x, ast.Name))
            exposed |= {x.id for x in loads if isinstance(x.ctx, ast.Load)} - written
            written |= assigned_in(*each.targets)
        else:
            exposed |= names_in(each) - written
    return exposed


def _accumulation(statement: ast.stmt) -> tuple[str, str, Sequence[ast.AST]] | None:
    """The name, the operator, and the uses of that name which are part of the update."""
    match statement:
        case ast.AugAssign(ast.Name(name) as target, ast.Add() | ast.Sub() | ast.Mult() as op):
            return name, "*" if isinstance(op, ast.Mult) else "+", [target]
        case ast.Assign([ast.Name(name) as target], ast.BinOp(ast.Name(same) as use, op)):
            if same == name and isinstance(op, ast.Add | ast.Sub | ast.Mult):
                return name, "*" if isinstance(op, ast.Mult) else "+", [target, use]
        case ast.Assign([ast.Name(name) as target], ast.Call(ast.Name("min" | "max" as op), both)):
            if uses := [each for each in both if ast.unparse(each) == name]:
                return name, op, [target, *uses]
        case ast.If(
            ast.Compare(left, [test], [right]), [ast.Assign([ast.Name() as target], new)], []
        ):
            sides = {ast.unparse(left): left, ast.unparse(right): right}
            is_ordering = isinstance(test, ast.Lt | ast.LtE | ast.Gt | ast.GtE)
            if is_ordering and sides.keys() == {target.id, ast.unparse(new)}:
                is_larger = isinstance(test, ast.Gt | ast.GtE) == (sides[target.id] is right)
                return target.id, "if >" if is_larger else "if <", [target, sides[target.id]]
    return None


def _through_memory(kernel: Kernel, loop: SourceLoop) -> Iterator[tuple[str, str]]:
    """The text of each element that the last iteration wrote, and of the one that this writes."""
    if not (header := range_of(loop)):
        return
    definitions, accesses = definitions_in(kernel), list(accesses_in(kernel, walk(loop.body)))
    step = constant_step(header)
    indexed = [(each, [index_of(x, definitions) for x in each.indices]) for each in accesses]
    texts = {(each.name, *map(text_of, at)): each.node for each, at in indexed}
    for write, written in (each for each in indexed if each[0].is_write):
        slopes = [coefficient(each, header.variable) for each in written]
        earlier = [plus(x, slope or {}, -step) for x, slope in zip(written, slopes, strict=True)]
        if earlier != written and (read := texts.get((write.name, *map(text_of, earlier)))):
            yield ast.unparse(read), ast.unparse(write.node)


def _chain(kernel: Kernel, body: Sequence[ast.stmt], start: str, end: str) -> Recurrence | None:
    ready, last = {start: 0}, None
    for statement in body:
        for target, cycles in [
            (ast.unparse(x), _delay(kernel, v, ready)) for x, v in _sets(statement)
        ]:
            ready.pop(target, None)
            if cycles is not None:
                ready[target] = cycles
                last = statement if target == end else last
    return Recurrence(start, last, ready[end]) if last and ready.get(end) else None


def _sets(statement: ast.stmt) -> Iterator[tuple[ast.expr, ast.expr]]:
    match statement:
        case ast.AugAssign(target, operator, value):
            yield target, ast.BinOp(target, operator, value)
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
            yield from zip(targets, values, strict=False)
        case ast.Assign([ast.Tuple(targets)], value) | ast.Assign(targets, value):
            yield from ((target, value) for target in targets)


def _delay(kernel: Kernel, node: ast.AST, ready: Mapping[str, int]) -> int | None:
    """The cycles from the chain's start until an expression's value; None if it is not on it."""
    if isinstance(node, ast.Name | ast.Subscript) and ast.unparse(node) in ready:
        return ready[ast.unparse(node)]
    parts = [
        x for part in ast.iter_child_nodes(node) if (x := _delay(kernel, part, ready)) is not None
    ]
    return max(parts) + _latency(kernel, node) if parts else None


def _latency(kernel: Kernel, node: ast.AST) -> int:
    match node:
        case ast.BinOp(_, ast.Div() | ast.FloorDiv() | ast.Mod()):
            return _DIVIDE
        case ast.BinOp(_, operator):
            is_product = isinstance(operator, ast.Mult | ast.Pow)
            return _FLOAT if kernel.type_of(node).has_floats else _MULTIPLY if is_product else 1
        case ast.Call(_, arguments) if called_name(node) in ("min", "max"):
            return len(arguments)
        case ast.Call():
            is_cast = kernel.type_of(node).is_number and called_name(node) not in FLOAT_FUNCTIONS
            return 0 if is_cast else _CALL
    return _LOAD if isinstance(node, ast.Subscript) else 0
