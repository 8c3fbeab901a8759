"""What LLVM's demanglers lack for Rust: the legacy mangling, and a bound on the size of v0 names.

A legacy symbol is a C++ nested name whose parts hold escapes, and whose last part is a hash.
"""

import math
import re
import string
import unicodedata
from collections import Counter

_LEGACY_SYMBOL = re.compile(r"_ZN(\d[\w.$]*)17h[0-9a-f]{16}E(\.[\w.$]*)?", re.ASCII)
_LENGTH = re.compile(r"[1-9]\d{0,3}")
_ESCAPE = re.compile(r"\.\.|\$(?:[A-Z]{1,2}|u([0-9a-f]{1,5}))\$")
_PUNCTUATION = {
    "..": "::",
    "$BP$": "*",
    "$C$": ",",
    "$GT$": ">",
    "$LP$": "(",
    "$LT$": "<",
    "$RF$": "&",
    "$RP$": ")",
    "$SP$": "@",
}

_V0_PREFIX = "_R"
_BACK_REFERENCE = re.compile(r"B(?=([0-9a-zA-Z]{0,3})_)")  # a name's last B must not hide one
_NAMESPACES = re.compile(r"(?:N[a-zA-Z])*")
_BASE_62 = string.digits + string.ascii_letters


def legacy_rust_name(symbol: str) -> str | None:
    """The path that the symbol stands for, without its hash; None for any other kind of symbol."""
    found = _LEGACY_SYMBOL.fullmatch(symbol)
    if not found:
        return None
    path, at, parts = found[1], 0, []
    while length := _LENGTH.match(path, at):
        at = length.end() + int(length[0])
        part = path[length.end() : at]
        # A part may not begin with an escape, so the compiler puts an underscore first.
        parts.append(_ESCAPE.sub(_unescaped, part[part.startswith("_$") :]))
    return "::".join(parts) if at == len(path) else None


def _unescaped(escape: re.Match[str]) -> str:
    if not escape[1]:
        return _PUNCTUATION.get(escape[0], escape[0])
    character = chr(int(escape[1], 16))
    return escape[0] if unicodedata.category(character).startswith("C") else character


def v0_size_bound(symbol: str) -> int:
    """A bound on the expansion of a v0 symbol, up to a small constant factor.

    A reference to a plain path adds identifiers. One to anything else may repeat all before it.
    """
    plain_paths: dict[int, int] = {}  # by position, the references that lead from there to a crate
    others: Counter[str] = Counter()
    for reference in _BACK_REFERENCE.finditer(symbol):
        namespaces = _NAMESPACES.match(symbol, len(_V0_PREFIX) + _base_62(reference[1]))
        root = namespaces.end() if namespaces else len(symbol)
        if root in plain_paths or symbol.startswith("C", root):
            plain_paths[reference.start()] = plain_paths.get(root, 0) + 1
        else:
            others[reference[1]] += 1
    return len(symbol) * (1 + sum(plain_paths.values())) * math.prod(n + 1 for n in others.values())


def _base_62(digits: str) -> int:
    """No digits are 0, and any others count from 1."""
    places = enumerate(reversed(digits))
    return sum(_BASE_62.index(digit) * 62**place for place, digit in places) + bool(digits)
