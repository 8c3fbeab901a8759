"""Reducing a profile to the user's code. Frames fold away; time never does."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from jitprof.analysis.adapters import is_adapters, own_work_starts
from jitprof.analysis.places import is_numbas, path_in_library
from jitprof.base.paths import library_name, slashed
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import WAITING_STATES, Frame, Profile, Stack
from jitprof.symbols.pool_activity import pool_activity
from jitprof.symbols.pools import Chore, is_pools, is_systems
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
_TEXT = "<string>"
_IMPORT_SYSTEM = ("<frozen importlib.", "<frozen zipimport>")
_SCAFFOLDING = (*_IMPORT_SYSTEM, "<frozen runpy>")
_COMPILER_FILE = re.compile(
    r"[/\\](numba[/\\](core|experimental|np|typed)|llvmlite[/\\]binding)[/\\]"
)
_RUNTIME_LIBRARY = re.compile(r"_?(lib)?(wasmtime|jax_common|mini_racer)\.(so|dylib|dll)")


def fold(profile: Profile) -> Profile:
    """`profile` with each of its stacks folded, in the same order."""
    return replace(profile, stacks=tuple(map(fold_stack, profile.stacks)))


def fold_stack(stack: Stack) -> Stack:
    """`stack` with the frames that the default views show. It stays in its tree."""
    return stack._moved(stack._tree, folding(stack._tree).node(stack._node, stack.state))


def folding(tree: CallTree[Frame]) -> "Folding":
    """The one that is kept with `tree`, so that no node is folded twice."""
    return tree.derived(Folding)


def user_frames(frames: Sequence[Frame], state: str = "") -> tuple[Frame, ...]:
    tree = CallTree[Frame]()
    return tree.path(Folding(tree).node(tree.add(frames), state))


class Folding:
    """The passes that fold a stack. Each takes a node of `tree`, and gives another of that tree."""

    def __init__(self, tree: CallTree[Frame]) -> None:
        self.tree = tree
        self._pools = pool_activity(tree)
        self._without_pools = tree.without(is_pools)
        self._pool_entries = tree.outermost(is_pools, below=lambda frame: frame.kind != "native")
        self._without_plumbing = tree.without(lambda frame: frame.plumbing)
        self._below_hosts = tree.inherit(ROOT, self._step_below_host)
        self._outside_system = tree.innermost(lambda frame: not is_systems(frame))
        self._compile_calls = tree.innermost(enters_compiler)
        # A kernel can call back into Python and compile there, so this starts after the last one.
        self._compilers = tree.outermost(_is_compilers, below=_is_jit_or_virtual)
        self._own_frames = tree.innermost(_is_own)
        self._own_work = own_work_starts(tree)
        # An import may run the user's own modules, or anyone's kernels and zones. Those stay.
        self._imports = tree.outermost(_is_import, below=_is_own)
        self._profiler_calls = tree.outermost(_is_profiler_call)
        self._without_runtimes = tree.without(lambda frame: _is_runtime(frame.library))
        self._without_entries = tree.inherit(ROOT, self._step_without_entry)
        self._without_builtins = tree.inherit((ROOT, False), self._step_without_builtin)
        self._text_frames = tree.innermost(lambda frame: frame.file == _TEXT)
        self._without_scaffolding = tree.without(_is_scaffolding)
        self._is_host = cache(_is_host)

    def node(self, node: int, state: str = "") -> int:
        """The stack at `node` as the default views have it. Only the root folds to the root.

        Plumbing is gone, and so are a runtime's builtins, whose time falls to the calling line. A
        library's import is one frame and so, given the stack's `state`, is a compile. So is an
        adapter's own work.
        """
        if node == ROOT:
            return ROOT
        node = self._fold_pool(node, state)
        node = self._without_plumbing[node] or self._leaf_alone(node)
        node = self._below_hosts[node] or self._leaf_alone(node)
        if state in WAITING_STATES:  # which says all that the C library's frames would
            node = self._outside_system[node] or node
        node = self._fold_overhead(node, state)
        shown, _ = self._without_builtins[self._without_entries[node]]
        return self._without_scaffolding[shown] or self._leaf_alone(node)

    def _leaf_alone(self, node: int) -> int:
        """What a stack keeps if all of it would fold away, so that its time is not lost."""
        return self.tree.with_parent(node, ROOT)

    def _fold_pool(self, node: int, state: str) -> int:
        """Without a thread pool's own frames. If it is the pool that runs, one frame says why."""
        if self._pools.is_idle_worker(node, state):
            return self.tree.child(ROOT, POOL_CHORES[Chore.WAITING])
        chore = self._pools.chore(node, state)
        if chore is None:
            return self._without_pools[node] or node
        # A pool's thread may begin in the pool, or in a library that has one of its own.
        callers = self._before(self._pool_entries[node], node)
        return self.tree.child(self._without_pools[callers], POOL_CHORES[chore])

    def _fold_overhead(self, node: int, state: str) -> int:
        """With one frame for a compile, an import, an adapter's work or a call of the profiler."""
        tree = self.tree
        is_compile = state == "compiler" or (state and self._compile_calls[node])
        if is_compile:
            node = self._before(self._compilers[node], self._own_frames[node])
        work = self._own_work[node]
        if work or (not is_compile and is_adapters(tree.frames[node])):
            node = tree.child(self._fold_import(self._before(work, node)), ADAPTING)
        elif is_compile:
            return tree.child(self._fold_import(node), COMPILING)
        else:
            node = self._fold_import(node)
        return self._profiler_calls[node] or node

    def _fold_import(self, node: int) -> int:
        first = self._imports[node]
        return self.tree.child(self.tree.parents[first], IMPORTING) if first else node

    def _before(self, found: int, otherwise: int) -> int:
        return self.tree.parents[found] if found else otherwise

    def _step_below_host(self, shown: int, node: int) -> int:
        return ROOT if self._is_host(self.tree.frames[node]) else self.tree.with_parent(node, shown)

    def _step_without_entry(self, shown: int, node: int) -> int:
        """Drops the native frames by which a runtime gets to its generated code."""
        is_generated = self.tree.frames[node].kind == "jit"
        return self._without_runtimes[node] if is_generated else self.tree.with_parent(node, shown)

    def _step_without_builtin(self, above: tuple[int, bool], node: int) -> tuple[int, bool]:
        """Drops a runtime's builtins and the libraries that they call. Callbacks and gaps stay."""
        (shown, is_inside), tree = above, self.tree
        frame = tree.frames[node]
        if is_numbas(frame):
            # With no caller to take its time, it has to keep it.
            has_caller = shown and tree.frames[shown].kind != "unknown"
            return (shown if has_caller else tree.with_parent(node, shown)), True
        # Some builtins are written as text. Under `-c`, the user's code is text too.
        is_generated = frame.file == _TEXT and not self._text_frames[shown]
        if is_inside and (is_generated or _is_a_librarys(frame)):
            return above
        return tree.with_parent(node, shown), False


@cache
def _is_runtime(library: str | None) -> bool:
    return bool(_RUNTIME_LIBRARY.fullmatch(library_name(library or "")))


def _is_a_librarys(frame: Frame) -> bool:
    is_installed = frame.kind == "python" and path_in_library(_file(frame)) is not None
    return is_installed or frame.kind == "native"


def _is_compilers(frame: Frame) -> bool:
    return bool(_COMPILER_FILE.search(_file(frame)))


def _is_import(frame: Frame) -> bool:
    return _file(frame).startswith(_IMPORT_SYSTEM)


def _is_jit_or_virtual(frame: Frame) -> bool:
    """These never fold away, whoever made them."""
    return frame.kind in ("jit", "virtual")


def _is_profiler_call(frame: Frame) -> bool:
    return frame.name.startswith("Profiler.") and _is_in(frame, _PROFILER)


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
