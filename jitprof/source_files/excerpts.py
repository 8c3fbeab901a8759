"""Cutting what was sampled out of a file's text. The rest may hold secrets, and is never written.

A function is kept whole. Of a module or a class body, only the sampled statements are kept.
"""

import ast
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from jitprof.recording.format import Tag, encode_text, pack_record
from jitprof.recording.source import LEFT_OUT, Excerpt, excerpt_payload, written_in
from jitprof.source_files.freshness import Layout, compile_quietly, layouts_in
from jitprof.source_files.pruning import pruned
from jitprof.source_files.reading import COMMAND_FILE

Position = tuple[int, int | None]
"""A line and, where it is known, a column in bytes of UTF-8."""
Sampled = Mapping[Layout, Collection[Position]]
"""Where each function of a file was sampled. Only Python's own code has a line table."""

NAMELESS = {
    ast.Lambda: "<lambda>",
    ast.GeneratorExp: "<genexpr>",
    ast.ListComp: "<listcomp>",
    ast.SetComp: "<setcomp>",
    ast.DictComp: "<dictcomp>",
}
_BODIES = ("body", "handlers", "orelse", "finalbody", "cases")
_LITERALS = (ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.expr_context)
_CLOSERS = ("}", "end")
_LINE_END = sys.maxsize
_LONGEST_GUEST_LINE = 1000  # a longer one is a minified file, not a function
_SEPARATORS = b" \t\f;"
_BLANK = re.compile(rb"\s*(#.*)?")


class _Span(NamedTuple):
    start: tuple[int, int]
    end: tuple[int, int]

    @property
    def lines(self) -> range:
        return range(self.start[0], self.end[0] + 1)

    def holds(self, line: int, column: int | None) -> bool:
        return line in self.lines if column is None else self.start <= (line, column) < self.end


class _Statement(NamedTuple):
    span: _Span
    """Of a compound statement, only the header."""
    node: ast.AST
    is_in_loop: bool


def is_python(file: str) -> bool:
    """Shells and `exec` give their code names in angle brackets."""
    return file.endswith((".py", ".pyw", ">"))


def excerpts(file: str, text: str, sampled: Sampled) -> list[Excerpt]:
    """The text of each sampled function. One that `text` does not define has none."""
    if file == COMMAND_FILE:  # whatever `exec` is given has that name too
        own = layouts_in(text)
        sampled = {key: places for key, places in sampled.items() if key in own or not key[2]}
    is_compiled = any(line_table for _, _, line_table in sampled)
    outline = _outline(text, sampled) if sampled and (is_compiled or is_python(file)) else None
    if outline:
        found = outline.lines_of(sampled, checks_names=file == COMMAND_FILE)
    else:
        lines = text.split("\n")
        found = {key: _by_indentation(lines, key, places) for key, places in sampled.items()}
    return [Excerpt.of(name, first, lines) for (name, first, _), lines in found.items() if lines]


def excerpt_records(
    file: str, text: str | None, sampled: Sampled, known: Iterable[object] = ()
) -> list[bytes]:
    """The records of those `excerpts` that are not among the `known`."""
    old, found = set(known), dict.fromkeys(excerpts(file, text, sampled) if text else ())
    return [pack_record(Tag.EXCERPT, excerpt_payload(file, x)) for x in found if x not in old]


def indented_block(lines: Sequence[str], first: int) -> range:
    """The lines of what begins at line `first`, in any language that is indented as usual."""
    depth, last = _indent(lines[first - 1]), first
    for number in range(first + 1, len(lines) + 1):
        line = lines[number - 1]
        if _indent(line) > depth and line.strip():
            last = number
        elif line.strip() not in ("", "{"):
            last = number if line.lstrip().startswith(_CLOSERS) else last
            break
    return range(first, last + 1)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _by_indentation(lines: list[str], key: Layout, places: Iterable[Position]) -> dict[int, str]:
    _, first, line_table = key
    numbers = {line for line, _ in places if line <= len(lines)}
    # Python that cannot be parsed here may be a class body.
    if 0 < first <= len(lines) and not line_table:
        block = indented_block(lines, first)
        if first > 1 or not numbers.isdisjoint(block):  # a file's top level begins at 1 too
            numbers.update(block)
    return {n: lines[n - 1] for n in numbers if len(lines[n - 1]) <= _LONGEST_GUEST_LINE}


