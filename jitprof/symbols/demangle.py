"""Readable names for the linker's symbols."""

import re

import pycxxfilt

# What compilers append to a piece or a copy of a function.
_CLONE_SUFFIX = re.compile(
    r"(\.(cold|part|isra|constprop|lto_priv|llvm|localalias|__uniq|_omp_fn)(\.\d+)*)+$"
)
_QUALIFIERS = re.compile(r"( (const|volatile|&&|&))*$")
_MANGLED = re.compile(r"_[ZR][\w.$]{1,4096}", re.ASCII)


def readable_name(symbol: str) -> str:
    """The function's qualified name: no version, no clone suffix, no parameter list."""
    name = _CLONE_SUFFIX.sub("", symbol.partition("@")[0]) or symbol
    return demangled(name)


def demangled(name: str) -> str:
    """`name` itself unless it is a C++ or Rust symbol."""
    try:
        signature = pycxxfilt.demangle(name) if _MANGLED.fullmatch(name) else None
    except ValueError:  # it only looks like one, or uses a form that the demangler lacks
        return name
    return name if signature is None else _without_parameters(signature)


def _without_parameters(signature: str) -> str:
    text = _QUALIFIERS.sub("", signature)
    depth = 0
    for at in range(len(text) - 1, 0, -1):
        depth += (text[at] == ")") - (text[at] == "(")
        if depth == 0:
            return text[:at] if text[at] == "(" else signature
    return signature
