"""Reducing a profile to the user's code. Frames fold away; time never does."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from jitprof.model import Frame, Profile, Stack, fold_plumbing
from jitprof.reports.places import path_in_library

# Most of a short Numba script's time is in these two, spread over thousands of functions.
COMPILING = Frame("[compiling]", "virtual")
IMPORTING = Frame("[importing]", "virtual")

_IMPORT_SYSTEM = ("<frozen importlib.", "<frozen zipimport>")
_SCAFFOLDING = (*_IMPORT_SYSTEM, "<frozen runpy>")
_COMPILER_FILE = re.compile(r"[/\\](numba|llvmlite)[/\\]")


def fold(profile: Profile) -> Profile:
    """`profile` without plumbing, and with each compile and library import as one frame."""
    stacks = tuple(replace(stack, frames=_fold_stack(stack)) for stack in profile.stacks)
    return replace(profile, stacks=stacks)


def _fold_stack(stack: Stack) -> tuple[Frame, ...]:
    frames = fold_plumbing(stack.frames)
    # Only what lies beyond the user's innermost frame is cut: an import may run their kernels.
    beyond = range(_end_of_own_code(frames), len(frames))
    if stack.state == "compiler":
        entry = next((i for i in beyond if _is_compiler(frames[i])), beyond.start)
        frames = [*frames[:entry], COMPILING]
    elif imports := [i for i in beyond if _file(frames[i]).startswith(_IMPORT_SYSTEM)]:
        frames = [*frames[: imports[0]], IMPORTING]
    shown = [frame for frame in frames if not _file(frame).startswith(_SCAFFOLDING)]
    return tuple(shown or frames[-1:])


def _end_of_own_code(frames: Sequence[Frame]) -> int:
    for end in range(len(frames), 0, -1):
        frame = frames[end - 1]
        if frame.kind == "jit" or (frame.kind == "python" and _is_own_file(_file(frame))):
            return end
    return 0


@cache
def _is_own_file(file: str) -> bool:
    # Libraries make code from text too: "<string>" may be a dataclass's.
    return not file.startswith("<") and path_in_library(file) is None


def _is_compiler(frame: Frame) -> bool:
    return frame.kind != "python" or _COMPILER_FILE.search(_file(frame)) is not None


def _file(frame: Frame) -> str:
    return frame.file or ""
