"""A unified diff, from the rewritten functions and the files that they are in."""

import ast
import difflib
import io
import linecache
import os
import tokenize
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from jitprof.analysis.syntax.kernel import names_in, walk
from jitprof.base.paths import slashed
from jitprof.tuning.definitions import Definition, UntunableError
from jitprof.tuning.draft import Draft


def patch_of(changes: Iterable[tuple[Definition, Draft]]) -> str:
    """Paths count from the working directory. Bytes that are no UTF-8 are surrogate escapes.

    Raises `UntunableError` if a file no longer has the original text.
    """
    ordered = sorted(changes, key=lambda each: each[0].place, reverse=True)
    files = groupby(ordered, lambda each: each[0].file)
    return "".join(line for file, own in files for line in _diff(file, list(own)))


def _diff(file: str, changes: Sequence[tuple[Definition, Draft]]) -> Iterator[str]:
    """`changes` are from the end of the file upwards."""
    text, encoding = _read(file, changes)
    old = io.StringIO(text, newline="\n").readlines()
    new, ending = list(old), "\r\n" if old[0].endswith("\r\n") else "\n"
    for definition, draft in changes:
        before, start = definition.text.split("\n"), definition.first_line - 1
        found = new[start : start + len(before)]
        if [each.rstrip("\r\n").removeprefix("\ufeff") for each in found] != before:
            raise UntunableError(f"{file} has changed since {definition.name} ran")
        lines = [each + ending for each in draft.definition.text.split("\n")]
        lines[-1] = lines[-1].rstrip("\r\n") + found[-1][len(found[-1].rstrip("\r\n")) :]
        new[start : start + len(before)] = lines
    earlier = _statements_before(text, changes[-1][0].first_line)
    needed = {x: each for change in changes for x, each in _new_globals(*change).items()}
    # A cell has what the cells before it imported.
    bound = _imported_by(earlier) if os.path.isfile(file) else changes[-1][0].meanings.keys()
    missing = needed.keys() - bound
    at = _after_imports(earlier)
    new[at:at] = sorted((_import_of(x, needed[x]) + ending for x in missing), reverse=True)
    old_name, new_name = (_quoted(f"{side}/{_relative(file)}") for side in "ab")
    for at, line in enumerate(difflib.unified_diff(old, new, old_name, new_name)):
        line = line.encode(encoding).decode(errors="surrogateescape") if at > 1 else line
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _read(file: str, changes: Sequence[tuple[Definition, Draft]]) -> tuple[str, str]:
    """The text and its encoding. Of a cell or a command, only the functions may be known."""
    if not os.path.isfile(file):
        lines = [each.rstrip("\n") for each in linecache.getlines(file)]
        for definition, _ in changes if not lines else ():
            own, start = definition.text.split("\n"), definition.first_line - 1
            lines += [""] * (start + len(own) - len(lines))
            lines[start : start + len(own)] = own
        return "\n".join([*lines, ""]), "utf-8"
    with open(file, "rb") as stream:
        encoding = tokenize.detect_encoding(stream.readline)[0].removesuffix("-sig")
        stream.seek(0)
        return stream.read().decode(encoding), encoding


def _statements_before(text: str, line: int) -> list[ast.stmt]:
    try:
        body = ast.parse(text.removeprefix("\ufeff")).body
    except SyntaxError:  # a cell, with a magic
        return []
    return [each for each in body if (each.end_lineno or 0) < line]


def _new_globals(old: Definition, draft: Draft) -> dict[str, str]:
    """The meaning of each name of a package, or of its member, that only the new text uses."""
    added = names_in(draft.kernel.tree) - names_in(old.parsed({}).tree) - draft.kernel.own_names
    return {x: each for x in added if (each := draft.definition.meanings.get(x))}


def _imported_by(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that they surely import. One under an `if` may be there only for a script."""
    sure = walk(x for x in statements if isinstance(x, ast.Import | ast.ImportFrom | ast.Try))
    return {x.asname or x.name.partition(".")[0] for x in sure if isinstance(x, ast.alias)}


def _import_of(name: str, meaning: str) -> str:
    package, _, member = meaning.rpartition(".")
    statement = f"from {package} import {member}" if package else f"import {member}"
    return statement if name == member else f"{statement} as {name}"


def _after_imports(earlier: Sequence[ast.stmt]) -> int:
    """How many lines come before a new import: the module's own imports, or else its docstring."""
    imports = [each for each in earlier if isinstance(each, ast.Import | ast.ImportFrom)]
    return next((each.end_lineno or 0 for each in imports[-1:] or earlier[:1]), 0)


def _relative(file: str) -> str:
    if not os.path.isfile(file):
        return "cell.py"
    try:
        return slashed(os.path.relpath(os.path.realpath(file), os.path.realpath(os.curdir)))
    except ValueError:  # on another drive
        return slashed(file)


def _quoted(path: str) -> str:
    """As git writes a path with unusual characters."""
    if path.isascii() and path.isprintable() and not {'"', "\\", " "} & set(path):
        return path
    escaped = (
        chr(x) if 32 <= x < 127 and chr(x) not in '"\\' else f"\\{x:03o}" for x in os.fsencode(path)
    )
    return f'"{"".join(escaped)}"'
