"""The types of a kernel's variables and expressions, as far as they can be told."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

_ARRAY = re.compile(r"(?:readonly |unaligned )*(\w+)\[([:1, ]+|\(\))\]")
_TUPLE = re.compile(r"UniTuple\((\w+), \d+\)")
_NUMBER = re.compile(r"bool|u?int\d+|float\d+|complex\d+")
_CONTAINER = re.compile(r"([Ll]ist|Dict|[Ss]et)(?:Type)?\[")

REDUCTIONS = (
    "sum",
    "mean",
    "min",
    "max",
    "amin",
    "amax",
    "prod",
    "dot",
    "vdot",
    "norm",
    "std",
    "var",
)
FLOAT_FUNCTIONS = (
    *("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "hypot", "pow"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2", "fabs"),
    *("arcsin", "arccos", "arctan", "arctan2", "erf", "erfc", "gamma", "lgamma", "fmod"),
)
SAME_TYPE_FUNCTIONS = ("abs", "absolute", "square", "minimum", "maximum", "power", "sign")
ALLOCATORS = tuple(x + like for x in ("empty", "zeros", "ones", "full") for like in ("", "_like"))


class Type(NamedTuple):
    """A number, an array of numbers, a tuple of them, or a container."""

    dtype: str = ""
    ndim: int = 0
    layout: str = ""
    """"C", "F" or "A" for an array."""
    container: str = ""
    """"tuple", "list", "dict" or "set"."""

    @property
    def is_number(self) -> bool:
        return bool(self.dtype) and not (self.layout or self.container)

    @property
    def is_integer(self) -> bool:
        return self.is_number and "int" in self.dtype

    @property
    def has_floats(self) -> bool:
        return self.dtype.startswith(("float", "complex"))


UNKNOWN, INT, FLOAT, BOOL = Type(), Type("int64"), Type("float64"), Type("bool")
_CONSTANTS = {int: INT, float: FLOAT, bool: BOOL, complex: Type("complex128")}


def parse_type(text: str) -> Type:
    """From a type as signatures have it."""
    if found := _ARRAY.fullmatch(text):
        axes = [] if found[2] == "()" else found[2].split(", ")
        layout = "C" if axes[-1:] != [":"] else "F" if axes[0] == "::1" else "A"
        return Type(found[1], len(axes), layout)
    if found := _TUPLE.fullmatch(text):
        return Type(found[1], container="tuple")
    if found := _CONTAINER.match(text):
        return Type(container=found[1].lower())
    return Type(text) if _NUMBER.fullmatch(text) else UNKNOWN


def indices_of(subscript: ast.Subscript) -> list[ast.expr]:
    """Its index for each axis that it names."""
    return (
        list(subscript.slice.elts) if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]
    )


def called_name(call: ast.Call) -> str:
    """The last part of what it calls: `sum` for `np.sum(x)` and for `x.sum()`.

    It is empty for a function of the user's own, whatever that is named.
    """
    name: str = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    return "" if getattr(call, "is_users", False) else name


def typing_of(variables: Mapping[str, Type]) -> Callable[[ast.AST], Type]:
    """A function that gives an expression's type. Widths of integers are not followed."""

    def type_of(node: ast.AST) -> Type:
        match node:
            case ast.Name(name):
                return variables.get(name, UNKNOWN)
            case ast.Constant(value):
                return _CONSTANTS.get(type(value), UNKNOWN)
            case ast.Attribute(value, name):
                return _attribute(type_of(value), name)
            case ast.Subscript(value):
                indices = indices_of(node)
                return _element(type_of(value), indices, list(map(type_of, indices)))
            case ast.BinOp(left, ast.MatMult(), right):
                return _call("dot", [type_of(left), type_of(right)])
            case ast.BinOp(left, operator, right):
                result = _widest([type_of(left), type_of(right)])
                return _as_floats(result) if isinstance(operator, ast.Div) else result
            case ast.UnaryOp(_, operand):
                return _widest([type_of(operand)])
            case ast.IfExp(_, one, other):
                return _widest([type_of(one), type_of(other)])
            case ast.Compare(left, _, others):
                return _widest(map(type_of, [left, *others]))._replace(dtype="bool")
            case ast.Call(function, arguments, keywords):
                owner = type_of(function.value) if isinstance(function, ast.Attribute) else UNKNOWN
                operands = [owner] * bool(owner.layout) + list(map(type_of, arguments))
                is_by_axis = any(each.arg == "axis" for each in keywords)
                return UNKNOWN if is_by_axis else _call(called_name(node), operands)
        return UNKNOWN

    return type_of


