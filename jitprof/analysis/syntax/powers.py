"""Powers that need no call of `pow`."""

import ast
from collections.abc import Mapping

from jitprof.analysis.syntax.kernel import Kernel
from jitprof.analysis.syntax.types import called_name

_LARGEST_EXPONENT = 16


def power_in(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    """The base and the exponent, if it is a power."""
    match node:
        case ast.BinOp(base, ast.Pow(), exponent):
            return base, exponent
        case ast.Call(args=[base, exponent]) if called_name(node) in ("pow", "power"):
            return base, exponent
    return None


def value_of(node: ast.expr, known: Mapping[str, float]) -> float | None:
    """That of a constant expression, in which `known` names may stand."""
    match node:
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.Name(name):
            return known.get(name)
        case ast.UnaryOp(ast.USub(), operand) if (one := value_of(operand, known)) is not None:
            return -one
        case ast.BinOp(left, ast.Div(), right):
            one, other = value_of(left, known), value_of(right, known)
            return one / other if one is not None and other else None
    return None


def cheaper_power(kernel: Kernel, base: ast.expr, exponent: float, numpy: str) -> ast.expr | None:
    """The same value by multiplications and square roots. `numpy` is that module's name."""
    type_ = kernel.type_of(base)
    if isinstance(exponent, int) or not 0 < abs(exponent) <= _LARGEST_EXPONENT or 4 * exponent % 1:
        return None
    if not type_.dtype or "complex" in type_.dtype or (type_.ndim and type_.dtype != "float64"):
        return None
    if type_.ndim and exponent == 1:  # which would be the array itself, and no copy
        return None

    def call(name: str, argument: ast.expr) -> ast.expr:
        return ast.Call(ast.Attribute(ast.Name(numpy), name), [argument], [])

    # A float exponent makes the result a float64, and a whole one would not.
    value = base if type_.dtype == "float64" else call("float64", base)
    while exponent % 1:
        value, exponent = call("sqrt", value), 2 * exponent
    if abs(exponent) != 1:
        value = ast.BinOp(value, ast.Pow(), ast.Constant(int(abs(exponent))))
    return value if exponent > 0 else ast.BinOp(ast.Constant(1.0), ast.Div(), value)