def _outline(text: str, sampled: Sampled) -> "_Outline | None":
    lines = {line for places in sampled.values() for line, _ in places}
    first_lines = {first for _, first, _ in sampled}
    for each in pruned(text, lines, first_lines), text:
        if tree := compile_quietly(each, ast.PyCF_ONLY_AST):
            return _Outline(text, tree, sorted(lines | first_lines))
    return None


class _Outline:
    """Where a Python file's definitions and statements are, of those on the `wanted` lines."""

    def __init__(self, text: str, tree: ast.Module, wanted: list[int]) -> None:
        self._lines = encode_text(text).split(b"\n")
        self._definitions: dict[int, Any] = {}
        self._statements = sorted(self._flatten(tree, wanted), key=lambda each: each.span)
        self._firsts = [each.span.start[0] for each in self._statements]
        self._lasts = list(accumulate((each.span.end[0] for each in self._statements), max))

    def lines_of(self, sampled: Sampled, checks_names: bool) -> dict[Layout, dict[int, str]]:
        found: dict[Layout, dict[int, str]] = {}
        names = {key: written_in(key[0]).rpartition(".")[2] for key in sampled}
        for key, places in sampled.items():
            name, (_, first, line_table) = names[key], key
            if name in NAMELESS.values():
                continue
            # Annotations and type parameters have code that begins on their function's line.
            is_definition = not name.startswith("<") and name != "__annotate__"
            node = self._definitions.get(first) if is_definition else None
            if checks_names and name != (node.name if node else "<module>"):
                continue
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                found[key] = self._text([_whole_lines(_first_line(node), node.end_lineno or 0)])
            elif line_table or not checks_names:
                places = places or ([] if line_table else [(first, None)])  # a zone has no lines
                found[key] = self._sampled_statements(places, is_python=bool(line_table))
        kept = {n: x for lines in found.values() for n, x in lines.items() if LEFT_OUT not in x}
        for key, places in sampled.items():
            if names[key] in NAMELESS.values():
                lines = self._text(self._expressions(names[key], key[1], places))
                found[key] = {number: kept.get(number, line) for number, line in lines.items()}
        return found

    def _flatten(self, tree: ast.Module, wanted: list[int]) -> Iterator[_Statement]:
        waiting: list[tuple[Any, bool]] = [(node, False) for node in tree.body]
        while waiting:
            node, is_in_loop = waiting.pop()
            last = getattr(node, "end_lineno", None) or node.body[-1].end_lineno
            if bisect_left(wanted, _first_line(node)) == bisect_right(wanted, last):
                continue
            inner = [each for field in _BODIES for each in getattr(node, field, ())]
            if hasattr(node, "decorator_list"):
                self._definitions[node.lineno] = self._definitions[_first_line(node)] = node
                for each in node.decorator_list:
                    span = _whole_lines(each.lineno, each.end_lineno)
                    yield _Statement(span, each, is_in_loop)
            yield _Statement(
                self._header(node, inner[0]) if inner else _span(node), node, is_in_loop
            )
            is_loop = isinstance(node, ast.For | ast.AsyncFor | ast.While)
            waiting += ((each, is_in_loop or is_loop) for each in inner)

    def _header(self, node: ast.AST, first_inside: ast.AST) -> _Span:
        start, (line, column) = _start(node), _start(first_inside)
        line = min(line, _first_line(first_inside))
        if line == start[0] or self._lines[line - 1][:column].strip(_SEPARATORS).endswith(b":"):
            return _Span(start, (line, column))
        line -= 1
        while line > start[0] and _BLANK.fullmatch(self._lines[line - 1]):
            line -= 1
        return _Span(start, (line, _LINE_END))

    def _on_line(self, line: int) -> list[_Statement]:
        near = self._statements[bisect_left(self._lasts, line) : bisect_right(self._firsts, line)]
        return [each for each in near if line in each.span.lines]

    def _sampled_statements(self, places: Iterable[Position], is_python: bool) -> dict[int, str]:
        spans: set[_Span] = set()
        holes: set[_Span] = set()
        for line, column in places:
            found = self._on_line(line)
            if len(found) > 1:
                found = [x for x in found if column is not None and x.span.holds(line, column)]
            for each in found:
                # A guest's program may be one long string in its host's.
                spans.add(each.span if is_python else _clipped(each.span, line, line))
                holes.update(map(_span, _data_in(each) if is_python else ()))
        return self._text(spans, holes)

    def _expressions(self, name: str, first: int, places: Collection[Position]) -> Iterator[_Span]:
        """A lambda or a comprehension, with what stands beside it unless that has strings."""
        found = [
            (_span(node), each)
            for each in self._on_line(first)
            for node in _parts(each.node)
            if NAMELESS.get(type(node)) == name and node.lineno == first
        ]
        hit = [x for x in found if any(x[0].holds(*place) for place in places)]
        for span, statement in hit or found:
            strings = filter(_is_string, _parts(statement.node))
            is_plain = all(span.holds(*_start(each)) for each in strings)
            yield _clipped(statement.span, span.start[0], span.end[0]) if is_plain else span

    def _text(self, spans: Iterable[_Span], holes: Iterable[_Span] = ()) -> dict[int, str]:
        """By line, with a mark in place of whatever else is on it."""
        kept: dict[int, bytearray] = {}
        for value, group in ((b"\1", spans), (b"\0", holes)):
            for span in group:
                for number in span.lines:
                    size = len(self._lines[number - 1])
                    start = span.start[1] if number == span.start[0] else 0
                    end = min(size, span.end[1] if number == span.end[0] else size)
                    kept.setdefault(number, bytearray(size))[start:end] = value * (end - start)
                    if value == b"\0" and span.start[0] < number and not any(kept[number]):
                        del kept[number]
        return {number: _masked(self._lines[number - 1], flags) for number, flags in kept.items()}


