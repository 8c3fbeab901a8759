"""Rewrites that tell LLVM more about indices and lengths."""

import ast
import re
from collections.abc import Iterator
from itertools import filterfalse

from jitprof.analysis.syntax.accesses import Access, accesses_in
from jitprof.analysis.syntax.affine import Index, definitions_in, index_of, names_behind, text_of
from jitprof.analysis.syntax.indices import is_never_negative, lowest_value, may_be_negative
from jitprof.analysis.syntax.kernel import (
    Kernel,
    assigned_in,
    body_of,
    names_in,
    quoted_names,
    range_of,
    walk,
)
from jitprof.base.polynomials import factors_in
from jitprof.tuning.draft import Draft, inner_loops

_SAFE_FACTOR = re.compile(r"(\w+(\.size|\.shape\[\d\])?|len\(\w+\))( (//|>>) [1-9]\d*)?")


def unsigned(draft: Draft) -> Draft | None:
    """Where the arguments decide an index's sign, the original loop stays for negative ones."""
    kernel, editor, numpy = draft.kernel, draft.editor, draft.spelling("numpy")
    swaps: dict[ast.AST, str] = {}
    assumed: list[str] = []
    for nest in draft.hot_nests or body_of(kernel.tree):
        own: dict[ast.AST, str] = {}
        lowest_of: dict[str, Index] = {}
        for access in reversed(list(accesses_in(kernel, walk([nest])))):
            for index in access.indices if draft.is_hot(access.node) else ():
                if not (kernel.type_of(index).is_integer and may_be_negative(kernel, index)):
                    continue
                if _is_better_signed(kernel, access, index):
                    continue
                lowest = lowest_value(kernel, index)
                bounds = [lowest or {}, *_scales(kernel, index)]
                if lowest is None or not all(_is_steady(each, nest) for each in bounds):
                    assumed.append(ast.unparse(index))
                    bounds = []
                elif lowest and all(times < 0 for times in lowest.values()):
                    continue  # it does wrap around
                for each in filterfalse(is_never_negative, bounds):
                    varying = text_of({x: n for x, n in each.items() if x})
                    lowest_of[varying] = min(lowest_of.get(varying, each), each, key=_constant)
                own[index] = f"{numpy}.uint64({editor.source(index, own)})"
        conditions = [f"{text} >= {-_constant(each)}" for text, each in lowest_of.items()]
        swaps |= editor.versioned([nest], conditions, own)
    assumptions = [f"{quoted_names(reversed(assumed))} must never be negative."] if assumed else []
    return draft.changed(swaps, assumptions, needs_bounds_check=True)


def constant_length(draft: Draft) -> Draft | None:
    """A version in which short loops have the length that they had."""
    length, editor = draft.facts.short_length, draft.editor
    swaps: dict[ast.AST, str] = {}
    for nest in draft.hot_nests:
        own: dict[ast.AST, str] = {}
        conditions = []
        for loop in inner_loops(nest):
            header = range_of(loop)
            if not header or not draft.is_hot(loop):
                continue
            stop = index_of(header.stop, definitions_in(draft.kernel))
            given = draft.facts.numbers.get(text_of(stop))
            value = given if isinstance(given, int) and given <= 16 else None if given else length
            if value and not inner_loops(loop) and names_behind(stop) and _is_steady(stop, nest):
                own[header.stop] = str(value)
                steady = names_in(header.stop).isdisjoint(assigned_in(nest))
                conditions.append(
                    f"{editor.source(header.stop) if steady else text_of(stop)} == {value}"
                )
        swaps |= editor.versioned([nest], conditions, own)
    return draft.changed(swaps)


def _is_better_signed(kernel: Kernel, access: Access, index: ast.expr) -> bool:
    """Whether it stays the same in a loop that writes one part of its array and reads another.

    If no index can wrap around, LLVM tests for overlap before the outer loop, where that fails.
    """
    loops = kernel.loops_around(index)[:1]
    same = [each for each in accesses_in(kernel, walk(loops)) if each.name == access.name]
    is_in_place = any(x.is_write for x in same) and len({ast.unparse(x.node) for x in same}) > 1
    return is_in_place and names_in(index).isdisjoint(assigned_in(*loops))


def _scales(kernel: Kernel, index: ast.expr) -> Iterator[Index]:
    """What its counters are multiplied by. Its lowest value holds only if none is negative."""
    counters = {each.variable for each in map(range_of, kernel.loops_around(index)) if each}
    products = (x for x in index_of(index, definitions_in(kernel)) if counters.intersection(x))
    return ({(x,): 1} for factors in products for x in factors if x not in counters)


def _constant(value: Index) -> int:
    return value.get((), 0)


def _is_steady(value: Index, nest: ast.stmt) -> bool:
    """Whether it can be computed before the nest, without raising, and stays the same."""
    is_safe = all(_SAFE_FACTOR.fullmatch(each) for each in factors_in(value))
    return is_safe and names_behind(value).isdisjoint(assigned_in(nest))
