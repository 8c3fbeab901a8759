"""Reducing a profile to the user's code. Frames fold away; time never does."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitprof.analysis.adapters import is_adapter, own_work_starts
from jitprof.analysis.owners import owners
from jitprof.analysis.places import path_in_library
from jitprof.base.own_code import OwnRole, has_own_role
from jitprof.base.paths import slashed
from jitprof.model.call_tree import ROOT, Base, CallTree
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
_FOLDED_STATES = ("compiler", *WAITING_STATES)
_FOLDED_ROLES = FrameRole.COMPILE_CALL, FrameRole.ENTRY, FrameRole.BUILTIN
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
        self._special_frames = tree.innermost(_is_special)
        self._pools = pool_activity(tree)
        self._without_pools = tree.without(is_pool_code)
        self._pool_entries = tree.outermost(
            is_pool_code, below=lambda frame: frame.kind != "native"
        )
        self._without_plumbing = tree.without(lambda frame: frame.plumbing)
        self._below_hosts = tree.transduce(tree, None, _step_below_host).nodes
        self._compile_calls = tree.innermost(_has(FrameRole.COMPILE_CALL))
        # A kernel can call back into Python and compile there, so this starts after the last one.
        self._compilers = tree.outermost(_has(FrameRole.COMPILER_FRONT), below=_is_jit_or_virtual)
        self._user_frames = tree.innermost(owners(tree).is_users)
        self._own_work = own_work_starts(tree)
        # An import may run the user's own modules, or anyone's kernels and zones. Those stay.
        self._imports = tree.outermost(_is_import, below=owners(tree).is_users)
        without_runtimes = tree.without(_has(FrameRole.ENTRY))
        self._without_entries = tree.transduce(tree, None, _step_past_entry, without_runtimes).nodes
        self._without_builtins = tree.transduce(tree, _Shown(), _step_without_builtin).nodes
        self._without_scaffolding = tree.without(_is_scaffolding)

    def node(self, node: int, state: str = "") -> int:
        """The stack at `node` as the default views have it. Only the root folds to the root.

        Plumbing is gone, and so are a runtime's builtins, whose time falls to the calling line. A
        library's import is one frame and so, given the stack's `state`, is a compile. So is an
        adapter's own work.
        """
        if not (state in _FOLDED_STATES or self._special_frames[node]):
            return self.without_plumbing(node)
        if (node, state) not in self._folded:
            self._folded[node, state] = node and self._fold(node, state)
        return self._folded[node, state]

    def nodes(self, stacks: Iterable[Stack]) -> list[int]:
        """The `node` of each, in its state."""
        fold = self.node
        return [fold(each._node, each.state) for each in stacks]

    def without_plumbing(self, node: int) -> int:
        """The stack at `node` with only its plumbing folded away."""
        return self._without_plumbing[node] or self._leaf_alone(node)

    def _fold(self, node: int, state: str) -> int:
        node = self.without_plumbing(self._fold_pool(node, state))
        node = self._below_hosts[node] or self._leaf_alone(node)
        if state in WAITING_STATES:  # the state says all that the C library's frames would
            node = self._pools.outside_system[node] or node
        node = self._fold_overhead(node, state)
        shown = self._without_builtins[self._without_entries[node]]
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


class _Shown(NamedTuple):
    """What a stack has kept so far."""

    is_in_builtin: bool = False
    has_caller: bool = False
    """Whether it ends in a frame that is no gap."""
    has_text: bool = False


def _step_below_host(_: None, frame: Frame) -> tuple[None, Base, Sequence[Frame]]:
    return (None, Base.START, ()) if _is_host(frame) else (None, Base.CALLER, (frame,))


def _step_past_entry(_: None, frame: Frame) -> tuple[None, Base, Sequence[Frame]]:
    """Drops the native frames by which a runtime gets to its generated code."""
    return (None, Base.ANCHOR, ()) if frame.kind == "jit" else (None, Base.CALLER, (frame,))


def _step_without_builtin(shown: _Shown, frame: Frame) -> tuple[_Shown, Base, Sequence[Frame]]:
    """Drops a runtime's builtins and the libraries that they call. Callbacks and gaps stay."""
    is_builtin, is_text = has_role(frame, FrameRole.BUILTIN), frame.file == _TEXT
    # With no caller to take its time, a builtin has to keep it.
    if is_builtin and shown.has_caller:
        return shown._replace(is_in_builtin=True), Base.CALLER, ()
    # Some builtins are written as text. Under `-c`, the user's code is text too.
    is_part = not is_builtin and shown.is_in_builtin
    if is_part and (_is_library_code(frame) or (is_text and not shown.has_text)):
        return shown, Base.CALLER, ()
    after = _Shown(is_builtin, frame.kind != "unknown", shown.has_text or is_text)
    return after, Base.CALLER, (frame,)


def _is_special(frame: Frame) -> bool:
    """A stack with no such frame loses only its plumbing, and so can skip the other passes."""
    is_runtimes = any(has_role(frame, role) for role in _FOLDED_ROLES)
    return is_runtimes or any(
        x(frame) for x in (is_pool_code, _is_host, _is_import, _is_scaffolding)
    )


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