def _masked(line: bytes, is_kept: bytearray) -> str:
    parts = []
    for run in re.finditer(rb"\x00+|\x01+", is_kept):
        part = line[run.start() : run.end()]
        core = part.strip(_SEPARATORS)
        is_own_comment = run.start() > 0 and core.startswith(b"#")
        if core and not is_kept[run.start()] and not is_own_comment:
            part = part.replace(core, LEFT_OUT.encode(), 1)
        parts.append(part)
    return b"".join(parts).decode(errors="replace")


def _data_in(statement: _Statement) -> Iterator[ast.AST]:
    """The parts of a sampled statement that are text and no work."""
    node = statement.node
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr) and node.value:
        parts = list(_parts(node.value))
        is_literal = all(isinstance(each, _LITERALS) for each in parts)
        # `TOKEN = "..."` runs once and takes no time, so only chance has put a sample there.
        if is_literal and any(map(_is_string, parts)) and not statement.is_in_loop:
            yield node.value
        # IPython turns `%%magic` into one statement, which quotes the whole cell.
        match node.value:
            case ast.Call(
                func=ast.Attribute(attr="run_cell_magic" | "run_line_magic"), args=quoted
            ):
                yield from quoted[1:]


def _parts(node: ast.AST) -> Iterator[Any]:
    """Like `ast.walk`, but it enters no other statement."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        inner = ast.iter_child_nodes(node)
        waiting += (x for x in inner if not isinstance(x, ast.stmt | ast.excepthandler))


def _is_string(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)


def _first_line(node: Any) -> int:
    decorators = getattr(node, "decorator_list", None)
    return _start(decorators[0] if decorators else node)[0]


def _start(node: Any) -> tuple[int, int]:
    if isinstance(node, ast.match_case):  # it has no place of its own, and begins its line
        return node.pattern.lineno, 0
    return node.lineno, node.col_offset


def _span(node: Any) -> _Span:
    return _Span(_start(node), (node.end_lineno, node.end_col_offset))


def _whole_lines(first: int, last: int) -> _Span:
    return _Span((first, 0), (last, _LINE_END))


def _clipped(span: _Span, first: int, last: int) -> _Span:
    return _Span(max(span.start, (first, 0)), min(span.end, (last, _LINE_END)))
