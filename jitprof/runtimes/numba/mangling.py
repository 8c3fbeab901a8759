"""What Numba's symbols say about the code they name."""

import re
from enum import Enum
from typing import NamedTuple

PYTHON_ENTRY_PREFIX = "_ZN7cpython"

Path = tuple[str, ...]
"""A module's name and a qualified name, split at the dots and escaped as in a symbol."""


class Role(Enum):
    """What a wrapper does for the function it wraps."""

    PYTHON_ENTRY = "Python entry"
    C_ENTRY = "C entry"
    WORKER_ENTRY = "worker entry"
    UFUNC_LOOP = "ufunc loop"
    LAUNCHER = "parallel launcher"
    FINALIZER = "finalizer"


class Wrapper(NamedTuple):
    """What a wrapper is for, and the symbol of the function that it calls."""

    role: Role
    wrapped: str


# Each prefix, and what takes its place in the symbol of the wrapped function.
_WRAPPERS = (
    (re.compile(PYTHON_ENTRY_PREFIX), "_ZN", Role.PYTHON_ENTRY),
    (re.compile(r"cfunc\."), "", Role.C_ENTRY),
    (re.compile(r"__gufunc__\.(?=\w*__numba_parfor_gufunc_)"), "", Role.WORKER_ENTRY),
    (re.compile(r"__g?ufunc__\."), "", Role.UFUNC_LOOP),
    (re.compile(r"\.kernel\.\d+_"), "", Role.LAUNCHER),
    (re.compile(r"finalize_(?=_Z)"), "", Role.FINALIZER),
)
_HELPERS = (
    (re.compile(r"(?:NRT|nrt)_(\w+)"), r"<numba \1>"),
    (re.compile(r"_Dtor\.instance\.jitclass\.(\w+).*"), r"<destructor of \1>"),
    (re.compile(r"_Dtor\..*"), "<destructor of structref>"),
    (re.compile(r"\.dtor\.(list|set)\..*"), r"<destructor of \1>"),
    (re.compile(r"_numba_(list|dict|set)_dtor"), r"<destructor of \1>"),
    (re.compile(r"\.numba_.*_(incref|decref|equal)(\.wrap)?"), r"<numba item \1>"),
)
_LENGTH = re.compile(r"\d+")
_UNIQUE_ID = re.compile(r"B\d+v\d+")
_GENERATOR_ARGUMENT = re.compile(r"E\d+\w*_20generator_28")
_NEEDS_ESCAPE = re.compile(r"[^A-Za-z0-9_]")
_BRACKETED = re.compile(r"_3c(\w+)_3e")
_NON_ASCII = re.compile(r"_[c-f][0-9a-f](?:_[89ab][0-9a-f])+")


def as_wrapper(symbol: str) -> Wrapper | None:
    """None unless the symbol has a wrapper's prefix."""
    for prefix, replacement, role in _WRAPPERS:
        if found := prefix.match(symbol):
            return Wrapper(role, replacement + symbol[found.end() :])
    return None


def readable(symbol: str) -> str | None:
    """The dotted name of the function that a symbol is of, or wraps. None if it is not Numba's."""
    if wrapper := as_wrapper(symbol):
        return f"<{wrapper.role.value} of {_dotted_name(wrapper.wrapped) or wrapper.wrapped}>"
    return _dotted_name(symbol)


def _dotted_name(symbol: str) -> str | None:
    # The second is a script's name in the children that multiprocessing spawns.
    parts = (x for x in path_in(symbol) or () if x not in ("__main__", "__mp_main__"))
    return ".".join(map(unescape, parts)) or None


def helper_name(symbol: str) -> str | None:
    """A name for a part of Numba's runtime that no Python function stands behind."""
    for pattern, name in _HELPERS:
        if found := pattern.fullmatch(symbol):
            return found.expand(name)
    return None


def path_in(symbol: str) -> Path | None:
    """The Python function that a symbol was compiled from. None for others, such as C++'s."""
    if not symbol.startswith("_ZN"):
        return None
    parts = []
    position = len("_ZN")
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[0])
        parts.append(symbol[length.end() : position])
    if _UNIQUE_ID.match(symbol, position):
        return tuple(parts) or None
    if parts[-1:] == ["next"] and _GENERATOR_ARGUMENT.match(symbol, position):
        return tuple(parts[:-1]) or None
    return None


def path_of(module: str, qualified_name: str) -> Path:
    """What `path_in` gives for the symbols of this function."""
    return tuple(map(_escape, f"{module}.{qualified_name}".split(".")))


def _escape(name: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda found: "_" + found[0].encode().hex("_"), name)
    return "_" + escaped if escaped[:1].isdigit() else escaped


def unescape(part: str) -> str:
    """The name that was most likely escaped to `part`.

    An underscore is not escaped itself, so `step_20` could stand for "step ". This undoes only
    what Python's own names hold: `<locals>` and the like, and letters outside ASCII.
    """
    if found := _BRACKETED.fullmatch(part):
        return f"<{found[1]}>"
    name = _NON_ASCII.sub(
        lambda found: bytes.fromhex(found[0].replace("_", "")).decode(errors="replace"), part
    )
    return name if name.isidentifier() else part
