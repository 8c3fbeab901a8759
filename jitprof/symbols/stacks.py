"""From a recording's nodes, which hold addresses, to a call tree of frames, and their states."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from jitprof.base.paths import library_name
from jitprof.model.call_tree import ROOT, Base, CallTree, Transducer
from jitprof.model.sampled_code import Place, Position
from jitprof.model.stacks import Frame
from jitprof.recording.constants import LAUNCH_CODE, Gap
from jitprof.recording.contents import Contents, Function, GeneratedCode, State
from jitprof.recording.format import GAP_CODE
from jitprof.recording.limits import Expansion
from jitprof.recording.nodes import Address
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.frames import GAP_FRAMES, NOT_RECORDED, FrameResolver
from jitprof.symbols.pools import PoolOverhead, launch_frame, pool_activity

_IMPLIED_STATES = (FrameRole.COLLECTOR, "gc"), (FrameRole.COMPILER, "compiler")
_START_UP_LIBRARIES = (
    *("libc.so", "libc-", "libpthread"),
    *("ntdll.dll", "kernel32.dll", "ucrtbase.dll"),
    *("libdyld.dylib", "libsystem_pthread.dylib"),
)
# Passes search each distinct frame's text, so this many characters count as one more frame.
_TEXT_PER_FRAME = 512

Resolved = tuple[int, str, bool]
"""A node of the tree, with `Stack.state` and `Stack.complete`."""


class _Above(NamedTuple):
    """What the frames of a stack so far mean for the rest of it."""

    is_empty: bool = True
    is_complete: bool = True
    is_start_up: bool = True
    """Whether the thread has not reached its own code yet."""
    implied_state: str = ""
    """The state that a runtime's compiler or collector gives to all that it calls."""
    set_state: str = ""
    """The state that the program or its runtime set, if any."""


_LOST = _Above(is_empty=False, is_complete=False, is_start_up=False)


