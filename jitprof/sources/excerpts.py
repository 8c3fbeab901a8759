"""Cutting what was sampled out of a file's text. The rest may hold secrets, and is never written.

A function is kept whole. Of a module or a class body, only the sampled statements are kept, with
their strings and comments masked.
"""

import ast
import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from jitprof.recording.constants import Tag
from jitprof.recording.format import encode_text, pack_record
from jitprof.recording.source import LEFT_OUT, MASK, Excerpt, excerpt_payload, written_in
from jitprof.sources.cells import is_cell
from jitprof.sources.freshness import CodeKey, code_keys_in, compile_quietly
from jitprof.sources.pruning import pruned
from jitprof.sources.reading import COMMAND_FILE

Position = tuple[int, int | None]
"""A line and, where it is known, a column in bytes of UTF-8."""
Sampled = Mapping[CodeKey, Collection[Position]]
"""Where each function of a file was sampled. Only Python's own code has a line table."""

NAMELESS = {
    ast.Lambda: "<lambda>",
    ast.GeneratorExp: "<genexpr>",
    ast.ListComp: "<listcomp>",
    ast.SetComp: "<setcomp>",
    ast.DictComp: "<dictcomp>",
}
_BODIES = ("body", "handlers", "orelse", "finalbody", "cases")
_FORMATTED = ("JoinedStr", "TemplateStr")
_CLOSERS = ("}", "end")
_LINE_END = sys.maxsize
_LONGEST_GUEST_LINE = 1000  # a longer one is a minified file, not a function
_SEPARATORS = b" \t\f;"
_WORD = re.compile(r"[\w$]+")
_BLANK = re.compile(rb"\s*(#.*)?")
_OPENING_QUOTES = re.compile(rb"""[A-Za-z]*('{3}|"{3}|'|")""")
_STRING_OR_COMMENT = re.compile(
    r"""(?P<quote>["'`])(?P<text>(?:\\.|.)*?)(?P<end>(?P=quote)|$)"""
    r"|(?P<comment>//|/\*|--(?!\s*(?:[;)\]]|$))|(?<!\S)#|# ).*"
    r"|(?P<open>\[(?P<level>=*)\[)(?P<long>.*?)(?P<close>\](?P=level)\]|$)"  # Lua's
)
# Each byte of a line gets one of these marks.
_DROPPED, _CODE, _MASKED, _QUOTED = b"\0", b"\1", b"\2", b"\3"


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


def is_python(file: str) -> bool:
    """Whether a file name is of Python code. Shells and `exec` use names in angle brackets."""
    return file.endswith((".py", ".pyw", ">")) or is_cell(file)


def excerpts(file: str, text: str, sampled: Sampled) -> list[Excerpt]:
    """The text of each sampled function. One that `text` does not define has none."""
    if file == COMMAND_FILE:  # whatever `exec` is given has that name too
        own = code_keys_in(text)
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


def _by_indentation(lines: list[str], key: CodeKey, places: Iterable[Position]) -> dict[int, str]:
    name, first, line_table = key
    numbers = {line for line, _ in places if line <= len(lines)}
    block = range(0)
    # Python that cannot be parsed here may be a class body.
    if 0 < first <= len(lines) and not line_table:
        block = indented_block(lines, first)
        # A file's top level begins at line 1 too, but that line does not define it by name.
        if first == 1 and re.split("[.:]", written_in(name))[-1] not in _WORD.findall(lines[0]):
            block = range(0)
    return {
        n: lines[n - 1] if n in block else _STRING_OR_COMMENT.sub(_mask_match, lines[n - 1])
        for n in {*numbers, *block}
        if len(lines[n - 1]) <= _LONGEST_GUEST_LINE
    }


