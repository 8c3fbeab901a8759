"""Emptying the unsampled functions of a Python file, so that it parses quickly."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache

_COMMENT_OR_STRING = re.compile(
    r"""\#.*
    | \"\"\"(?:[^"\\]++|\\[\s\S]|"(?!""))*+\"\"\" | "(?:[^"\\\n]++|\\[\s\S])*+"
    | '''(?:[^'\\]++|\\[\s\S]|'(?!''))*+''' | '(?:[^'\\\n]++|\\[\s\S])*+'""",
    re.VERBOSE,
)
# What follows a `def` and is indented further, closes its parameters, or is no code.
_FUNCTION = re.compile(
    r"^([ \t]*+)(?:async +)?def .*\n(?:(?:\1[ \t)]|[ \t]*+(?=[#\n])).*\n)*+", re.MULTILINE
)


def pruned(text: str, lines: Iterable[int], first_lines: Iterable[int]) -> str:
    """`text` with a stub for each function that neither holds a line nor begins at a first line.

    All else keeps its line and column. Text that is indented oddly may no longer parse.
    """
    functions = _functions_in(text)
    lasts = [last for _, last, _ in functions]
    # A first line may be a decorator's, and so above the `def`.
    wanted = {bisect_left(lasts, line) for line in first_lines}
    for line in lines:
        if (at := bisect_left(lasts, line)) < len(lasts) and functions[at][0] <= line:
            wanted.add(at)
    rows = text.split("\n")
    for at, (first, last, indent) in enumerate(functions):
        if at not in wanted:
            rows[first - 1 : last] = [f"{indent}def _(): pass", *[""] * (last - first)]
    return "\n".join(rows)


@lru_cache(maxsize=4)
def _functions_in(text: str) -> list[tuple[int, int, str]]:
    """The first line, last line and indentation of each outermost function."""
    # Within a string, each further line becomes a comment.
    code = _COMMENT_OR_STRING.sub(lambda x: x[0][0] + "\n#" * x[0].count("\n"), text) + "\n"
    found, line, at = [], 1, 0
    for each in _FUNCTION.finditer(code):
        first = line + code.count("\n", at, each.start())
        line, at = first + each[0].count("\n"), each.end()
        found.append((first, line - 1, each[1]))
    return found