class StackResolver:
    """Adds the stacks of one recording to `tree`, and their places in generated code to `places`.

    Its methods take the numbers of recorded nodes, and raise `LimitError` past a limit.
    """

    def __init__(
        self,
        contents: Contents,
        tree: CallTree[Frame],
        places: CallTree[Place],
        expansion: Expansion,
    ) -> None:
        self.contents, self.tree, self.places = contents, tree, places
        self._spend = expansion.tree.spend
        self._frames = FrameResolver(contents, expansion)
        self._frames_at = cache(self._find_frames)
        self._as_plumbing = cache(lambda frame: dataclasses.replace(frame, plumbing=True))
        nodes, address = contents.nodes.tree, cache(contents.nodes.address)
        self._stacks = Transducer(nodes, address, tree, _Above(), self._step, spend=self._spend)
        self._places = Transducer(nodes, address, places, False, self._step_in_places)
        self._running = tree.innermost(lambda frame: frame.kind != "virtual")
        self._state_of_leaf = tree.by_frame(self._state_of_frame)
        self._pools = pool_activity(tree)
        self._has_generated_code = GeneratedCode in map(type, contents.code.values())

    def close(self) -> None:
        """Frees its columns now. They are in a cycle, and the collector cannot see their size."""
        vars(self).clear()

    def resolve(self, recorded: Iterable[int]) -> list[Resolved]:
        """Each has at least one frame. Those that differ only in addresses are equal."""
        nodes, state_at, overhead = (
            self._stacks.nodes,
            self._stacks.state,
            self._pools.overhead,
        )
        state_of_leaf, running, found = self._state_of_leaf, self._running, []
        for index in self.contents.nodes.indices(recorded):
            node, above = nodes[index], state_at(index)
            if not node:
                node, above = self.tree.child(ROOT, NOT_RECORDED), _LOST
            _, is_complete, _, implied_state, set_state = above
            # A virtual function takes the state of the code that runs it.
            if not (state := set_state or implied_state):
                is_spinning = overhead(node) is PoolOverhead.SPINNING
                state = "spin" if is_spinning else state_of_leaf(running[node])
            found.append((node, state, is_complete))
        return found

    def set_state(self, recorded: int) -> str:
        """The state that the program or its runtime set, if any."""
        return self._stacks.state(self.contents.nodes.index(recorded)).set_state

    def positions(self, recorded: Sequence[int]) -> dict[int, Position]:
        """For those that have generated code on their paths."""
        if not self._has_generated_code:
            return {}
        indices, places = self.contents.nodes.indices(recorded), self._places
        return {
            number: Position(node, places.state(index))
            for number, index in zip(recorded, indices, strict=True)
            if (node := places.nodes[index])
        }

    def _state_of_frame(self, frame: Frame | None) -> str:
        leaf = frame or NOT_RECORDED
        is_interpreted = leaf.kind == "python" or self._frames.is_interpreter(leaf)
        return "interpreter" if is_interpreted else leaf.kind

    def _step(self, above: _Above, address: Address | None) -> tuple[_Above, Base, list[Frame]]:
        if address is None:
            return _LOST, Base.START, [NOT_RECORDED]
        is_withdrawn, added = address.code in self.contents.withdrawn, list[Frame]()
        if address.is_named_late and not is_withdrawn:
            above = self._extend(above, [GAP_FRAMES[Gap.NATIVE_FRAMES]], added)
        code = self.contents.code.get(address.code)
        if is_withdrawn:
            gap = address._replace(code=GAP_CODE, offset=Gap.UNKNOWN_CODE)
            above = self._extend(above, self._frames_at(gap), added)
        elif isinstance(code, State):
            above = self._extend(above, [NOT_RECORDED], added) if above.is_empty else above
            above = above._replace(set_state=code.name)
        elif address.code == LAUNCH_CODE:
            # A worker between two pieces of work shows its thread's own start below the launch.
            above = self._extend(above, [launch_frame(address.offset)], added)
            above = above._replace(is_start_up=True)
        else:
            above = self._extend(above, self._frames_at(address), added)
        return above, Base.CALLER, added

    def _extend(self, above: _Above, frames: Sequence[Frame], added: list[Frame]) -> _Above:
        """Appends the frames of one recorded node to `added`, as they are to be shown."""
        is_empty, is_complete, is_start_up, implied_state, _ = above
        state, calls_compiler = "", False
        for frame in frames:
            is_start_up = is_start_up and self._starts_threads(frame, is_first=is_empty)
            added.append(self._as_plumbing(frame) if is_start_up else frame)
            is_empty, is_complete = False, is_complete and frame.kind != "unknown"
            for role, name in _IMPLIED_STATES:
                state = name if has_role(frame, role) else state
            calls_compiler = calls_compiler or has_role(frame, FrameRole.COMPILE_CALL)
        state = state or implied_state or ("compiler" if calls_compiler else "")
        return _Above(is_empty, is_complete, is_start_up, state)

    def _step_in_places(
        self, is_interrupted: bool, address: Address | None
    ) -> tuple[bool, Base, Sequence[Place]]:
        """The state says whether the last place was running, and had not made a call."""
        if address is None or address.code in self.contents.withdrawn:
            return False, Base.CALLER, ()
        code = self.contents.code.get(address.code)
        # A region of no size stands for all of an interpreter's own generated code.
        if isinstance(code, GeneratedCode) and code.size > 0:
            return True, Base.CALLER, [Place(self._frames.code(address.code), address.offset)]
        # A virtual function only names the code that runs it.
        is_only_a_name = isinstance(code, Function | State) and not address.is_named_late
        return is_interrupted and is_only_a_name, Base.CALLER, ()

    def _find_frames(self, address: Address) -> Sequence[Frame]:
        code_id, offset, _, mapping = address
        if mapping is not None and code_id == GAP_CODE and offset == Gap.UNKNOWN_CODE:
            return [self._frames.unknown_code_in(mapping)]
        frames = self._frames.frames_at(code_id, offset)
        for frame in frames:
            if (text := len(frame.name) + len(frame.file or frame.library or "")) > _TEXT_PER_FRAME:
                self._spend(text // _TEXT_PER_FRAME)
        return frames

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
    (leaves,) = contents.samples.values()
    resolver = own_resolver(contents)
    ((node, _, _),) = resolver.resolve(leaves)
    return resolver.tree.path(node)
