"""The calls that reduce arrays to a number, and how each does so one element at a time."""

import ast

from jitprof.analysis.syntax.types import called_name
from jitprof.tuning.draft import Draft
from jitprof.tuning.rewrites.elements import is_vector_call

_REDUCTIONS = {"sum": 1, "mean": 1, "norm": 1, "max": 1, "min": 1, "all": 1, "any": 1, "dot": 2}
# The first value, and the step, of each reduction that is no sum.
FOLDS = {
    "min": ("np.inf", "np.minimum({}, {})"),
    "max": ("-np.inf", "np.maximum({}, {})"),
    "all": ("True", "{} & bool({})"),
    "any": ("False", "{} | bool({})"),
}
SUM = "0.0", "{} + {}"


def reduced_arrays(draft: Draft, node: ast.AST) -> list[ast.expr]:
    """The operands, if it reduces whole arrays to a number."""
    match node:
        case ast.BinOp(left, ast.MatMult(), right):
            name, operands = "dot", [left, right]
        case ast.Call(function, arguments, []) if called_name(node) in _REDUCTIONS:
            name, is_numpy = (
                called_name(node),
                draft.definition.meaning(function).startswith("numpy."),
            )
            if name in ("min", "max") and isinstance(function, ast.Name) and not is_numpy:
                return []  # the built-ins pass over NaN
            operands = (
                arguments
                if is_numpy or not isinstance(function, ast.Attribute)
                else [function.value, *arguments]
            )
        case _:
            return []
    are_arrays = all(
        ndim_of(draft, each) in ((1,) if name in ("dot", "norm") else (1, 2, 3))
        for each in operands
    )
    return operands if len(operands) == _REDUCTIONS[name] and are_arrays else []


def is_blas(draft: Draft, node: ast.AST) -> bool:
    """For a short vector, the call costs more than the arithmetic."""
    is_call = not isinstance(node, ast.Call) or called_name(node) in ("dot", "norm")
    return is_call and bool(reduced_arrays(draft, node))


def ndim_of(draft: Draft, node: ast.expr) -> int:
    """That of an expression, or of a short vector that it makes."""
    return 1 if is_vector_call(draft, node) else draft.kernel.type_of(node).ndim