def _attribute(owner: Type, name: str) -> Type:
    if name == "T" and owner.layout:
        flipped = {"C": "F", "F": "C"}.get(owner.layout, "A")
        return owner._replace(layout=flipped) if owner.ndim > 1 else owner
    if name == "shape":
        return Type("int64", container="tuple")
    return INT if name in ("size", "ndim") else FLOAT if name in ("pi", "e", "inf") else UNKNOWN


def _element(owner: Type, indices: list[ast.expr], types: list[Type]) -> Type:
    slices = [each for each in indices if isinstance(each, ast.Slice)]
    if owner.container == "tuple" and not slices:
        return Type(owner.dtype)
    if not owner.layout or any(each.container for each in types):
        return UNKNOWN
    if any(isinstance(x, ast.Constant) and not isinstance(x.value, int) for x in indices):
        return UNKNOWN
    if fancy := [each for each in types if each.layout]:
        return Type(owner.dtype, max(1, owner.ndim - len(indices) + len(slices) + len(fancy)), "C")
    ndim = owner.ndim - len(indices) + len(slices)
    if ndim <= 0:
        return Type(owner.dtype)
    kept = indices[len(indices) - len(slices) :]
    is_block = kept == slices and not any(x.step for x in slices)
    is_block &= not any(x.lower or x.upper for x in slices[1:])
    return Type(owner.dtype, ndim, "C" if is_block and owner.layout == "C" else "A")


def _call(name: str, operands: list[Type]) -> Type:
    arrays = [each for each in operands if each.layout]
    if name in ("len", "int", "argmin", "argmax", "count_nonzero"):
        return INT
    if name in ("all", "any", "array_equal"):
        return BOOL
    if name == "cross":
        return _widest(operands)
    if name == "float" or _NUMBER.fullmatch(name):
        return UNKNOWN if arrays else FLOAT if name == "float" else Type(name)
    if name in FLOAT_FUNCTIONS:
        return _as_floats(_widest(operands))
    if name in SAME_TYPE_FUNCTIONS or name == "copy" or (name in ("min", "max") and not arrays):
        return _widest(operands)
    if name in REDUCTIONS and arrays == operands and operands:
        result = Type(_widest(arrays).dtype.replace("bool", "int64"))
        if name == "dot" and any(each.ndim > 1 for each in arrays):
            return UNKNOWN
        return _as_floats(result) if name in ("mean", "norm", "std", "var") else result
    return UNKNOWN


def _as_floats(type_: Type) -> Type:
    return type_._replace(dtype="float64") if type_.dtype and not type_.has_floats else type_


def _widest(types: Iterable[Type]) -> Type:
    """The type of an operation on each element of these. An array is contiguous."""
    types = list(types)
    ndim = max((each.ndim for each in types), default=0)
    dtypes = [each.dtype for each in types if not each.container]
    is_known = len(dtypes) == len(types) > 0 and all(dtypes)
    return Type(max(dtypes, key=_rank) if is_known else "", ndim, "C" if ndim else "")


def _rank(dtype: str) -> tuple[bool, bool, int, bool]:
    bits = int(dtype.lstrip("abcdefghijklmnopqrstuvwxyz") or 0)
    return dtype[0] == "c", dtype[0] == "f", bits, dtype[0] == "i"
