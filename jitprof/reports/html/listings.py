"""The source and machine code that the page shows."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from jitprof.analysis.places import place
from jitprof.analysis.source_text import SourceFile, Sources
from jitprof.base.wording import counted
from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code, Place
from jitprof.model.stacks import FunctionKey
from jitprof.reports.annotate.asm import annotated_codes
from jitprof.reports.annotate.asm_rows import AnnotatedCode, Origin
from jitprof.reports.html.numbering import FunctionsByName, Paths
from jitprof.reports.passes import Numbers

_MOST_CODES = 100
_LONGEST_LISTING = 2000  # lines; of a longer function, only the sampled ones


def functions_and_files(profile: Profile, paths: Paths) -> dict[str, Any]:
    """The functions of `paths` and their source lines. Call it once `paths` is complete."""
    sources = Sources(profile)
    sampled: defaultdict[int, set[int]] = defaultdict(set)
    for function, line, _ in paths.frames:
        sampled[function].update([line] if line else [])
    file_numbers: Numbers[str | None] = Numbers()
    texts: defaultdict[int, dict[int, str]] = defaultdict(dict)
    functions = []
    for key, number in paths.functions.items():
        lines, file = sorted(sampled[number]), file_numbers[key.file]
        source = _source(key, lines, sources)
        if isinstance(source, SourceFile):
            extent = source.extent(key)
            lines = sorted({*lines, *(extent if len(extent) <= _LONGEST_LISTING else ())})
            texts[file].update(
                (line, _shown(text)) for line in lines if (text := source.line(line)) is not None
            )
        functions.append(
            {
                "name": printable(key.name),
                "kind": key.kind,
                "place": printable(place(key.file, key.first_line, key.library)),
                "note": f"No source: {source}." if isinstance(source, str) else None,
                "file": file,
                "lines": lines,
            }
        )
    return {"functions": functions, "files": texts}


def _source(function: FunctionKey, lines: list[int], sources: Sources) -> SourceFile | str:
    if function.kind == "native":
        return "this is a library's machine code"
    if function.file is None and not lines:
        return "this frame stands for no function in a file"
    source = sources.of(function)
    if isinstance(source, SourceFile) and source.rules_out(lines):
        return "its lines lie outside the recorded file"
    return source


def _shown(line: str) -> str:
    return printable(line.expandtabs(4))


class MachineListings:
    """The hottest generated code. A row is an instruction, or a run of cold ones."""

    def __init__(self, profile: Profile, functions: FunctionsByName) -> None:
        self._number_of = functions.number_of
        self._starts: dict[Code, tuple[int, list[int]]] = {}
        self.codes: list[dict[str, Any]] = []
        for code, annotated in annotated_codes(profile, _MOST_CODES).items():
            starts, rows = [], []
            for start, row in _rows(annotated):
                starts.append(start)
                rows.append(row)
            self._starts[code] = len(self.codes) + 1, starts
            self.codes.append(self._code(annotated, rows))

    def row_of(self, place: Place | None) -> tuple[int, int]:
        """The number of its code, from 1, and its row there; zeros if it is not listed."""
        if place is None or place.code not in self._starts:
            return 0, 0
        number, starts = self._starts[place.code]
        return number, max(0, bisect_right(starts, place.offset) - 1)

    def _code(self, code: AnnotatedCode, rows: list[dict[str, Any]]) -> dict[str, Any]:
        origins = [self._origin(origin) for origin in code.origins]
        functions = {
            self._number_of(code.name, code.file, code.first_line),
            *(each[0] for each in origins),
        }
        return {
            "title": printable(f"{code.name}{code.signature or ''}"),
            "note": code.note and f"{code.note[0].upper()}{code.note[1:]}.",
            "functions": sorted(number for number in functions if number is not None),
            "origins": origins,
            "rows": rows,
        }

    def _origin(self, origin: Origin) -> tuple[int | None, int, str]:
        text = _shown((origin.text or "").strip())
        return self._number_of(origin.name, origin.file, origin.line), origin.line, text


def _rows(code: AnnotatedCode) -> Iterator[tuple[int, dict[str, Any]]]:
    depths: list[int] = []
    for loop in code.loops:
        depths.append(1 + (0 if loop.parent is None else depths[loop.parent]))
    introduced = set()
    for is_elided, group in groupby(code.instructions, lambda each: each.elided):
        instructions = list(group)
        if is_elided:
            words = counted(len(instructions), "cold instruction")
            yield instructions[0].offset, {"offset": None, "text": words, "depth": 0}
            continue
        for each in instructions:
            row: dict[str, Any] = {"offset": each.offset, "text": printable(each.text)}
            row |= {"origin": each.origin, "depth": 0 if each.loop is None else depths[each.loop]}
            if each.loop is not None and each.loop not in introduced:
                introduced.add(each.loop)
                row["loop"] = code.loops[each.loop].label
            yield each.offset, row
