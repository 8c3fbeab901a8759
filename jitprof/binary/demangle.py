"""Readable names for the linker's symbols."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import pycxxfilt

from jitprof.binary.rust_names import legacy_rust_name, v0_size_bound

_LONGEST_SYMBOL = 4096
_LARGEST_EXPANSION = 2**25
_LONGEST_SIGNATURE = 2**16

# What compilers append to a piece or a copy of a function.
_CLONE_SUFFIX = re.compile(
    r"(\.(cold|part|isra|constprop|lto_priv|llvm|localalias|__uniq|_omp_fn)(\.\d+)*)+$"
)
_QUALIFIERS = re.compile(r"( (const|volatile|&&|&)){0,3}")
_PARENTHESES = re.compile(r"[()]")
_MANGLED = re.compile(rf"_[ZR][\w.$]{{1,{_LONGEST_SYMBOL}}}", re.ASCII)
# MSVC's form for a function, constructor or destructor, in scopes that are plain words.
_MSVC_NAME = re.compile(r"\?(\?[01])?((?:[A-Za-z_]\w*@)+)@", re.ASCII)

# The ways in which a symbol repeats a part of itself.
_SUBSTITUTION = re.compile(r"S[0-9A-Z]*_")
_TEMPLATE_PARAMETER = re.compile(r"T(?:L\d+_)?\d*_")
_TEMPLATE_SCOPE = re.compile(r"Z|Ul")
# Expanding a bare parameter gives its pack once, which is counted above.
_PACK_EXPANSION = re.compile(r"Dp(?![KOPR]{0,3}T\d*_[^I])|s[pZ]|f[lrLR]")

Spend = Callable[[int], object]


def readable_name(symbol: str, spend: Spend = int) -> str:
    """The function's qualified name: no version, no clone suffix, no parameter list."""
    if symbol.startswith("?"):
        return _msvc_name(symbol)
    name = symbol.partition("@")[0]
    if len(name) <= _LONGEST_SYMBOL:
        name = _CLONE_SUFFIX.sub("", name)
    return demangled(name or symbol, spend)


def _msvc_name(symbol: str) -> str:
    """Templates and operators stay as they are."""
    found = _MSVC_NAME.match(symbol)
    if not found:
        return symbol
    parts = found[2].split("@")[-2::-1]
    if found[1]:
        parts.append(parts[-1] if found[1] == "?0" else f"~{parts[-1]}")
    return "::".join(parts)


def demangled(name: str, spend: Spend = int) -> str:
    """`name` itself unless it is a C++ or Rust symbol. `spend` gets the size of the text made."""
    if not _MANGLED.fullmatch(name):
        return name
    if rust_name := legacy_rust_name(name):
        spend(len(rust_name))
        return rust_name
    # The demangler would keep what LLVM appends to a Rust symbol.
    for part in _safe_parts(name.partition(".")[0] if name.startswith("_R") else name):
        try:
            signature = pycxxfilt.demangle(part)
        except ValueError:  # it only looks like one, or uses a form that the demangler lacks
            signature = None
        spend(len(signature or part))
        if signature is not None:
            return name if len(signature) > _LONGEST_SIGNATURE else _without_parameters(signature)
    return name


def _safe_parts(symbol: str) -> Iterator[str]:
    """The demangler has no limit, and 300 characters can stand for a terabyte.

    Most repeats are in the parameters, and a C++ name is a symbol without those too.
    """
    if _size_bound(symbol) <= _LARGEST_EXPANSION:
        yield symbol
    elif symbol.startswith("_Z"):
        ends = [match.end() for match in re.finditer("E", symbol)]
        safe = bisect_right(ends, _LARGEST_EXPANSION, key=lambda end: _size_bound(symbol[:end]))
        yield from (symbol[:end] for end in ends[:safe])


def _size_bound(symbol: str) -> int:
    """A bound on its expansion: a part that is named n times is at most all that came before."""
    if symbol.startswith("_R"):
        return v0_size_bound(symbol)
    most = len(symbol) * math.prod(n + 1 for n in _repeats(_SUBSTITUTION, symbol))
    scopes = len(_TEMPLATE_SCOPE.findall(symbol))  # in each, a parameter is another part
    for count in _repeats(_TEMPLATE_PARAMETER, symbol):
        most *= min(2**count, (math.ceil(count / scopes) + 1) ** scopes)
    if "J" in symbol:  # it may have a pack, of fewer elements than it has characters
        most *= len(symbol) ** len(_PACK_EXPANSION.findall(symbol))
    return most


def _repeats(reference: re.Pattern[str], symbol: str) -> Iterable[int]:
    return Counter(reference.findall(symbol)).values()


def _without_parameters(signature: str) -> str:
    head, parenthesis, rest = signature.rpartition(")")
    text = head + parenthesis if _QUALIFIERS.fullmatch(rest) else signature
    depth = 0
    for found in _PARENTHESES.finditer(text[:0:-1]) if text.endswith(")") else ():
        depth += 1 if found[0] == ")" else -1
        if depth == 0:
            return text[: -found.end()]
    return signature
