"""An array expression, one element at a time."""

import ast
from collections.abc import Callable, Mapping, Sequence

from jitprof.analysis.syntax.types import (
    FLOAT_FUNCTIONS,
    SAME_TYPE_FUNCTIONS,
    called_name,
    indices_of,
)
from jitprof.tuning.draft import Draft
from jitprof.tuning.editor import UnsupportedError
from jitprof.tuning.memory import view_of

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_SAFE_DTYPES = ("float32", "float64", "int64")


class Elements:
    """Gives source text. Every method raises `UnsupportedError` for what it cannot express."""

    def __init__(
        self,
        draft: Draft,
        scalar: Callable[[ast.expr], str],
        named: Callable[[ast.expr], str],
        temporaries: Mapping[str, Callable[[Sequence[str]], str]],
    ) -> None:
        """`scalar` gives a number's text, and `named` a view's. Temporaries give their elements."""
        self._draft, self._type_of = draft, draft.kernel.type_of
        self._scalar, self._named, self._temporaries = scalar, named, temporaries
        self.leaves: list[ast.expr] = []
        """The arrays that have been indexed."""

    def at(self, node: ast.expr, indices: Sequence[str]) -> str:
        """The element at these indices, which are matched to its last axes."""
        return ast.unparse(ast.parse(self._at(node, indices), mode="eval"))

    def lengths(self, leaf: ast.expr) -> list[str]:
        """Of each axis of one of the `leaves`."""
        ndim = self._type_of(leaf).ndim
        if (
            isinstance(leaf, ast.Name)
            and (view := view_of(self._draft.kernel, leaf.id))
            and _is_plain(view)
        ):
            leaf = view
        if isinstance(leaf, ast.Subscript) and _is_plain(leaf) and isinstance(leaf.value, ast.Name):
            given = indices_of(leaf)
            axes = range(self._type_of(leaf.value).ndim)
            free = (at for at in axes if at >= len(given) or isinstance(given[at], ast.Slice))
            return [f"{leaf.value.id}.shape[{axis}]" for axis in free]
        numbered = leaf.id if isinstance(leaf, ast.Name) else self._named(leaf)
        return [f"{numbered}.shape[{axis}]" for axis in range(ndim)]

    def _at(self, node: ast.expr, indices: Sequence[str]) -> str:
        type_ = self._type_of(node)
        if is_vector_call(self._draft, node) and isinstance(node, ast.Call):
            return self._of_vector(node, indices[-1])
        if type_.is_number:
            return f"({self._scalar(node)})"
        if not 0 < type_.ndim <= len(indices):
            raise UnsupportedError
        own = list(indices[-type_.ndim :])
        match node:
            case ast.Name(name) if name in self._temporaries:
                return f"({self._temporaries[name](own)})"
            case ast.Name() | ast.Subscript():
                return self._of_leaf(node, own)
            case ast.BinOp(left, operator, right) if (
                type(operator) in _SIGNS and type_.dtype in _SAFE_DTYPES
            ):
                return self.operation(self._at(left, own), operator, self._at(right, own), right)
            case ast.Compare(left, [test], [right]):
                sides = (ast.parse(self._at(x, own), mode="eval").body for x in (left, right))
                return f"({ast.unparse(ast.Compare(next(sides), [test], list(sides)))})"
            case ast.UnaryOp(ast.USub(), operand) if type_.dtype in _SAFE_DTYPES:
                return f"(-{self._at(operand, own)})"
            case ast.Call(ast.Attribute(value, "copy"), [], []):
                return self._at(value, own)
            case ast.Call(function, arguments, []) if called_name(node) in (
                *FLOAT_FUNCTIONS,
                *SAME_TYPE_FUNCTIONS,
            ):
                if self._draft.definition.meaning(function).startswith(("numpy.", "abs")):
                    return (
                        f"{ast.unparse(function)}({', '.join(self._at(x, own) for x in arguments)})"
                    )
        raise UnsupportedError

    def operation(self, left: str, operator: ast.operator, right: str, divisor: ast.expr) -> str:
        """Dividing an array by zero raises nothing, so neither may dividing its element."""
        if type(operator) not in _SIGNS:
            raise UnsupportedError
        can_raise = isinstance(operator, ast.Div) and not isinstance(divisor, ast.Constant)
        if can_raise and self._draft.definition.options.get("error_model") != "numpy":
            return f"{self._draft.spelling('numpy')}.divide({left}, {right})"
        return f"(({left}) {_SIGNS[type(operator)]} ({right}))"

    def _of_leaf(self, node: ast.Name | ast.Subscript, indices: list[str]) -> str:
        if isinstance(node, ast.Subscript) and any(self._type_of(x).ndim for x in indices_of(node)):
            raise UnsupportedError
        if any(isinstance(x, ast.Name) and x.id in self._temporaries for x in ast.walk(node)):
            raise UnsupportedError
        self.leaves.append(node)
        if isinstance(node, ast.Name) or not _is_plain(node):
            name = node.id if isinstance(node, ast.Name) else self._named(node)
            return f"{name}[{', '.join(indices)}]"
        given = [
            indices.pop(0) if isinstance(x, ast.Slice) else ast.unparse(x) for x in indices_of(node)
        ]
        return f"{ast.unparse(node.value)}[{', '.join(given + indices)}]"

    def _of_vector(self, call: ast.Call, index: str) -> str:
        """These have elements only at constant indices."""
        if not index.isdigit():
            raise UnsupportedError
        at, name, first = int(index), called_name(call), call.args[0]
        if name == "cross":
            one, other = ([self._at(x, [str((at + by) % 3)]) for by in (1, 2)] for x in call.args)
            return f"({one[0]} * {other[1]} - {one[1]} * {other[0]})"
        if isinstance(first, ast.List | ast.Tuple) and at < len(first.elts):
            is_mixed = len({self._type_of(each).has_floats for each in first.elts}) > 1
            return f"{'float' * is_mixed}({self._scalar(first.elts[at])})"
        if name == "array":
            raise UnsupportedError
        return "1.0" if name == "ones" else "0.0"


def is_vector_call(draft: Draft, node: ast.AST) -> bool:
    """Whether it makes a short vector: `np.array([x, y])`, `np.zeros(3)` or a cross product."""
    if not isinstance(node, ast.Call) or not node.args or node.keywords:
        return False
    is_cross = (draft.definition.meaning(node.func), len(node.args)) == ("numpy.cross", 2)
    return is_cross or vector_length(draft, node) is not None


def vector_length(draft: Draft, node: ast.AST) -> ast.expr | None:
    """That of a new vector of given numbers, of zeros or of ones."""
    match node:
        case ast.Call(function, [ast.List(items) | ast.Tuple(items)], []):
            are_numbers = all(draft.kernel.type_of(each).is_number for each in items)
            is_made = draft.definition.meaning(function) == "numpy.array" and are_numbers
            return ast.Constant(len(items)) if is_made else None
        case ast.Call(function, [length], []) if draft.kernel.type_of(length).is_integer:
            is_made = draft.definition.meaning(function) in (
                "numpy.zeros",
                "numpy.ones",
                "numpy.empty",
            )
            return length if is_made else None
    return None


def _is_plain(node: ast.Subscript) -> bool:
    """Whether it takes whole axes only."""
    slices = (each for each in indices_of(node) if isinstance(each, ast.Slice))
    return not any(each.lower or each.upper or each.step for each in slices)
