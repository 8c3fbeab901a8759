"""Which functions a compiler may have made part of a kernel's machine code."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from jitprof.sources.freshness import functions_in, with_nested
from jitprof.sources.reading import own_attributes


def reached_from(kernel: FunctionType, was_compiled: Callable[[CodeType], bool]) -> list[CodeType]:
    """Its own code, and that of the compiled functions that it names, or that those name."""
    functions, seen = [kernel], {id(kernel.__code__)}
    for function in functions:
        for value in _named_by(function):
            # A callee that comes inside a cached kernel has never been compiled here.
            wrapped = own_attributes(value).get("py_func")
            bases = value.__mro__[1:-1] if issubclass(type(value), type) else ()  # of a jitclass
            for callee in (x for each in (value, *bases) for x in functions_in(each)):
                code = callee.__code__
                if id(code) not in seen and (callee is wrapped or was_compiled(code)):
                    seen.add(id(code))
                    functions.append(callee)
    return [function.__code__ for function in functions]


def _named_by(function: FunctionType) -> Iterator[Any]:
    names = {name for code in with_nested([function.__code__]) for name in code.co_names}
    values = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            values.append(cell.cell_contents)
    modules = set()
    for value in values:
        if type(value) is not ModuleType:
            yield value
        elif value not in modules:
            modules.add(value)
            values += map(vars(value).get, names)
