"""What a pickle in Numba's code says, less the numbers that differ from one compile to the next."""

import functools
import io
import pickle
import re
from typing import Any

_NUMBERED = re.compile(r"_ZN\w+B\d+v\d+\w*|(?<= at )0x[0-9a-fA-F]+(?=>)")


def without_numbering(text: str) -> str:
    """Leaves out Numba's symbols, and the addresses in objects' default `repr`."""
    return _NUMBERED.sub("", text)


def meaning_of(pickled: bytes) -> str:
    """Equal for pickles of equal objects. Nothing that the pickle names is imported or called."""
    try:
        return _text(_InertUnpickler(io.BytesIO(pickled)).load())
    except (pickle.UnpicklingError, AttributeError, EOFError, TypeError, RecursionError):
        return repr(pickled)


class _Inert:
    """Stands for any class or function, and notes what unpickling does with it."""

    history: list[object]

    def __new__(cls, *args: object, **kwargs: object) -> "_Inert":
        self = super().__new__(cls)
        self.history = [args, kwargs]
        return self

    def _note(self, *args: object) -> None:
        self.history.append(args)

    __setstate__ = __setitem__ = append = add = _note


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return _inert_class(f"{module}.{name}")


@functools.cache
def _inert_class(name: str) -> type:
    return type(name, (_Inert,), {})


def _text(value: Any) -> str:
    match value:
        case str():
            return repr(without_numbering(value))
        case tuple() | list():
            return f"{type(value).__name__}({', '.join(map(_text, value))})"
        case set() | frozenset():
            return f"{type(value).__name__}({', '.join(sorted(map(_text, value)))})"
        case dict():
            # That is the number of one of Numba's types, which each process counts up anew.
            return "dict" + _text([item for item in value.items() if item[0] != "_code"])
        case _Inert() if type(value).__name__.startswith("llvmlite."):
            return "an argument that is known only at run time"
        case _Inert():
            return type(value).__name__ + _text(value.history)
    return repr(value)
