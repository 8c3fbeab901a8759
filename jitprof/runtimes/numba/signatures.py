"""Argument types as a Numba user would write them."""

from collections.abc import Callable, Iterable
from typing import Any

_DATA = "Array", "UniTuple", "List", "Set", "ListType", "DictType", "SetType", "UnicodeType"


def signature_text(argument_types: Iterable[Any]) -> str:
    """Such as `(float64[::1], int64)`."""
    return f"({_listed(argument_types)})"


def variable_type_text(versions: Iterable[Any]) -> str | None:
    """The type of a variable that has these in different places, if one text fits them all.

    Numbers count as the widest of them. It is None for a module, and the like.
    """
    types = {getattr(each, "literal_type", each) for each in versions}
    if all(_is_a(each, "Number", "Boolean") for each in types):
        return str(max(types, key=_rank))
    if any(_is_a(each, "Dispatcher") for each in types):
        return "function"
    texts = {_type_text(each) for each in types if _is_a(each, *_DATA)}
    return texts.pop() if len(texts) == 1 else None


def _is_a(type_: Any, *classes: str) -> bool:
    return any(kind.__name__ in classes for kind in type(type_).__mro__)


def _rank(number: Any) -> tuple[bool, bool, int, str]:
    width = getattr(number, "bitwidth", 0)
    return _is_a(number, "Complex"), _is_a(number, "Float"), width, str(number)


def _listed(types: Iterable[Any]) -> str:
    return ", ".join(map(_type_text, types))


def _type_text(type_: Any) -> str:
    for kind in type(type_).__mro__:
        if text_of := _TEXT_BY_CLASS.get(kind.__name__):
            try:
                return text_of(type_)
            except AttributeError:  # Another Numba's class, or an extension's of the same name.
                break
    return str(type_)


def _array(array: Any) -> str:
    axes = [":"] * array.ndim
    if axes and array.layout in ("C", "F"):
        axes[-1 if array.layout == "C" else 0] = "::1"
    traits = ("" if array.mutable else "readonly ") + ("" if array.aligned else "unaligned ")
    return f"{traits}{_type_text(array.dtype)}[{', '.join(axes) or '()'}]"


# Numba's own text for these is long, or holds an address that differs from run to run.
_TEXT_BY_CLASS: dict[str, Callable[[Any], str]] = {
    "Array": _array,
    "BaseNamedTuple": lambda it: f"{it.instance_class.__name__}({_listed(it.types)})",
    "UniTuple": lambda it: f"UniTuple({_type_text(it.dtype)}, {it.count})",
    "Tuple": lambda it: f"Tuple({_listed(it.types)})",
    "List": lambda it: f"list[{_type_text(it.dtype)}]",
    "Set": lambda it: f"set[{_type_text(it.dtype)}]",
    "ListType": lambda it: f"List[{_type_text(it.item_type)}]",
    "DictType": lambda it: f"Dict[{_listed((it.key_type, it.value_type))}]",
    "Optional": lambda it: f"Optional({_type_text(it.type)})",
    "Omitted": lambda it: f"omitted({it.value!r})",
    "StringLiteral": lambda it: "Literal[str]",  # whose text may be a secret
    "UnicodeType": lambda it: "str",
    "Record": lambda it: f"Record({', '.join(it.fields)})",
    "ClassInstanceType": lambda it: it.classname,
    "Dispatcher": lambda it: f"function {it.name.partition('<function ')[2].partition(' at ')[0]}",
    "Generator": lambda it: f"generator of {_type_text(it.yield_type)}",
}
