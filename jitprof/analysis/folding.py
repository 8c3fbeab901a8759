"""Reducing a profile to the user's code. Frames fold away; time never does."""

from collections.abc import Callable
from dataclasses import replace

from jitprof.analysis.adapters import is_adapter, own_work_starts
from jitprof.analysis.owners import owners
from jitprof.analysis.places import path_in_library
from jitprof.base.own_code import OwnRole, has_own_role
from jitprof.base.paths import slashed
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import WAITING_STATES, Frame, Stack
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.pools import PoolOverhead, is_pool_code, pool_activity

# Most of a short script's time is in these two, spread over thousands of functions.
COMPILING = Frame("[compiling]", "virtual")
IMPORTING = Frame("[importing]", "virtual")
ADAPTING = Frame("[jitprof]", "virtual")
POOL_FRAMES = {overhead: Frame(overhead.value, "virtual") for overhead in PoolOverhead}
PLACEHOLDERS = frozenset((COMPILING, IMPORTING, ADAPTING, *POOL_FRAMES.values()))

# These run the user's code, under tens of frames of their own that are of no interest.
_HOSTS = {
    "InteractiveShell.run_code": "IPython/core/interactiveshell.py",
    "pytest_pyfunc_call": "_pytest/python.py",
    "TestCaseFunction.runtest": "_pytest/unittest.py",
    "BenchmarkFixture._make_runner.<locals>.runner": "pytest_benchmark/fixture.py",
}
_TEXT = "<string>"
_IMPORT_SYSTEM = ("<frozen importlib.", "<frozen zipimport>")
_SCAFFOLDING = (*_IMPORT_SYSTEM, "<frozen runpy>")


def fold(profile: Profile) -> Profile:
    """`profile` with each of its stacks folded, in the same order."""
    return replace(profile, stacks=tuple(map(fold_stack, profile.stacks)))


def fold_stack(stack: Stack) -> Stack:
    """`stack` with the frames that the default views show. It stays in its tree."""
    return stack._moved(stack._tree, folding(stack._tree).node(stack._node, stack.state))


def folding(tree: CallTree[Frame]) -> "Folding":
    """The one that is kept with `tree`, so that no node is folded twice."""
    return tree.derived(Folding)


