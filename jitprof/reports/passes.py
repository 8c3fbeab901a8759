"""The passes over a call tree that several reports share."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from jitprof.model.call_tree import Base, CallTree, NodeColumn
from jitprof.model.stacks import Frame

K = TypeVar("K", bound=Hashable)
S = TypeVar("S", bound=Hashable)
# Each further call copies those before it, so a longer chain goes on in a new machine frame.
_MOST_INLINED = 128

MachineFrame = tuple[Frame, ...]
"""A frame, and the calls that were inlined into it."""


def largest_first(*seconds: float) -> list[float]:
    """A sort key under which sums that differ only by their order of addition are equal."""
    return [-round(each, 10) for each in seconds]


def as_calls(
    tree: CallTree[Frame],
    into: CallTree[K],
    as_caller: Callable[[Frame], S],
    call: Callable[[S | None, Frame], K],
) -> NodeColumn:
    """Each path as a node of `into`, with `call(as_caller(the frame before), frame)` for a frame.

    An outermost frame has None for its caller.
    """
    start: S | None = None
    return tree.transduce(
        into, start, lambda caller, frame: (as_caller(frame), Base.CALLER, [call(caller, frame)])
    ).nodes


def as_machine_frames(tree: CallTree[Frame], into: CallTree[MachineFrame]) -> NodeColumn:
    """Each path as a node of `into`, in which a frame and its inlined calls are one."""
    inlined = {frame.kind: frame for frame in tree.distinct_frames if frame.inlined}.values()

    def step(host: MachineFrame, frame: Frame) -> tuple[MachineFrame, Base, Sequence[MachineFrame]]:
        is_merged = 0 < len(host) <= _MOST_INLINED and is_inlined(host[-1], frame)
        merged = (*host, frame) if is_merged else (frame,)
        # Forgetting what cannot be a host keeps the states few.
        state = merged if any(is_inlined(frame, each) for each in inlined) else ()
        return state, Base.CALLERS_CALLER if is_merged else Base.CALLER, [merged]

    return tree.transduce(into, tuple[Frame, ...](), step).nodes


def is_inlined(caller: Frame | None, frame: Frame) -> bool:
    """Whether a frame shares its caller's machine frame.

    False if what it was inlined into has been folded away, leaving, say, a Python caller.
    """
    return frame.inlined and caller is not None and caller.kind in ("jit", "native", frame.kind)
