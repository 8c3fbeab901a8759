"""A kernel's reads and writes of arrays, and how they move through memory."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from jitprof.analysis.syntax.affine import coefficient, index_of, names_behind
from jitprof.analysis.syntax.kernel import Kernel
from jitprof.analysis.syntax.types import Type, indices_of


class Access(NamedTuple):
    """A subscript of an array. `a[i][j]` is one, with two indices."""

    node: ast.Subscript
    array: ast.expr
    type: Type
    indices: list[ast.expr]

    @property
    def name(self) -> str:
        return ast.unparse(self.array)

    @property
    def is_write(self) -> bool:
        return isinstance(self.node.ctx, ast.Store)


def accesses_in(kernel: Kernel, nodes: Iterable[ast.AST]) -> Iterator[Access]:
    """Those among `nodes`, which are not searched further."""
    for node in nodes:
        parent = kernel.parents.get(node)
        if not isinstance(node, ast.Subscript) or _continues(kernel, parent, node):
            continue
        inner, indices = node, indices_of(node)
        while isinstance(inner.value, ast.Subscript) and _continues(kernel, inner, inner.value):
            inner = inner.value
            indices = indices_of(inner) + indices
        if (type_ := kernel.type_of(inner.value)).layout:
            yield Access(node, inner.value, type_, indices)


def movement(access: Access, variable: str, definitions: Mapping[str, ast.expr]) -> str:
    """How it goes as a variable counts: "still", "along" memory, "across" it, or "scattered"."""
    indices = [index_of(each, definitions) for each in access.indices]
    moving = [axis for axis, each in enumerate(indices) if variable in names_behind(each)]
    if not moving:
        return "still"
    contiguous_axis = 0 if access.type.layout == "F" else access.type.ndim - 1
    if moving != [contiguous_axis]:
        return "across"
    step = coefficient(indices[contiguous_axis], variable)
    if step is None:
        return "scattered"
    return "along" if step in ({(): 1}, {(): -1}) else "across"


def _continues(kernel: Kernel, outer: ast.AST | None, inner: ast.Subscript) -> bool:
    """Whether `outer` only adds indices to those of `inner`."""
    if not isinstance(outer, ast.Subscript) or outer.value is not inner:
        return False
    is_plain = all(kernel.type_of(each).is_integer for each in indices_of(inner))
    return is_plain and bool(kernel.type_of(inner.value).layout)
