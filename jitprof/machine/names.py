"""Readable names for the symbols that generated code refers to."""

from jitprof.binary.demangle import demangled
from jitprof.runtimes.lookup import readable_symbol


def readable(symbol: str) -> str:
    """A linker's symbol, demangled; "<address>" if it is empty."""
    return readable_symbol(symbol) or demangled(symbol) or "<address>"
