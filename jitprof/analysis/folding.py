"""Reducing a profile to the user's code. Frames fold away; time never does."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from jitprof.analysis.adapters import is_adapters, start_of_own_work
from jitprof.analysis.places import is_numbas, path_in_library
from jitprof.base.paths import library_name, slashed
from jitprof.model.profile import WAITING_STATES, Frame, Profile, fold_plumbing
from jitprof.symbols.pools import Chore, chore_of, is_idle_worker, is_pools, is_systems
from jitprof.symbols.stacks import enters_compiler

# Most of a short Numba script's time is in these two, spread over thousands of functions.
COMPILING = Frame("[compiling]", "virtual")
IMPORTING = Frame("[importing]", "virtual")
ADAPTING = Frame("[jitprof]", "virtual")
POOL_CHORES = {chore: Frame(chore.value, "virtual") for chore in Chore}

# These run the user's code, under tens of frames of their own that say nothing.
_HOSTS: dict[str, str | tuple[str, ...]] = {
    "InteractiveShell.run_code": "IPython/core/interactiveshell.py",
    "_execute": "jitprof/integrations/ipython.py",
    "_profile": "jitprof/integrations/ipython.py",
    "_time_calls": ("jitprof/harness/benchmark.py", "jitprof/harness.py"),
    "pytest_pyfunc_call": "_pytest/python.py",
    "TestCaseFunction.runtest": "_pytest/unittest.py",
    "BenchmarkFixture._make_runner.<locals>.runner": "pytest_benchmark/fixture.py",
}
_PROFILER = ("jitprof/profiling/profiler.py", "jitprof/profiler.py")
_IMPORT_SYSTEM = ("<frozen importlib.", "<frozen zipimport>")
_SCAFFOLDING = (*_IMPORT_SYSTEM, "<frozen runpy>")
_COMPILER_FILE = re.compile(
    r"[/\\](numba[/\\](core|experimental|np|typed)|llvmlite[/\\]binding)[/\\]"
)
_RUNTIME_LIBRARY = re.compile(r"_?(lib)?(wasmtime|jax_common|mini_racer)\.(so|dylib|dll)")


def fold(profile: Profile) -> Profile:
    """`profile` with only the `user_frames` of each stack."""
    stacks = tuple(
        replace(stack, frames=user_frames(stack.frames, stack.state)) for stack in profile.stacks
    )
    return replace(profile, stacks=stacks)


def user_frames(frames: Sequence[Frame], state: str = "") -> tuple[Frame, ...]:
    """A stack's frames as the default views have them. Never empty, unless `frames` is.

    Plumbing is gone, and so are Numba's own implementations, whose time falls to the calling line.
    A library's import is one frame and so, given the stack's `state`, is a compile. So is an
    adapter's own work.
    """
    frames = fold_plumbing(_fold_pool(frames, state))
    frames = frames[_after_last(frames, _is_host) :] or frames[-1:]
    if state in WAITING_STATES:  # which says all that the C library's frames would
        frames = frames[: _after_last(frames, lambda frame: not is_systems(frame))] or frames
    is_compile = state == "compiler" or (state != "" and any(map(enters_compiler, frames)))
    if is_compile:
        frames = _before_compile(frames)
    start = start_of_own_work(frames)
    if start is not None or (not is_compile and frames and is_adapters(frames[-1])):
        frames = _fold_profiler([*_fold_import(frames[:start]), ADAPTING])
    elif is_compile:
        frames = [*_fold_import(frames), COMPILING]
    else:
        frames = _fold_profiler(_fold_import(frames))
    shown = [frame for frame in _fold_numba(_fold_entry(frames)) if not _is_scaffolding(frame)]
    return tuple(shown or frames[-1:])


def _fold_pool(frames: Sequence[Frame], state: str) -> Sequence[Frame]:
    """Without a thread pool's own frames. If it is the pool that runs, one frame says what for."""
    if is_idle_worker(frames, state):
        return [POOL_CHORES[Chore.WAITING]]
    chore = chore_of(reversed(frames), state)
    if chore is None:
        return [frame for frame in frames if not is_pools(frame)] or frames
    # A pool's thread may begin in the pool, or in a library that has one of its own.
    end = _after_last(frames, lambda frame: frame.kind != "native")
    end = next((at for at in range(end, len(frames)) if is_pools(frames[at])), len(frames))
    callers = [frame for frame in frames[:end] if not is_pools(frame)]
    return [*callers, POOL_CHORES[chore]]


def _fold_entry(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Without the native frames by which a runtime gets to its generated code."""
    end = _after_last(frames, lambda frame: frame.kind == "jit")
    return [*(frame for frame in frames[:end] if not _is_runtime(frame.library)), *frames[end:]]


@cache
def _is_runtime(library: str | None) -> bool:
    return bool(_RUNTIME_LIBRARY.fullmatch(library_name(library or "")))


def _fold_numba(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Without Numba's implementations and the libraries that they call. Callbacks and gaps stay."""
    shown: list[Frame] = []
    is_inside = False
    for frame in frames:
        if is_numbas(frame):
            is_inside = True
            # With no caller to take its time, it has to keep it.
            if not shown or shown[-1].kind == "unknown":
                shown.append(frame)
        elif not (is_inside and (_is_a_librarys(frame) or _is_made_from_text(frame, shown))):
            is_inside = False
            shown.append(frame)
    return shown


def _is_a_librarys(frame: Frame) -> bool:
    is_installed = frame.kind == "python" and path_in_library(_file(frame)) is not None
    return is_installed or frame.kind == "native"


def _is_made_from_text(frame: Frame, callers: Sequence[Frame]) -> bool:
    """Numba writes some implementations as text. Under `-c`, the user's code is text too."""
    return frame.file == "<string>" and all(caller.file != frame.file for caller in callers)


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


def _fold_profiler(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Starting or stopping is one frame."""
    for end, frame in enumerate(frames, 1):
        if frame.name.startswith("Profiler.") and _is_in(frame, _PROFILER):
            return frames[:end]
    return frames


def _is_host(frame: Frame) -> bool:
    return frame.name in _HOSTS and _is_in(frame, _HOSTS[frame.name])


def _is_scaffolding(frame: Frame) -> bool:
    return is_adapters(frame) or (frame.kind == "python" and _file(frame).startswith(_SCAFFOLDING))


def _is_own(frame: Frame) -> bool:
    return _is_jit_or_virtual(frame) or (frame.kind == "python" and _is_own_file(_file(frame)))


@cache
def _is_own_file(file: str) -> bool:
    # Libraries make code from text too: "<string>" may be a dataclass's.
    return not file.startswith("<") and path_in_library(file) is None


def _is_in(frame: Frame, module: str | tuple[str, ...]) -> bool:
    return slashed(frame.file).endswith(module)


def _file(frame: Frame) -> str:
    return frame.file or ""
