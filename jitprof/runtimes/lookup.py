"""What readers ask of the runtimes' tables. Nothing here loads a runtime or an adapter."""

import re
from functools import cache, lru_cache

from jitprof.base.paths import library_name, slashed
from jitprof.model.sampled_code import Code
from jitprof.model.stacks import Frame
from jitprof.runtimes import RUNTIMES, table_of
from jitprof.runtimes.table import FrameRole, Frames, Runtime


@cache
def runtimes() -> tuple[Runtime, ...]:
    """The table of every runtime."""
    return tuple(map(table_of, RUNTIMES))


def has_role(frame: Frame, role: FrameRole) -> bool:
    """Whether any runtime's table gives a frame this role."""
    return _owner(role, frame.name, frame.kind, frame.file, frame.library) is not None


def runtime_of(frame: Frame, role: FrameRole) -> Runtime | None:
    """The runtime whose table gives a frame this role, if any does."""
    return _owner(role, frame.name, frame.kind, frame.file, frame.library)


def runtime_of_symbol(symbol: str) -> Runtime | None:
    """The runtime that compiled the function with this symbol, if the symbol tells."""
    return next((x for x in runtimes() if x.symbol and re.search(x.symbol, symbol)), None)


def runtime_of_code(code: Code) -> Runtime | None:
    """The runtime that compiled some code from a Python function, if that has a signature."""
    if code.signature is None:
        return None
    return runtime_of_symbol(code.symbol or "") or next(x for x in runtimes() if x.symbol)


def is_entry_wrapper(symbol: str) -> bool:
    """Whether Python calls a compiled function through this symbol."""
    return any(x.entry_symbol and symbol.startswith(x.entry_symbol) for x in runtimes())


def readable_symbol(symbol: str) -> str | None:
    """A name for a symbol that a runtime has mangled in a way of its own, or else None."""
    names = (each.readable_symbol(symbol) for each in runtimes() if each.readable_symbol)
    return next(filter(None, names), None)


def advice(topic: str) -> str:
    """The advice of the first runtime that has some on a topic. One must have."""
    return next(each.advice[topic] for each in runtimes() if topic in each.advice)


@lru_cache(maxsize=1 << 16)
def _owner(
    role: FrameRole, name: str, kind: str, file: str | None, library: str | None
) -> Runtime | None:
    for pattern, runtime in _patterns_for(role, kind, file, library):
        if pattern.match(name):
            return runtime
    return None


@lru_cache(maxsize=1 << 14)
def _patterns_for(
    role: FrameRole, kind: str, file: str | None, library: str | None
) -> list[tuple[re.Pattern[str], Runtime]]:
    """Many functions share a file or library, so all conditions but the name are tested once."""
    return [
        (re.compile(frames.name or ""), runtime)
        for runtime in reversed(runtimes())  # of two that match, the later one owns the frame
        for frames in runtime.frames.get(role, ())
        if _may_hold(frames, kind, slashed(file), library or "")
    ]


def _may_hold(frames: Frames, kind: str, file: str, library: str) -> bool:
    return bool(
        frames.kind in (None, kind)
        and (frames.file is None or re.search(frames.file, file))
        and (frames.library is None or re.match(frames.library, library_name(library)))
        and (frames.library_path is None or re.search(frames.library_path, slashed(library)))
    )