def _mask_match(found: re.Match[str]) -> str:
    if found["comment"]:
        return f"{found['comment'].strip()} {LEFT_OUT}"
    if found["open"]:
        return found["open"] + MASK * len(found["long"]) + found["close"]
    return found["quote"] + MASK * len(found["text"]) + found["end"]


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

    def lines_of(self, sampled: Sampled, checks_names: bool) -> dict[CodeKey, dict[int, str]]:
        found: dict[CodeKey, dict[int, str]] = {}
        whole: dict[int, str] = {}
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
                numbers = range(_first_line(node), (node.end_lineno or 0) + 1)
                found[key] = {n: self._lines[n - 1].decode(errors="replace") for n in numbers}
                whole |= found[key]
            elif line_table or not checks_names:
                places = places or ([] if line_table else [(first, None)])  # a zone has no lines
                found[key] = self._sampled_statements(places, is_python=bool(line_table))
        for key, places in sampled.items():
            if names[key] in NAMELESS.values():
                lines = self._text(self._expressions(names[key], key[1], places))
                found[key] = {number: whole.get(number, line) for number, line in lines.items()}
        return found

    def _flatten(self, tree: ast.Module, wanted: list[int]) -> Iterator[_Statement]:
        waiting: list[Any] = list(tree.body)
        while waiting:
            node = waiting.pop()
            last = getattr(node, "end_lineno", None) or node.body[-1].end_lineno
            if bisect_left(wanted, _first_line(node)) == bisect_right(wanted, last):
                continue
            inner = [each for field in _BODIES for each in getattr(node, field, ())]
            if hasattr(node, "decorator_list"):
                self._definitions[node.lineno] = self._definitions[_first_line(node)] = node
                for each in node.decorator_list:
                    yield _Statement(_whole_lines(each.lineno, each.end_lineno), each)
            yield _Statement(self._header(node, inner[0]) if inner else _span(node), node)
            waiting += inner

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
        for line, column in places:
            found = self._on_line(line)
            if len(found) > 1:
                found = [x for x in found if column is not None and x.span.holds(line, column)]
            for each in found:
                spans.add(each.span if is_python else _clipped(each.span, line, line))
        return self._text(spans, is_python)

    def _expressions(self, name: str, first: int, places: Collection[Position]) -> Iterator[_Span]:
        """The lines of a lambda or a comprehension, as far as they are its statement's."""
        found = [
            (_span(node), each)
            for each in self._on_line(first)
            for node in _parts(each.node)
            if NAMELESS.get(type(node)) == name and node.lineno == first
        ]
        hit = [x for x in found if any(x[0].holds(*place) for place in places)]
        for span, statement in hit or found:
            yield _clipped(statement.span, span.start[0], span.end[0])

    def _text(self, spans: Iterable[_Span], is_python: bool = True) -> dict[int, str]:
        """By line, with marks in place of strings, comments and whatever else is on it."""
        marks: dict[int, bytearray] = {}
        for span in spans:
            for number in span.lines:
                size = len(self._lines[number - 1])
                _replace(marks.setdefault(number, bytearray(size)), span, number, _DROPPED, _CODE)
        for statement in {each for number in marks for each in self._on_line(number)}:
            for string in map(_span, _strings_in(statement.node)):
                # A guest's program may be one long string in its host's.
                is_program = not is_python and len(string.lines) > 1
                hidden = _Span(string.end, string.end) if is_program else self._in_quotes(string)
                for number in filter(marks.__contains__, string.lines):
                    _replace(marks[number], string, number, _CODE, _QUOTED)
                    if number in hidden.lines:
                        _replace(marks[number], hidden, number, _QUOTED, _MASKED)
        return {number: _masked(self._lines[number - 1], each) for number, each in marks.items()}

    def _in_quotes(self, string: _Span) -> _Span:
        (first, start), (last, end) = string
        if opening := _OPENING_QUOTES.match(self._lines[first - 1], start):
            start = opening.end()
            end -= len(opening[1]) if self._lines[last - 1].endswith(opening[1], 0, end) else 0
        return _Span((first, start), (last, end))


def _replace(marks: bytearray, span: _Span, line: int, old: bytes, new: bytes) -> None:
    start = span.start[1] if line == span.start[0] else 0
    end = span.end[1] if line == span.end[0] else _LINE_END
    marks[start:end] = marks[start:end].replace(old, new)


def _masked(line: bytes, marks: bytearray) -> str:
    parts = []
    for run in re.finditer(rb"(.)\1*", marks):
        part, mark = line[run.start() : run.end()], run[1]
        core = part.strip(_SEPARATORS)
        if b"#" in part and (mark == _CODE or (mark == _DROPPED and core.startswith(b"#"))):
            parts.append(part.partition(b"#")[0] + b"# " + LEFT_OUT.encode())
            break
        if core and mark == _DROPPED:
            part = part.replace(core, LEFT_OUT.encode(), 1)
        elif mark == _MASKED:
            part = MASK.encode() * len(part.decode(errors="replace"))
        parts.append(part)
    return b"".join(parts).decode(errors="replace")


def _parts(node: ast.AST) -> Iterator[Any]:
    """Like `ast.walk`, but it enters no other statement."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        inner = ast.iter_child_nodes(node)
        waiting += (x for x in inner if not isinstance(x, ast.stmt | ast.excepthandler))


def _strings_in(node: ast.AST) -> list[ast.AST]:
    """An f-string is one string, since Python 3.11 does not know the places of its parts."""
    strings = list(filter(_is_string, _parts(node)))
    inner = {part for each in strings for part in _parts(each) if part is not each}
    return [each for each in strings if each not in inner]


def _is_string(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, str | bytes)
    return type(node).__name__ in _FORMATTED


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
