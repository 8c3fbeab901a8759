"""Matching the functions and lines of different runs."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from jitprof.analysis.places import path_in_library
from jitprof.analysis.source_text import SourceFile, Sources
from jitprof.base.paths import library_name
from jitprof.base.variants import plain_name
from jitprof.model.profile import Profile
from jitprof.model.stacks import FunctionKey, function_key
from jitprof.sources.cells import is_cell

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]+")
_OFFSET = re.compile(r".+\+0x[0-9a-f]+")
_CELL = re.compile(r"<ipython-input-.*>|.*[/\\]ipykernel_\d+[/\\]\d+\.py")
# Wheels add hashes to the libraries that they bundle; the rest are versions.
_LIBRARY_VERSION = re.compile(
    r"-([0-9a-f]{8}|[0-9a-f]{32})(?=[-.])|\.(cpython|cp3\d+t?)-[\w-]+|[-.]\d+(?=[-.]|$)"
)
# What differs between the systems' names for one library.
_LIBRARY_AFFIX = re.compile(r"^lib|\.(so|pyd|dll|dylib)$")


class Occurrence(NamedTuple):
    """A function as one run has it."""

    run: int
    function: FunctionKey


class Matching:
    """Numbers the functions of `runs` so that the same function has one number in all of them."""

    def __init__(self, runs: Sequence[Profile], first_new: int) -> None:
        self._first_new = first_new
        self._sources = [Sources(run) for run in runs]
        self._lines_by_text = cache(_lines_by_text)
        alike: defaultdict[Hashable, list[Occurrence]] = defaultdict(list)
        # The new runs come first, so that a function is shown where it is now.
        for at in (*range(first_new, len(runs)), *range(first_new)):
            frames = runs[at]._tree.frames_reached(stack._node for stack in runs[at].stacks)
            for key in dict.fromkeys(map(function_key, frames)):
                alike[_match_key(key)].append(Occurrence(at, key))
        self._groups = [
            group
            for occurrences in alike.values()
            for candidates in _by_folder(occurrences)
            for part in self._by_variant(candidates)
            for group in self._by_definition(part)
        ]
        self.numbers = {each: at for at, group in enumerate(self._groups) for each in group}
        self._has_text = cache(self._all_have_text)

    def shown(self, number: int) -> FunctionKey:
        """The key to show for a function's number: where it is in the new runs, if it is there."""
        group = self._groups[number]
        key = group[0].function
        if any(each.function.name != key.name for each in group):
            return key._replace(name=_stable_name(key))
        return key

    def line_key(self, occurrence: Occurrence, line: int | None) -> Hashable:
        """A key that is equal for the same line in every run, even if the line has moved."""
        if line is None:
            return None
        first = occurrence.function.first_line or 0
        source = self._source(occurrence)
        if not (source and self._has_text(self.numbers[occurrence])):
            return line - first
        text = (source.line(line) or "").strip()
        duplicates = self._lines_by_text(source).get(text, [])
        return text, bisect_left(duplicates, line) - bisect_left(duplicates, first)

    def line_text(self, occurrence: Occurrence, line: int | None) -> str | None:
        """The line's source without its indentation, if that was recorded."""
        source = self._source(occurrence)
        return (source.line(line) or "").strip() or None if source else None

    def _source(self, occurrence: Occurrence) -> SourceFile | None:
        source = self._sources[occurrence.run].of(occurrence.function)
        return source if isinstance(source, SourceFile) else None

    def _all_have_text(self, number: int) -> bool:
        return all(map(self._source, self._groups[number]))

    def _by_variant(self, candidates: list[Occurrence]) -> Iterator[list[Occurrence]]:
        """Each variant that both sides have, and then all the rest."""
        by_name: defaultdict[str, list[Occurrence]] = defaultdict(list)
        for each in candidates:
            by_name[each.function.name].append(each)
        # A run that has only one variant does not say which.
        ambiguous = {x.function.first_line for x in candidates if not _is_variant(x.function)}
        paired = set()
        for name, group in by_name.items():
            is_unambiguous = ambiguous.isdisjoint(each.function.first_line for each in group)
            if is_unambiguous and len(set(map(self._is_new, group))) == 2:
                paired.add(name)
                yield group
        if rest := [each for each in candidates if each.function.name not in paired]:
            yield rest

    def _by_definition(self, candidates: list[Occurrence]) -> Iterator[list[Occurrence]]:
        """Lambdas and the like pair by their text, then by their order; the rest are summed."""
        if len({each.run for each in candidates}) == len(candidates):
            yield candidates
            return
        by_text: defaultdict[str | None, list[Occurrence]] = defaultdict(list)
        for each in candidates:
            by_text[self._definition(each)].append(each)
        rest = []
        for text, group in by_text.items():
            if text and len(set(map(self._is_new, group))) == 2:
                yield group
            else:
                rest += group
        yield from self._by_order(sorted(rest, key=lambda each: not self._is_new(each)))

    def _by_order(self, candidates: list[Occurrence]) -> list[list[Occurrence]]:
        sides: defaultdict[bool, dict[int, list[Occurrence]]] = defaultdict(dict)
        for each in candidates:
            sides[self._is_new(each)].setdefault(each.function.first_line or 0, []).append(each)
        ordered = [[side[line] for line in sorted(side)] for side in sides.values()]
        if len(set(map(len, ordered))) > 1:
            return [candidates]
        return [[each for part in pair for each in part] for pair in zip(*ordered, strict=True)]

    def _definition(self, occurrence: Occurrence) -> str | None:
        if (source := self._source(occurrence)) is None:
            return None
        lines = source.extent(occurrence.function)
        return "\n".join((source.line(line) or "").strip() for line in lines)

    def _is_new(self, occurrence: Occurrence) -> bool:
        return occurrence.run >= self._first_new


def _match_key(key: FunctionKey) -> Hashable:
    return _stable_name(key), key.kind, _path(key)[-1], _LIBRARY_AFFIX.sub("", _library(key))


def _stable_name(key: FunctionKey) -> str:
    if key.kind == "native" and _OFFSET.fullmatch(key.name):
        return f"<unnamed code in {_library(key)}>"
    if key.name.startswith("<"):
        return _ADDRESS.sub("0x...", plain_name(key.name))
    return plain_name(key.name)


def _is_variant(key: FunctionKey) -> bool:
    return plain_name(key.name) != key.name


def _library(key: FunctionKey) -> str:
    return _LIBRARY_VERSION.sub("", library_name(key.library or ""))


def _path(key: FunctionKey) -> tuple[str, ...]:
    file = key.file or ""
    if is_cell(file) or _CELL.fullmatch(file):
        return ("<cell>",)
    installed = path_in_library(file)
    return tuple(re.split(r"[/\\]", installed or file))


def _by_folder(occurrences: list[Occurrence]) -> list[list[Occurrence]]:
    """Files of one name are told apart by as few of their folders as every run needs."""
    paths = [_path(each.function) for each in occurrences]
    files = {(each.run, path) for each, path in zip(occurrences, paths, strict=True)}
    depth = 1
    while len({(run, path[-depth:]) for run, path in files}) < len(files):
        depth += 1
    groups = defaultdict(list)
    for each, path in zip(occurrences, paths, strict=True):
        groups[path[-depth:]].append(each)
    return list(groups.values())


def _lines_by_text(source: SourceFile) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for number, line in source.numbered.items():
        numbers[line.strip()].append(number)
    return numbers
