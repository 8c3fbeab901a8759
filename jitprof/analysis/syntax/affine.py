"""Integer expressions as sums of products, so that indices can be compared."""

import ast
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from jitprof.analysis.syntax.kernel import Kernel, Range, names_in, range_of
from jitprof.analysis.syntax.types import called_name
from jitprof.base.polynomials import Polynomial, factors_in, plus, product

Index = Polynomial[str]
"""Each factor is a name, or the text of an expression that is no sum or product."""

_CASTS = ("int", "int64", "intp", "uint64", "uintp")
_MOST_TERMS, _LONGEST_CHAIN = 32, 5


@lru_cache(maxsize=16)
def definitions_in(kernel: Kernel) -> dict[str, ast.expr]:
    """The value of each number that is assigned once, from names that then keep their values."""
    stores = [x for x in kernel.nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)]
    bindings = Counter([*(each.id for each in stores), *kernel.parameters])
    reassigned = {x.id for x in stores if not isinstance(kernel.parents[x], ast.For)}
    found: dict[str, ast.expr] = {}
    for store in stores:
        statement = kernel.parents[store]
        if isinstance(statement, ast.Assign) and bindings[store.id] == 1:
            uses = [x for x in kernel.nodes if isinstance(x, ast.Name) and x.id == store.id]
            # After its loop, a counter may count another one.
            around = set.intersection(*(set(kernel.loops_around(each)) for each in uses))
            counters = {each.variable for each in map(range_of, around) if each} - reassigned
            is_stable = all(bindings[x] <= 1 or x in counters for x in names_in(statement.value))
            if is_stable and kernel.type_of(store).is_integer and _is_arithmetic(statement.value):
                found[store.id] = statement.value
    return {x: value for x, value in found.items() if x not in names_in(value)}


def index_of(node: ast.expr, definitions: Mapping[str, ast.expr], depth: int = 0) -> Index:
    """An integer expression, with the names of `definitions` replaced by their values."""
    match node:
        case ast.Constant(int(value)):
            return plus({}, {(): value})
        case ast.Name(name) if name in definitions and depth < _LONGEST_CHAIN:
            return index_of(definitions[name], definitions, depth + 1)
        case ast.UnaryOp(ast.USub(), operand):
            return plus({}, index_of(operand, definitions, depth), -1)
        case ast.Call(args=[value]) if called_name(node) in _CASTS and _is_arithmetic(value):
            return index_of(value, definitions, depth)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as operator, right):
            one, other = index_of(left, definitions, depth), index_of(right, definitions, depth)
            if not isinstance(operator, ast.Mult):
                return plus(one, other, 1 if isinstance(operator, ast.Add) else -1)
            if len(one) * len(other) <= _MOST_TERMS:
                return product(one, other)
    return {(ast.unparse(node),): 1}


def constant_step(header: Range) -> int:
    """0 if it is no constant."""
    step = index_of(header.step, {})
    return step[()] if step.keys() == {()} else 0


def names_behind(index: Index) -> set[str]:
    """The names in its factors."""
    factors = set(factors_in(index))
    return names_in(*(ast.parse(f"_[{each}]", mode="eval") for each in factors)) - {"_"}


def coefficient(index: Index, variable: str) -> Index | None:
    """What a variable is multiplied by. None if the index is not linear in it."""
    found: Index = {}
    for factors, times in index.items():
        rest = tuple(each for each in factors if each != variable)
        if len(rest) < len(factors) - 1 or variable in names_behind({rest: 1}):
            return None
        if len(rest) < len(factors):
            found = plus(found, {rest: times})
    return found


def text_of(index: Index) -> str:
    """As source code."""
    text = ""
    for factors, times in sorted(
        index.items(), key=lambda term: (not term[0], term[1] < 0, term[0])
    ):
        parts = [x if x.isidentifier() or " " not in x else f"({x})" for x in factors]
        term = " * ".join([str(abs(times))] * (abs(times) != 1 or not factors) + parts)
        text += (" - " if times < 0 else " + ") + term
    return text.removeprefix(" + ").replace(" - ", "-", text.startswith(" - ")) or "0"


def _is_arithmetic(node: ast.expr) -> bool:
    """Whether it is whole-number arithmetic that reads no array's elements."""
    match node:
        case ast.BinOp(left, operator, right):
            return not isinstance(operator, ast.Div) and all(map(_is_arithmetic, (left, right)))
        case ast.Call(args=[value]) if called_name(node) in (*_CASTS, "len"):
            return _is_arithmetic(value)
        case ast.UnaryOp(_, value):
            return _is_arithmetic(value)
        case ast.Subscript(ast.Attribute(_, "shape"), ast.Constant()) | ast.Attribute(_, "size"):
            return True
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Constant) and type(node.value) is int
    )
