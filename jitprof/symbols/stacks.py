"""From a recording's nodes, which hold addresses, to a call tree of frames, and their states."""

import dataclasses
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from jitprof.base.paths import library_name
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.sampled_code import Place
from jitprof.model.stacks import Frame
from jitprof.recording.constants import LAUNCH_CODE, Gap
from jitprof.recording.contents import Contents, Function, GeneratedCode, State
from jitprof.recording.format import GAP_CODE
from jitprof.recording.limits import Expansion, check_depth
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.frames import NOT_RECORDED, FrameResolver
from jitprof.symbols.pools import PoolOverhead, launch_frame, pool_activity

_IMPLIED_STATES = (FrameRole.COLLECTOR, "gc"), (FrameRole.COMPILER, "compiler")
_START_UP_LIBRARIES = (
    *("libc.so", "libc-", "libpthread"),
    *("ntdll.dll", "kernel32.dll", "ucrtbase.dll"),
    *("libdyld.dylib", "libsystem_pthread.dylib"),
)
# Passes search each distinct frame's text, so this many characters count as one more frame.
_TEXT_PER_FRAME = 512


class Resolved(NamedTuple):
    """What a recorded node stands for. Those that differ only in addresses share a `node`."""

    node: int = ROOT
    place_node: int = ROOT
    """Its places in generated code, as a node of the resolver's `places`."""
    is_interrupted: bool = False
    """Whether the last of those places was running, and had not made a call."""
    is_complete: bool = True
    is_start_up: bool = True
    """Whether the thread has not reached its own code yet."""
    implied_state: str = ""
    """The state that a runtime's compiler or collector gives to all that it calls."""
    set_state: str = ""
    """The state that the program or its runtime set, if any."""
    depth: int = 0
    """In recorded nodes, so without inlined calls."""


class _Step(NamedTuple):
    """What a recorded node adds to its caller's stack. Many nodes share one."""

    frames: Sequence[Frame]
    numbers: Sequence[int]
    """Those of the frames in the tree."""
    has_gap: bool
    implied_state: str
    calls_compiler: bool
    place: Place | None


