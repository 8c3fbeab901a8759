"""The functions and source that the page shows."""

from collections import defaultdict
from typing import Any

from jitprof.analysis.places import path_in_library, place
from jitprof.analysis.source_text import SourceFile, Sources
from jitprof.base.numbering import Numbers
from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.model.stacks import FunctionKey
from jitprof.reports.html.numbering import Paths

_LONGEST_LISTING = 2000  # lines; of a longer function, only the sampled ones


def functions_and_files(profile: Profile, paths: Paths) -> dict[str, Any]:
    """The functions of `paths` and their source lines. Call it once `paths` is complete."""
    sources = Sources(profile)
    sampled: defaultdict[int, set[int]] = defaultdict(set)
    for function, line, *_ in paths.tree.distinct_frames:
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
                (line, shown_line(text))
                for line in lines
                if (text := source.line(line)) is not None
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
    if function.kind == "python" and not lines and path_in_library(function.file or ""):
        return "this stands for all that a library did; export with --show PACKAGE to unfold it"
    source = sources.of(function)
    if isinstance(source, SourceFile) and source.rules_out(lines):
        return "its lines lie outside the recorded file"
    return source


def shown_line(line: str) -> str:
    """A line of source as the page has it."""
    return printable(line.expandtabs(4))
