"""Reducing a profile to the user's code. Frames fold away; time never does."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from jitprof.model import Frame, Profile, Stack, fold_plumbing
from jitprof.reports.places import path_in_library

# Most of a short Numba script's time is in these two, spread over thousands of functions.
COMPILING = Frame("[compiling]", "virtual")
IMPORTING = Frame("[importing]", "virtual")

_IMPORT_SYSTEM = ("<frozen importlib.", "<frozen zipimport>")
_SCAFFOLDING = (*_IMPORT_SYSTEM, "<frozen runpy>")
_COMPILER_FILE = re.compile(
    r"[/\\](numba[/\\](core|experimental|np|typed)|llvmlite[/\\]binding)[/\\]"
)


def fold(profile: Profile) -> Profile:
    """`profile` without plumbing, and with each compile and library import as one frame."""
    stacks = tuple(replace(stack, frames=_fold_stack(stack)) for stack in profile.stacks)
    return replace(profile, stacks=stacks)


def _fold_stack(stack: Stack) -> tuple[Frame, ...]:
    frames = fold_plumbing(stack.frames)
    if stack.state == "compiler":
        frames = [*_fold_import(_before_compile(frames)), COMPILING]
    else:
        frames = _fold_import(frames)
    shown = [frame for frame in frames if not _is_scaffolding(frame)]
    return tuple(shown or frames[-1:])


def _before_compile(frames: Sequence[Frame]) -> Sequence[Frame]:
    # A kernel can call back into Python and compile there, so start after the last one.
    for index in range(_after_last(frames, _is_jit_or_virtual), len(frames)):
        if _COMPILER_FILE.search(_file(frames[index])):
            return frames[:index]
    return frames[: _after_last(frames, _is_own)]


def _fold_import(frames: Sequence[Frame]) -> Sequence[Frame]:
    # An import may run the user's own modules, or anyone's kernels and zones. Those stay.
    for index in range(_after_last(frames, _is_own), len(frames)):
        if _file(frames[index]).startswith(_IMPORT_SYSTEM):
            return [*frames[:index], IMPORTING]
    return frames


def _after_last(frames: Sequence[Frame], wanted: Callable[[Frame], bool]) -> int:
    return next((end for end in range(len(frames), 0, -1) if wanted(frames[end - 1])), 0)


def _is_jit_or_virtual(frame: Frame) -> bool:
    """These never fold away, whoever made them."""
    return frame.kind in ("jit", "virtual")


def _is_scaffolding(frame: Frame) -> bool:
    return frame.kind == "python" and _file(frame).startswith(_SCAFFOLDING)


def _is_own(frame: Frame) -> bool:
    return _is_jit_or_virtual(frame) or (frame.kind == "python" and _is_own_file(_file(frame)))


@cache
def _is_own_file(file: str) -> bool:
    # Libraries make code from text too: "<string>" may be a dataclass's.
    return not file.startswith("<") and path_in_library(file) is None


def _file(frame: Frame) -> str:
    return frame.file or ""
