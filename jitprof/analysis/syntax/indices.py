"""How low an index can go."""

import ast
import re

from jitprof.analysis.syntax.affine import (
    Index,
    coefficient,
    definitions_in,
    index_of,
    names_behind,
)
from jitprof.analysis.syntax.kernel import Kernel, assigned_in, range_of
from jitprof.base.polynomials import factors_in, plus, product

_SIZE = re.compile(r"len\(\w+\)|\w+\.size|\w+\.shape\[-?\d\]")


def is_never_negative(value: Index) -> bool:
    """Whether it only adds and multiplies arrays' sizes and positive numbers."""
    return all(map(_SIZE.fullmatch, factors_in(value))) and all(n > 0 for n in value.values())


def may_be_negative(kernel: Kernel, index: ast.expr) -> bool:
    """False where even the compiler can tell: a constant, an unsigned number or a plain counter."""
    if kernel.type_of(index).dtype.startswith("uint") and not isinstance(index, ast.BinOp):
        return False
    headers = filter(None, map(range_of, kernel.loops_around(index)))
    rising = {
        x.variable for x in headers if all(isinstance(y, ast.Constant) for y in (x.start, x.step))
    }
    value = index_of(index, definitions_in(kernel))
    is_plain = set(factors_in(value)) <= rising and all(times > 0 for times in value.values())
    return bool(names_behind(value)) and not is_plain


def lowest_value(kernel: Kernel, index: ast.expr) -> Index | None:
    """In terms of what no loop around it counts. None if that cannot be told."""
    definitions = definitions_in(kernel)
    value = index_of(index, definitions)
    for loop in kernel.loops_around(index):
        header = range_of(loop)
        if not header or header.variable not in names_behind(value):
            continue
        slope = coefficient(value, header.variable)
        step = index_of(header.step, definitions)
        is_inside = any(each in loop.body for each in kernel.ancestors(index))
        if (
            not slope
            or step.keys() != {()}
            or header.variable in assigned_in(*loop.body)
            or not is_inside
        ):
            return None
        # Other factors, such as a row's length, are taken to be sizes.
        rises = {times > 0 for times in slope.values()}
        if len(rises) > 1:
            return None
        start, stop = (index_of(each, definitions) for each in (header.start, header.stop))
        last = plus(stop, {(): -1 if step[()] > 0 else 1})
        end = start if rises.pop() == (step[()] > 0) else last
        value = plus(value, product(slope, plus(end, {(header.variable,): 1}, -1)))
    return value
