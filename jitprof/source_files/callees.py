"""Which functions a compiler may have made part of a kernel's machine code."""

from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

from jitprof.source_files.freshness import with_nested
from jitprof.source_files.reading import own_attributes


def reached_from(kernel: FunctionType) -> list[CodeType]:
    """Its own code, and that of the kernels that it names, directly or through others."""
    functions, seen = [kernel], {id(kernel.__code__)}
    for function in functions:
        for value in _named_by(function):
            callee = own_attributes(value).get("py_func")
            if type(callee) is FunctionType and id(callee.__code__) not in seen:
                seen.add(id(callee.__code__))
                functions.append(callee)
    return [function.__code__ for function in functions]


def _named_by(function: FunctionType) -> Iterator[object]:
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
