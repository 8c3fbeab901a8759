"""The running time: what is left without compiling and importing. Every share is of that."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, folding
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, Stack

OVERHEADS = (COMPILING, IMPORTING, ADAPTING)


def overhead_of(stack: Stack) -> Frame | None:
    """Which of `OVERHEADS` an unfolded stack is in, or None if it is running time."""
    return stack._tree.derived(_overheads)(stack._node, stack.state)


def _overheads(tree: CallTree[Frame]) -> Callable[[int, str], Frame | None]:
    at_leaf, folded = tree.by_frame(lambda x: x if x in OVERHEADS else None), folding(tree).node
    return lambda node, state: at_leaf(folded(node, state))


def running(profile: Profile) -> Profile:
    """An unfolded `profile` with only the stacks and code samples of its running time."""
    return replace(
        profile,
        stacks=tuple(each for each in profile.stacks if not overhead_of(each)),
        _code_samples=tuple(each for each in profile._code_samples if not overhead_of(each.stack)),
    )


def seconds_by_overhead(stacks: Iterable[Stack]) -> defaultdict[Frame | None, float]:
    """The time of unfolded stacks by `overhead_of`."""
    seconds: defaultdict[Frame | None, float] = defaultdict(float)
    for stack in stacks:
        seconds[overhead_of(stack)] += stack.seconds
    return seconds
