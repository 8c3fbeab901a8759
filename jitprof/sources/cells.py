"""The numbers that a notebook shows beside its cells, whose code has a hash for a file name.

The profiled process records each cell's number. A reader then adds it to the file's path, as in
"/tmp/ipykernel_7/123.py/In [3]". The hash stays because one cell may run several pieces of code.
"""

import re
import sys
from collections.abc import Mapping

from jitprof.errors import warn_on_failure
from jitprof.recording.contents import Contents
from jitprof.recording.info import CELLS_KEY, info_record, number_in
from jitprof.recording.source import CHANGED_KEY, changed_files
from jitprof.sources.reading import interactive_text, own_attributes


def cell_numbers() -> dict[str, int]:
    """By file name, the latest number of each cell that IPython has run in this process."""
    module = own_attributes(sys.modules.get("IPython.core.interactiveshell"))
    if "InteractiveShell" not in module or not module["InteractiveShell"].initialized():
        return {}
    shell = module["InteractiveShell"].instance()
    numbers = dict(getattr(shell.compile, "_filename_map", {}))
    typed = getattr(shell.history_manager, "input_hist_raw", [])
    return {file: n - _is_of_cell_before(file, n, typed) for file, n in numbers.items() if n > 0}


def _is_of_cell_before(file: str, number: int, typed: list[str]) -> bool:
    """IPython 9 gives the next cell's number to the code that a magic such as %%capture runs."""
    before, own = [*typed[number - 1 : number + 1], "", ""][:2]
    text = (interactive_text(file) or "").strip() if before.startswith("%%") else ""
    return text in before and text not in own


def cells_record() -> bytes:
    """The info record of `cell_numbers`, or nothing if there are none. It never raises."""
    with warn_on_failure("cannot record the numbers of the notebook's cells"):
        if numbers := cell_numbers():
            return info_record(CELLS_KEY, "\0".join(f"{n} {x}" for x, n in numbers.items()))
    return b""


def shown_file(file: str, number: int) -> str:
    """A cell's file name as a profile has it."""
    # In a terminal the name is in angle brackets, which readers take for generated code.
    return f"{file.strip('<>')}/In [{number}]"


def is_cell(file: str) -> bool:
    """Whether `shown_file` made this name."""
    return re.search(r"/In \[\d+\]$", file) is not None


def name_cells(contents: Contents, known: dict[str, int]) -> None:
    """Give the source, compiles and modules of `contents` their `shown_file`, and set its `cells`.

    Code keeps the recorded names, which its debug information has too. `known` has the numbers of
    the recordings that this one is merged with, which prevail. It gains the rest.
    """
    known.update(_numbers_in(contents.info) | known)
    if not known:
        return
    contents.cells = shown = {file: shown_file(file, number) for file, number in known.items()}
    contents.sources = {shown.get(file, file): text for file, text in contents.sources.items()}
    contents.compiles = [x._replace(file=shown.get(x.file, x.file)) for x in contents.compiles]
    contents.modules = {
        symbol: each._replace(file=shown.get(each.file, each.file))
        for symbol, each in contents.modules.items()
    }
    if changed := changed_files(contents.info):
        contents.info[CHANGED_KEY] = "\0".join(shown.get(x, x) for x in sorted(changed))


def _numbers_in(info: Mapping[str, str]) -> dict[str, int]:
    entries = (each.partition(" ") for each in info.get(CELLS_KEY, "").split("\0"))
    return {file: n for digits, _, file in entries if file and (n := number_in(digits))}
