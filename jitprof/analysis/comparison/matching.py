"""Telling which functions and lines of different runs are the same."""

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
from jitprof.model.profile import FunctionKey, Profile, function_key

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]+")
_OFFSET = re.compile(r".+\+0x[0-9a-f]+")
_CELL = re.compile(r"<ipython-input-.*>|.*[/\\]ipykernel_\d+[/\\]\d+\.py")
# Wheels add hashes to the libraries that they bundle; the rest are versions.
_LIBRARY_VERSION = re.compile(
    r"-([0-9a-f]{8}|[0-9a-f]{32})(?=[-.])|\.(cpython|cp3\d+t?)-[\w-]+|[-.]\d+(?=[-.]|$)"
)
# What differs between the systems' names for one library.
_LIBRARY_AFFIX = re.compile(r"^lib|\.(so|pyd|dll|dylib)$")


class Sighting(NamedTuple):
    """A function as one run has it."""

    run: int
    function: FunctionKey


class Matching:
    """Numbers the functions of `runs` so that the same function has one number in all of them."""

    def __init__(self, runs: Sequence[Profile], first_new: int) -> None:
        self._first_new = first_new
        self._sources = [Sources(run) for run in runs]
        self._lines_by_text = cache(_lines_by_text)
        alike: defaultdict[Hashable, list[Sighting]] = defaultdict(list)
        # The new runs come first, so that a function is shown where it is now.
        for at in (*range(first_new, len(runs)), *range(first_new)):
            frames = {id(frame): frame for stack in runs[at].stacks for frame in stack.frames}
            for key in dict.fromkeys(map(function_key, frames.values())):
                alike[_likeness(key)].append(Sighting(at, key))
        self._groups = [
            group
            for sightings in alike.values()
            for namesakes in _by_folder(sightings)
            for part in self._by_variant(namesakes)
            for group in self._by_definition(part)
        ]
        self.numbers = {each: at for at, group in enumerate(self._groups) for each in group}
        self._has_text = cache(self._all_have_text)

    def shown(self, number: int) -> FunctionKey:
        group = self._groups[number]
        key = group[0].function
        if any(each.function.name != key.name for each in group):
            return key._replace(name=_steady_name(key))
        return key

    def line_key(self, sighting: Sighting, line: int | None) -> Hashable:
        """What a line has in common with itself in other runs."""
        if line is None:
            return None
        first = sighting.function.first_line or 0
        source = self._source(sighting)
        if not (source and self._has_text(self.numbers[sighting])):
            return line - first
        text = (source.line(line) or "").strip()
        twins = self._lines_by_text(source).get(text, [])
        return text, bisect_left(twins, line) - bisect_left(twins, first)

    def line_text(self, sighting: Sighting, line: int | None) -> str | None:
        source = self._source(sighting)
        return (source.line(line) or "").strip() or None if source else None

    def _source(self, sighting: Sighting) -> SourceFile | None:
        source = self._sources[sighting.run].of(sighting.function)
        return source if isinstance(source, SourceFile) else None

    def _all_have_text(self, number: int) -> bool:
        return all(map(self._source, self._groups[number]))

    def _by_variant(self, namesakes: list[Sighting]) -> Iterator[list[Sighting]]:
        """Each variant that both sides have, and then all the rest."""
        by_name: defaultdict[str, list[Sighting]] = defaultdict(list)
        for each in namesakes:
            by_name[each.function.name].append(each)
        # A run that has only one variant does not say which.
        unsure = {each.function.first_line for each in namesakes if not _is_variant(each.function)}
        paired = set()
        for name, group in by_name.items():
            is_sure = unsure.isdisjoint(each.function.first_line for each in group)
            if is_sure and len(set(map(self._is_new, group))) == 2:
                paired.add(name)
                yield group
        if rest := [each for each in namesakes if each.function.name not in paired]:
            yield rest

    def _by_definition(self, namesakes: list[Sighting]) -> Iterator[list[Sighting]]:
        """Lambdas and the like pair by their text, then by their order; the rest are summed."""
        if len({each.run for each in namesakes}) == len(namesakes):
            yield namesakes
            return
        by_text: defaultdict[str | None, list[Sighting]] = defaultdict(list)
        for each in namesakes:
            by_text[self._definition(each)].append(each)
        rest = []
        for text, group in by_text.items():
            if text and len(set(map(self._is_new, group))) == 2:
                yield group
            else:
                rest += group
        yield from self._by_order(sorted(rest, key=lambda each: not self._is_new(each)))

    def _by_order(self, namesakes: list[Sighting]) -> list[list[Sighting]]:
        sides: defaultdict[bool, dict[int, list[Sighting]]] = defaultdict(dict)
        for each in namesakes:
            sides[self._is_new(each)].setdefault(each.function.first_line or 0, []).append(each)
        ordered = [[side[line] for line in sorted(side)] for side in sides.values()]
        if len(set(map(len, ordered))) > 1:
            return [namesakes]
        return [[each for part in pair for each in part] for pair in zip(*ordered, strict=True)]

    def _definition(self, sighting: Sighting) -> str | None:
        if (source := self._source(sighting)) is None:
            return None
        lines = source.extent(sighting.function)
        return "\n".join((source.line(line) or "").strip() for line in lines)

    def _is_new(self, sighting: Sighting) -> bool:
        return sighting.run >= self._first_new


def _likeness(key: FunctionKey) -> Hashable:
    return _steady_name(key), key.kind, _path(key)[-1], _LIBRARY_AFFIX.sub("", _library(key))


def _steady_name(key: FunctionKey) -> str:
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
    if _CELL.fullmatch(file):
        return ("<cell>",)
    installed = path_in_library(file)
    return tuple(re.split(r"[/\\]", installed or file))


def _by_folder(sightings: list[Sighting]) -> list[list[Sighting]]:
    """Files of one name are told apart by as few of their folders as every run needs."""
    paths = [_path(each.function) for each in sightings]
    files = {(each.run, path) for each, path in zip(sightings, paths, strict=True)}
    depth = 1
    while len({(run, path[-depth:]) for run, path in files}) < len(files):
        depth += 1
    groups = defaultdict(list)
    for each, path in zip(sightings, paths, strict=True):
        groups[path[-depth:]].append(each)
    return list(groups.values())


def _lines_by_text(source: SourceFile) -> dict[str, list[int]]:
    numbers = defaultdict(list)
    for number, line in source.numbered.items():
        numbers[line.strip()].append(number)
    return numbers
