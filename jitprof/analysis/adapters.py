"""jitprof's adapters in a stack: their own work, and the program's calls that they pass on."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from jitprof.analysis.places import path_in_library
from jitprof.base.paths import slashed
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Frame

_ADAPTER_FILE = re.compile(r"(?:^|/)jitprof/(?:runtimes/|core/(?=hooks))(.+\.py)$")
# What these call is the program's, unless it is an adapter's function again.
_WRAPPERS = re.compile(
    r"hooks\.py:(surrounded|replaced|attempt)\.<locals>\."
    r"|wasmtime/__init__\.py:_until_exit\.<locals>\."
    r"|v8\.py:_Engine\.(start|open_context|close_context)$"
    r"|numba/"
)


def is_adapters(frame: Frame) -> bool:
    return frame.kind == "python" and _adapter_file(frame.file) is not None


def own_work_starts(tree: CallTree[Frame]) -> Mapping[int, int]:
    """For each stack that ends in an adapter's own work, the node where that starts; else ROOT."""
    return tree.derived(_own_work_starts)


def _own_work_starts(tree: CallTree[Frame]) -> Mapping[int, int]:
    def is_work(frame: Frame) -> bool:
        file = _adapter_file(frame.file)
        return is_adapters(frame) and not _WRAPPERS.match(f"{file}:{frame.name}")

    def is_programs(frame: Frame) -> bool:  # a finalizer or a signal handler may run anywhere
        return frame.kind == "python" and not is_adapters(frame) and _is_programs(frame.file or "<")

    return tree.outermost(is_work, below=is_programs)


def start_of_own_work(frames: Sequence[Frame]) -> int | None:
    """The frame from which a stack is an adapter's work, if it ends in such."""
    start = None
    for at, frame in enumerate(frames):
        if frame.kind != "python":
            continue
        if file := _adapter_file(frame.file):
            if start is None and not _WRAPPERS.match(f"{file}:{frame.name}"):
                start = at
        elif start is not None and _is_programs(frame.file or "<"):
            start = None  # a finalizer or a signal handler may run anywhere
    return start


@cache
def _adapter_file(file: str | None) -> str | None:
    found = _ADAPTER_FILE.search(slashed(file))
    return found[1] if found else None


def _is_programs(file: str) -> bool:
    return not file.startswith("<") and path_in_library(file) is None
