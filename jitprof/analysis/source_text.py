"""The source text of a profile's functions. It comes from the recording, never from the disk."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from jitprof.analysis.places import path_in_library
from jitprof.base.variants import plain_name
from jitprof.model.profile import Profile, Run
from jitprof.model.stacks import FunctionKey, function_key
from jitprof.recording.source import (
    LEFT_OUT,
    MASK,
    NO_SOURCE_KEY,
    SENT_FILE,
    Excerpt,
    changed_files,
    decompress,
    shown_line,
    written_in,
)
from jitprof.sources.excerpts import NAMELESS, indented_block, is_python
from jitprof.sources.reading import COMMAND_FILE

_CHANGED = "the file changed after the program started, so its text may not be what ran"
_VERSIONS = "the recordings hold different versions of its text; open one at a time to see it"
_FROM_A_STRING = "it was made from a string, whose text is not recorded"


class _Definition(NamedTuple):
    name: str
    lines: range
    """With its decorators."""


class SourceFile:
    """The lines of a file that were kept for one function."""

    def __init__(self, numbered: Mapping[int, str]) -> None:
        self.numbered = numbered
        """In order."""

    def line(self, number: int | None) -> str | None:
        return self.numbered.get(number or 0)

    def extent(self, function: FunctionKey) -> Collection[int]:
        """The lines of a function's definition, as far as they can be told and were kept."""
        return self.numbered.keys()

    def rules_out(self, sampled: Iterable[int]) -> bool:
        """Whether code that ran on these lines cannot have come from this text."""
        return False


class WholeFile(SourceFile):
    """All of a file, as `dump` reads it and as earlier releases recorded it."""

    def __init__(self, name: str, text: str) -> None:
        self._name, self._text = name, text
        self._lines = text.removesuffix("\n").split("\n")

    @cached_property
    def numbered(self) -> Mapping[int, str]:  # type: ignore[override]
        return dict(enumerate(self._lines, 1))

    def line(self, number: int | None) -> str | None:
        return self._lines[number - 1] if number and 0 < number <= len(self._lines) else None

    def rules_out(self, sampled: Iterable[int]) -> bool:
        return any(self.line(number) is None for number in sampled)

    def holds(self, function: FunctionKey) -> bool:
        """False if the function is plainly from another text of the same name."""
        name, first = plain_name(function.name).rpartition(".")[2], function.first_line
        if name == "<module>" or function.kind == "virtual" or first is None:
            return True
        same_name = [each for each in self._definitions if each.name == name]
        if not same_name:
            return self._name != COMMAND_FILE or name.startswith(("<parallel", "<array"))
        return any(first in each.lines for each in same_name)

    def extent(self, function: FunctionKey) -> range:
        first = function.first_line
        if function.name == "<module>":
            return range(1, len(self._lines) + 1)
        if first is None or self.line(first) is None:
            return range(0)
        if starting := [each.lines for each in self._definitions if each.lines.start == first]:
            return max(starting, key=len)
        return indented_block(self._lines, first)

    @cached_property
    def _definitions(self) -> list[_Definition]:
        """Empty in another language, or in a newer Python than this one."""
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self._text if is_python(self._name) else "")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return []
        found = []
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                name = node.name
                first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            elif isinstance(node, ast.expr) and type(node) in NAMELESS:
                name, first = NAMELESS[type(node)], node.lineno
            else:
                continue
            found.append(_Definition(name, range(first, (node.end_lineno or first) + 1)))
        return found


class Sources:
    """`of(function)` gives a function's text, or else a sentence on why the recording has none."""

    def __init__(self, profile: Profile, runs: Sequence[Run] | None = None) -> None:
        """`runs` are those to take text from, if not all."""
        self._profile, self._runs = profile, profile._runs if runs is None else runs
        self._whole_file = cache(self._find_whole_file)
        self._excerpts = cache(self._excerpts_by_line)
        self.of = cache(self._of)

    def _of(self, function: FunctionKey) -> SourceFile | str:
        found = self._in_all_runs(function)
        if found != _VERSIONS:
            return found
        # If the file was edited between two runs, each has its own variant of the function.
        has_it = self._profile._tree.innermost(lambda frame: function_key(frame) == function)
        processes = {each._process for each in self._profile.stacks if has_it[each._node]}
        runs = [each for each in self._runs if each.process in processes]
        return Sources(self._profile, runs)._in_all_runs(function) if runs else found

    def _in_all_runs(self, function: FunctionKey) -> SourceFile | str:
        file = function.file
        if file is None:
            return "its source file is not known"
        if any(file in changed_files(run.info) for run in self._runs):
            return _CHANGED
        if excerpts := self._excerpts_of(function, file):
            return _joined(excerpts) or (_VERSIONS if self._runs[1:] else _CHANGED)
        whole = self._whole_file(file)
        if whole is None:
            return self._why_missing(file)
        if isinstance(whole, str) or whole.holds(function):
            return whole
        if file == COMMAND_FILE:
            return _FROM_A_STRING
        return "it was made from another version of the file than the recorded one"

    def _excerpts_of(self, function: FunctionKey, file: str) -> Sequence[Excerpt]:
        """Those of that name. A compiler may have given a function in a real file another."""
        name = written_in(function.name)
        found = self._excerpts(file).get(function.first_line or 0, {})
        if name in found or file == COMMAND_FILE or function.kind != "jit":
            return found.get(name, ())
        return next((each for other, each in found.items() if other != "<module>"), ())

    def _excerpts_by_line(self, file: str) -> dict[int, dict[str, list[Excerpt]]]:
        found: defaultdict[int, dict[str, list[Excerpt]]] = defaultdict(dict)
        for run in self._runs:
            if isinstance(excerpts := run.sources.get(file), list):
                for each in excerpts:
                    found[each.first_line].setdefault(each.name, []).append(each)
        return found

    def _find_whole_file(self, file: str) -> WholeFile | str | None:
        versions = {x for run in self._runs if isinstance(x := run.sources.get(file), bytes)}
        if len(versions) != 1:
            return _VERSIONS if versions else None
        text = decompress(versions.pop())
        return "its recorded source is damaged" if text is None else WholeFile(file, text)

    def _why_missing(self, file: str) -> str:
        if any(NO_SOURCE_KEY in run.info for run in self._runs):
            return "source was kept out of this recording; record without --no-source to see it"
        if file == SENT_FILE:
            return "another process sent it by value, and was not there to say from which file"
        if not all(run.finished for run in self._runs):
            return "the recording is unfinished, and this text would have been added at its end"
        if file == COMMAND_FILE:
            return _FROM_A_STRING
        if path_in_library(file) is not None and any(run.sources for run in self._runs):
            return (
                "a library's file is recorded only if much of the program's own time is spent in it"
            )
        return "its source is not in the recording"


def _joined(excerpts: Iterable[Excerpt]) -> SourceFile | None:
    """Processes sample different statements of a module. None if they disagree on a line."""
    lines: dict[int, str] = {}
    for excerpt in excerpts:
        for number, line in excerpt.lines().items():
            other = lines.setdefault(number, line)
            if other != line and _is_whole(other) and _is_whole(line):
                return None
            lines[number] = max(other, line, key=lambda each: (_is_whole(each), len(each)))
    return SourceFile({n: shown_line(lines[n]) for n in sorted(lines)})


def _is_whole(line: str) -> bool:
    return LEFT_OUT not in line and MASK not in line