class StackResolver:
    """Adds the stacks of one recording to `tree`, and their places in generated code to `places`.

    Each recorded node is resolved once, when it is first needed. With `takes_nodes` it is then
    removed from `contents`, which saves memory if nothing else will read it.
    """

    def __init__(
        self,
        contents: Contents,
        tree: CallTree[Frame],
        places: CallTree[Place],
        expansion: Expansion,
        takes_nodes: bool = False,
    ) -> None:
        self.contents, self.tree, self.places = contents, tree, places
        self._node_at = contents.nodes.pop if takes_nodes else contents.nodes.get
        self._spend = expansion.tree.spend
        self._frames = FrameResolver(contents, expansion)
        self._steps: dict[tuple[int, int], _Step] = {}
        self._resolved = {ROOT: Resolved()}
        self._as_plumbing = cache(lambda frame: dataclasses.replace(frame, plumbing=True))
        self._running = tree.innermost(lambda frame: frame.kind != "virtual")
        self._pools = pool_activity(tree)

    def resolve(self, recorded: int) -> Resolved:
        """A stack of at least one frame. Raises `LimitError` if the recording is past a limit."""
        found = self._resolved.get(recorded) or self._resolve_path(recorded)
        return found if found.node else self._not_recorded()

    def state(self, stack: Resolved) -> str:
        """`Stack.state`, as docs/api.md defines it."""
        if state := stack.set_state or stack.implied_state:
            return state
        if self._pools.overhead(stack.node) is PoolOverhead.SPINNING:
            return "spin"
        # A virtual function takes the state of the code that runs it.
        leaf = self.tree.frames[self._running[stack.node]] or NOT_RECORDED
        is_interpreted = leaf.kind == "python" or self._frames.is_interpreter(leaf)
        return "interpreter" if is_interpreted else leaf.kind

    def _not_recorded(self) -> Resolved:
        return Resolved(self.tree.child(ROOT, NOT_RECORDED), is_complete=False, is_start_up=False)

    def _resolve_path(self, recorded: int) -> Resolved:
        resolved, pending = self._resolved, []
        while recorded not in resolved:
            entry = self._node_at(recorded, None)
            # A parent always comes before its children, so damage cannot make a loop.
            if entry is None or entry.parent >= recorded:
                resolved[recorded] = self._not_recorded()
            else:
                pending.append((recorded, entry))
                recorded = entry.parent
        stack = resolved[recorded]
        check_depth(stack.depth + len(pending))
        for recorded, (_, offset, code_id) in reversed(pending):
            resolved[recorded] = stack = self._below(stack, recorded, code_id, offset)
        return stack

    def _below(self, caller: Resolved, recorded: int, code_id: int, offset: int) -> Resolved:
        """`caller`, extended by one recorded node."""
        contents = self.contents
        if code_id in contents.withdrawn:
            code_id, offset = GAP_CODE, Gap.UNKNOWN_CODE
        elif recorded in contents.named_late:
            caller = self._extend(caller, self._step_at(GAP_CODE, Gap.NATIVE_FRAMES))
        code = contents.code.get(code_id)
        if isinstance(code, State):
            stack = caller if caller.node else self._not_recorded()
            return stack._replace(set_state=code.name, depth=caller.depth + 1)
        if code_id == LAUNCH_CODE:
            # A worker between two pieces of work shows its thread's own start below the launch.
            launch = self._step([launch_frame(offset)])
            return self._extend(caller, launch)._replace(is_start_up=True)
        if code_id == GAP_CODE and offset == Gap.UNKNOWN_CODE and recorded in contents.mappings:
            mapping = contents.mappings[recorded]
            return self._extend(caller, self._step([self._frames.unknown_code_in(mapping)]))
        # A virtual function only names the code that runs it.
        is_interrupted = caller.is_interrupted and isinstance(code, Function)
        return self._extend(caller, self._step_at(code_id, offset), is_interrupted)

    def _extend(self, caller: Resolved, step: _Step, is_interrupted: bool = False) -> Resolved:
        node, place_node, _, is_complete, is_start_up, implied_state, _, depth = caller
        frames, numbers, has_gap, state, calls_compiler, place = step
        self._spend(len(frames))
        if is_start_up:
            for frame in frames:
                is_start_up = is_start_up and self._starts_threads(frame, is_first=node == ROOT)
                node = self.tree.child(node, self._as_plumbing(frame) if is_start_up else frame)
        else:
            for number in numbers:
                node = self.tree.numbered_child(node, number)
        if place:
            place_node, is_interrupted = self.places.child(place_node, place), True
        is_complete = is_complete and not has_gap
        state = state or implied_state or ("compiler" if calls_compiler else "")
        fields = node, place_node, is_interrupted, is_complete, is_start_up, state, "", depth + 1
        return tuple.__new__(Resolved, fields)  # twice as fast as calling the class

    def _step_at(self, code_id: int, offset: int) -> _Step:
        if step := self._steps.get((code_id, offset)):
            return step
        frames, code = self._frames.frames_at(code_id, offset), self.contents.code.get(code_id)
        for frame in frames:
            if (text := len(frame.name) + len(frame.file or frame.library or "")) > _TEXT_PER_FRAME:
                self._spend(text // _TEXT_PER_FRAME)
        # A region of no size stands for all of an interpreter's own generated code.
        has_place = isinstance(code, GeneratedCode) and code.size > 0
        place = Place(self._frames.code(code_id), offset) if has_place else None
        return self._steps.setdefault((code_id, offset), self._step(frames, place))

    def _step(self, frames: Sequence[Frame], place: Place | None = None) -> _Step:
        has_gap, state, calls_compiler = False, "", False
        for frame in frames:
            has_gap |= frame.kind == "unknown"
            state = next((name for role, name in _IMPLIED_STATES if has_role(frame, role)), state)
            calls_compiler |= has_role(frame, FrameRole.COMPILE_CALL)
        numbers = tuple(map(self.tree.number, frames))
        return _Step(frames, numbers, has_gap, state, calls_compiler, place)

    def _starts_threads(self, frame: Frame, is_first: bool) -> bool:
        if frame.library is None or frame.kind == "unknown":
            return False
        in_libc = library_name(frame.library).startswith(_START_UP_LIBRARIES)
        starts_python = frame.name == "main" and "interpreter_code" in self.contents.info
        return is_first or in_libc or frame.plumbing or starts_python


def own_resolver(contents: Contents) -> StackResolver:
    """For this process's own recording, to which no limit applies. It has trees of its own."""
    return StackResolver(contents, CallTree(), CallTree(), Expansion(is_limited=False))


def only_stack(contents: Contents) -> tuple[Frame, ...]:
    """The frames, root first, of a trusted recording that holds exactly one sample."""
    ((leaf,),) = contents.samples.values()
    resolver = own_resolver(contents)
    return resolver.tree.path(resolver.resolve(leaf).node)
