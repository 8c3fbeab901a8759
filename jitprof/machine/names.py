"""Readable names for the symbols that generated code refers to."""

from jitprof.binary.demangle import demangled
from jitprof.runtimes.numba import mangling

_UNNAMED = "<address>"


def readable(symbol: str) -> str:
    if wrapper := mangling.as_wrapper(symbol):
        return f"<{wrapper.role.value} of {_function_name(wrapper.wrapped)}>"
    return _function_name(symbol) or _UNNAMED


def _function_name(symbol: str) -> str:
    if path := mangling.path_in(symbol):
        return ".".join(mangling.unescape(part) for part in path if part != "__main__")
    return demangled(symbol)
