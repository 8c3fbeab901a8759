"""The expressions that allocate an array."""

import ast
from collections.abc import Iterable

from jitprof.analysis.syntax.kernel import Kernel, names_in
from jitprof.analysis.syntax.types import (
    ALLOCATORS,
    FLOAT_FUNCTIONS,
    SAME_TYPE_FUNCTIONS,
    called_name,
    indices_of,
)

_COPIERS = (
    *("array", "copy", "astype", "flatten", "roll", "cross", "where", "diff", "arange", "append"),
    *("concatenate", "hstack", "vstack", "stack", "outer", "clip"),
)


def allocates(kernel: Kernel, node: ast.AST) -> bool:
    """Whether an expression makes a new array, and does little more than fill it."""
    if isinstance(node, ast.Call):
        name = called_name(node)
        if name in ALLOCATORS or name in _COPIERS:
            return isinstance(node.func, ast.Attribute)
        return name in (*FLOAT_FUNCTIONS, *SAME_TYPE_FUNCTIONS) and kernel.type_of(node).ndim > 0
    if isinstance(node, ast.Subscript):
        is_fancy = any(kernel.type_of(each).ndim for each in indices_of(node))
        return is_fancy and isinstance(node.ctx, ast.Load)
    return isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare) and kernel.type_of(node).ndim > 0


def temporaries_among(kernel: Kernel, nodes: Iterable[ast.AST]) -> list[ast.expr]:
    """The outermost of `nodes` that allocate, but for a function's result that is made once."""
    made = [each for each in nodes if isinstance(each, ast.expr) and allocates(kernel, each)]
    if not made:
        return []
    returns = (each.value for each in kernel.nodes if isinstance(each, ast.Return) and each.value)
    results = [
        x for each in returns for x in (each.elts if isinstance(each, ast.Tuple) else [each])
    ]
    returned = {each.id for each in results if isinstance(each, ast.Name)}

    def is_result(node: ast.expr) -> bool:
        parent = kernel.parents[node]
        is_named = isinstance(parent, ast.Assign) and names_in(*parent.targets) <= returned
        return (node in results or is_named) and not kernel.loops_around(node)

    outermost = (each for each in made if kernel.parents[each] not in made)
    return [each for each in outermost if not is_result(each)]
