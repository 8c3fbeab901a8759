"""The running time: what is left without compiling and importing. Every share is of that."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from operator import not_

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, folding
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import WAITING_STATES, Frame, Stack

OVERHEADS = (COMPILING, IMPORTING, ADAPTING)


def overhead_of(stack: Stack) -> Frame | None:
    """Which of `OVERHEADS` an unfolded stack is in, or None if it is running time."""
    tree = stack._tree
    return tree.derived(_overhead_at)(folding(tree).node(stack._node, stack.state))


def overheads_of(profile: Profile) -> Sequence[Frame | None]:
    """`overhead_of` each of its stacks."""
    return profile._derived(_overheads_of)


def running(profile: Profile) -> Profile:
    """An unfolded `profile` with only the stacks and code samples of its running time."""
    return profile._derived(_running)


def busy_stacks(profile: Profile) -> list[Stack]:
    """Those of the running time, without waits and idle thread pools."""
    return list(filter(is_busy, running(profile).stacks))


def is_busy(stack: Stack) -> bool:
    """False for a wait, and for a pool's thread that spins with no work to wait for."""
    tree, state = stack._tree, stack.state
    is_idle_pool = state == "spin" and not tree.parents[folding(tree).node(stack._node, state)]
    return not (is_idle_pool or state in WAITING_STATES)


def seconds_by_overhead(stacks: Iterable[Stack]) -> defaultdict[Frame | None, float]:
    """The time of unfolded stacks by `overhead_of`."""
    seconds: defaultdict[Frame | None, float] = defaultdict(float)
    for stack in stacks:
        seconds[overhead_of(stack)] += stack.seconds
    return seconds


def _overhead_at(tree: CallTree[Frame]) -> Callable[[int], Frame | None]:
    return tree.by_frame(lambda frame: frame if frame in OVERHEADS else None)


def _overheads_of(profile: Profile) -> Sequence[Frame | None]:
    tree = profile._tree
    return list(map(tree.derived(_overhead_at), folding(tree).nodes(profile.stacks)))


def _running(profile: Profile) -> Profile:
    return replace(
        profile,
        stacks=tuple(compress(profile.stacks, map(not_, overheads_of(profile)))),
        _code_samples=tuple(each for each in profile._code_samples if not overhead_of(each.stack)),
    )
