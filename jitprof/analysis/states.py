"""Time by state."""

from collections import defaultdict
from collections.abc import Iterable

from jitprof.model.stacks import Stack


def seconds_by_state(stacks: Iterable[Stack]) -> dict[str, float]:
    """The seconds of these stacks by their threads' state, the largest first."""
    seconds: defaultdict[str, float] = defaultdict(float)
    for stack in stacks:
        seconds[stack.state] += stack.seconds
    return dict(sorted(seconds.items(), key=lambda item: -item[1]))
