"""Why a later run would not find a function's entry in Numba's cache."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType
from typing import Any

from jitprof.runtimes.numba.internals import core

# The types of functions and jitclasses are known by an address, which differs from run to run.
_ADDRESS = re.compile(r" at 0x|jitclass\.\w+#")


def cache_obstacle(function: FunctionType, argument_types: Iterable[Any]) -> str:
    """Empty if there is none. Otherwise a word for its kind, and then the variable to blame."""
    code = function.__code__
    file = code.co_filename
    if not (os.path.exists(file) or file.startswith("<ipython-") or "ipykernel_" in file):
        return "no_file"
    # A closure's values are part of the key, and a dispatcher pickles differently in each run.
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            if not issubclass(type(cell.cell_contents), core("dispatcher").Dispatcher):
                continue
        return f"closure {name}"  # which an empty cell also is
    for name, type_ in zip(code.co_varnames, argument_types, strict=False):
        if _ADDRESS.search(str(type_)):
            return f"argument {name}"
    return ""