class Folding:
    """The passes that fold a stack. Each takes a node of `tree`, and gives another of that tree."""

    def __init__(self, tree: CallTree[Frame]) -> None:
        self.tree = tree
        self._folded: dict[tuple[int, str], int] = {}
        self._pools = pool_activity(tree)
        self._without_pools = tree.without(is_pool_code)
        self._pool_entries = tree.outermost(
            is_pool_code, below=lambda frame: frame.kind != "native"
        )
        self._without_plumbing = tree.without(lambda frame: frame.plumbing)
        self._below_hosts = tree.inherit(ROOT, self._step_below_host)
        self._compile_calls = tree.innermost(_has(FrameRole.COMPILE_CALL))
        # A kernel can call back into Python and compile there, so this starts after the last one.
        self._compilers = tree.outermost(_has(FrameRole.COMPILER_FRONT), below=_is_jit_or_virtual)
        self._user_frames = tree.innermost(owners(tree).is_users)
        self._own_work = own_work_starts(tree)
        # An import may run the user's own modules, or anyone's kernels and zones. Those stay.
        self._imports = tree.outermost(_is_import, below=owners(tree).is_users)
        self._without_runtimes = tree.without(_has(FrameRole.ENTRY))
        self._without_entries = tree.inherit(ROOT, self._step_without_entry)
        self._without_builtins = tree.inherit(ROOT, self._step_without_builtin)
        self._text_frames = tree.innermost(lambda frame: frame.file == _TEXT)
        self._without_scaffolding = tree.without(_is_scaffolding)
        self._is_builtin = tree.by_frame(_has(FrameRole.BUILTIN))
        self._is_host = tree.by_frame(_is_host)

    def node(self, node: int, state: str = "") -> int:
        """The stack at `node` as the default views have it. Only the root folds to the root.

        Plumbing is gone, and so are a runtime's builtins, whose time falls to the calling line. A
        library's import is one frame and so, given the stack's `state`, is a compile. So is an
        adapter's own work.
        """
        if (node, state) not in self._folded:
            self._folded[node, state] = node and self._fold(node, state)
        return self._folded[node, state]

    def without_plumbing(self, node: int) -> int:
        """The stack at `node` with only its plumbing folded away."""
        return self._without_plumbing[node] or self._leaf_alone(node)

    def _fold(self, node: int, state: str) -> int:
        node = self.without_plumbing(self._fold_pool(node, state))
        node = self._below_hosts[node] or self._leaf_alone(node)
        if state in WAITING_STATES:  # the state says all that the C library's frames would
            node = self._pools.outside_system[node] or node
        node = self._fold_overhead(node, state)
        shown = abs(self._without_builtins[self._without_entries[node]])
        return self._without_scaffolding[shown] or self._leaf_alone(node)

    def _leaf_alone(self, node: int) -> int:
        """What a stack keeps if all of it would fold away, so that its time is not lost."""
        return self.tree.with_parent(node, ROOT)

    def _fold_pool(self, node: int, state: str) -> int:
        """Without a thread pool's own frames. If it is the pool that runs, one frame says why."""
        if self._pools.is_idle_worker(node, state):
            return self.tree.child(ROOT, POOL_FRAMES[PoolOverhead.WAITING])
        overhead = self._pools.overhead(node, state)
        if overhead is None:
            return self._without_pools[node] or node
        # A pool's thread may begin in the pool, or in a library that has one of its own.
        callers = self._before(self._pool_entries[node], node)
        return self.tree.child(self._without_pools[callers], POOL_FRAMES[overhead])

    def _fold_overhead(self, node: int, state: str) -> int:
        """Ending in one frame for jitprof's own work, or else a compile, or else an import."""
        tree = self.tree
        is_compile = state == "compiler" or (state and self._compile_calls[node])
        if is_compile:
            node = self._before(self._compilers[node], self._user_frames[node])
        work = self._own_work[node]
        is_own = work or (not is_compile and is_adapter(tree.frames[node]))
        node = self._before(work, node)
        first_import = self._imports[node]
        if not (is_own or is_compile or first_import):
            return node
        overhead = ADAPTING if is_own else COMPILING if is_compile else IMPORTING
        return tree.child(self._before(first_import, node), overhead)

    def _before(self, found: int, otherwise: int) -> int:
        return self.tree.parents[found] if found else otherwise

    def _step_below_host(self, shown: int, node: int) -> int:
        return ROOT if self._is_host(node) else self.tree.with_parent(node, shown)

    def _step_without_entry(self, shown: int, node: int) -> int:
        """Drops the native frames by which a runtime gets to its generated code."""
        is_generated = self.tree.frames[node].kind == "jit"
        return self._without_runtimes[node] if is_generated else self.tree.with_parent(node, shown)

    def _step_without_builtin(self, shown: int, node: int) -> int:
        """Drops a runtime's builtins and the libraries that they call. Callbacks and gaps stay.

        Inside a builtin, the node that is shown is negated.
        """
        tree, is_inside, shown = self.tree, shown < 0, abs(shown)
        if self._is_builtin(node):
            # With no caller to take its time, it has to keep it.
            has_caller = shown and tree.frames[shown].kind != "unknown"
            return -(shown if has_caller else tree.with_parent(node, shown))
        if is_inside:
            frame = tree.frames[node]
            # Some builtins are written as text. Under `-c`, the user's code is text too.
            if _is_library_code(frame) or (frame.file == _TEXT and not self._text_frames[shown]):
                return -shown
        return tree.with_parent(node, shown)


def _is_host(frame: Frame) -> bool:
    if frame.name in _HOSTS:
        return slashed(frame.file).endswith(_HOSTS[frame.name])
    return has_own_role(frame.file, frame.name, OwnRole.HOST)


def _is_import(frame: Frame) -> bool:
    return (frame.file or "").startswith(_IMPORT_SYSTEM)


def _is_scaffolding(frame: Frame) -> bool:
    is_python = frame.kind == "python"
    return is_adapter(frame) or (is_python and (frame.file or "").startswith(_SCAFFOLDING))


def _is_library_code(frame: Frame) -> bool:
    is_installed = frame.kind == "python" and path_in_library(frame.file or "") is not None
    return is_installed or frame.kind == "native"


def _is_jit_or_virtual(frame: Frame) -> bool:
    """These count as the user's, whoever made them."""
    return frame.kind in ("jit", "virtual")


def _has(role: FrameRole) -> Callable[[Frame], bool]:
    return lambda frame: has_role(frame, role)
