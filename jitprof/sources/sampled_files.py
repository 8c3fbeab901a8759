"""Which functions of which files a stopped recording should have the source of.

It runs at the stop, when an import could run a module of the program's in place of a standard one.
So it imports nothing late, and leaves debug information unparsed.
"""

import os
import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from jitprof.base.paths import slashed
from jitprof.base.variants import plain_name
from jitprof.binary.elf import Elf, ElfError
from jitprof.binary.line_table import LineTable
from jitprof.recording.constants import LINE_LIMIT
from jitprof.recording.contents import Contents, Function, GeneratedCode, PythonCode
from jitprof.recording.memory import amounts_in
from jitprof.recording.source import SENT_FILE
from jitprof.sources.excerpts import Position, Sampled
from jitprof.sources.freshness import CodeKey

# A library's file is kept if its lines, with the native code that they call, have this much.
_HOT_SHARE, _HOT_SAMPLES, _HOT_BYTES = 0.01, 5, 10**7
_IMPORT_SYSTEM = ("<frozen importlib.", "<frozen zipimport>")
_INSTALLED = ("/site-packages/", "/dist-packages/")
_OWN_SPELLINGS = __file__, sys._getframe().f_code.co_filename  # an import hook may respell it
_STANDARD_AND_OURS = (
    "<frozen ",
    *(os.path.dirname(os.path.dirname(file)) + os.sep for file in _OWN_SPELLINGS),
    os.path.join(sys.base_prefix, "Lib", "")
    if sys.platform == "win32"
    else os.path.join(sys.base_prefix, sys.platlibdir, "python3."),
)


class Place(NamedTuple):
    """A line of a generated or virtual function. A line that is not known is 0."""

    file: str
    name: str
    first_line: int
    line: int = 0


def _is_library_file(file: str) -> bool:
    return file.startswith(_STANDARD_AND_OURS) or any(root in slashed(file) for root in _INSTALLED)


def sampled_files(
    contents: Contents,
    inlined: Iterable[Place],
    is_left_out: Callable[[str], bool] = lambda file: False,
) -> dict[str, Sampled]:
    """The files that are worth carrying, each with what was sampled in it.

    `inlined` are the functions that only debug information names. `is_left_out` is for the files
    that views fold away, such as a compiler's.
    """
    offsets = contents.nodes.offsets()
    codes = {code_id: contents.code.get(code_id) for code_id in offsets}
    python = {code_id: code for code_id, code in codes.items() if isinstance(code, PythonCode)}
    files = {code.file for code in python.values()}
    own = {file for file in files if not _is_library_file(file)}
    folded = {file for file in files if file.startswith(_IMPORT_SYSTEM) or is_left_out(file)}
    wanted = own | _hot_files(contents, own, folded)

    found: defaultdict[str, defaultdict[CodeKey, set[Position]]]
    found = defaultdict(lambda: defaultdict(set))
    for code_id, code in python.items():
        if code.file in wanted:
            table = LineTable(code.line_table, code.first_line)
            found[code.file][code.name, code.first_line, code.line_table].update(
                (line, table.column_at(at))
                for at in offsets[code_id]
                if (line := table.line_at(at))
            )
    others = (x for key, code in codes.items() for x in _places(contents, code, offsets[key]))
    for file, name, first_line, line in {*others, *inlined}:
        found[file][plain_name(name), first_line, b""].update([(line, None)] if line > 0 else [])
    return {file: each for file, each in found.items() if file and not is_left_out(file)}


def has_sent_code(contents: Contents) -> bool:
    """Whether cloudpickle has sent any of the sampled code by value."""
    codes = contents.code.values()
    labels = (code.label if isinstance(code, GeneratedCode) else code for code in codes)
    return any(getattr(x, "file", None) == SENT_FILE for x in (*labels, *contents.compiles))


def in_sampled_code(contents: Contents, known: Iterable[Place] = ()) -> list[Place]:
    """Of the `known` functions and those that were compiled, the ones that sampled code names."""
    names = set()
    regions = (code for code in contents.code.values() if isinstance(code, GeneratedCode))
    for image in {region.image for region in regions} & contents.images.keys():
        with suppress(ElfError):
            file = Elf(contents.images[image])
            if section := file.section(".debug_str"):
                names.update(file.contents(section).decode(errors="replace").split("\0"))
    names = set(map(plain_name, names))
    compiled = (Place(each.file, each.name, each.first_line) for each in contents.compiles)
    return [each for each in (*known, *compiled) if plain_name(each.name) in names]


def _places(contents: Contents, code: object, offsets: Iterable[int]) -> Iterator[Place]:
    if isinstance(code, Function):
        name = code.name or f"<function {code.id}>"
        yield from (Place(code.file, name, code.first_line, at % LINE_LIMIT) for at in offsets)
    elif isinstance(code, GeneratedCode):
        label = code.label
        for offset in offsets:
            row = bisect_right(code.lines, offset, key=itemgetter(0))
            line = code.lines[row - 1][1] if row else 0
            yield Place(label.file or "", label.name, label.first_line or 0, line)
            row = bisect_right(code.inlined, offset, key=itemgetter(0))
            if row and offset < code.inlined[row - 1].end:
                for function, line in code.inlined[row - 1].calls:
                    if isinstance(callee := contents.code.get(function), Function):
                        yield from _places(contents, callee, [line])


def _hot_files(contents: Contents, own: set[str], folded: set[str]) -> set[str]:
    nodes = contents.nodes

    def file_of(address_number: int) -> str:
        address = nodes.address(address_number)
        code = address and contents.code.get(address.code)
        return code.file if isinstance(code, PythonCode) else ""

    files = cache(file_of)
    in_python = nodes.tree.innermost(lambda number: bool(files(number)))
    in_folded = nodes.tree.innermost(lambda number: files(number) in folded)
    users = {file for file in own - folded if not file.startswith("<")}
    in_users = nodes.tree.innermost(lambda number: files(number) in users)

    def file_at(number: int) -> str | None:
        """That of its innermost Python frame; None inside an import or a compile."""
        index = nodes.index(number)
        is_left_out = not index or in_folded[index] > in_users[index]
        return None if is_left_out else files(nodes.address_numbers[in_python[index]])

    samples: Counter[str | None] = Counter()
    for counts in contents.samples.values():
        for number, count in counts.items():
            samples[file_at(number)] += count
    held: Counter[str | None] = Counter()
    for (number, _), amounts in amounts_in(contents.memory).items():
        held[file_at(number)] += max(amounts.peak_bytes, amounts.end_bytes)
    return _hot(samples, _HOT_SAMPLES) | _hot(held, _HOT_BYTES)


def _hot(amounts: Counter[str | None], fewest: int) -> set[str]:
    least = max(fewest, _HOT_SHARE * (amounts.total() - amounts[None]))
    return {file for file, amount in amounts.items() if file and amount >= least}
