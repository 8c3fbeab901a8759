"""Each thread's samples in time order, with stacks as the options show them."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from jitprof.analysis.options import Options
from jitprof.errors import RecordingError
from jitprof.model.profile import ProcessKey, Profile, Stack

_MOST_NS = 9e18  # which 64 bits hold
# Formats that take counts take them in the place of milliseconds.
_NS_PER_UNIT = {"seconds": 1e9, "count": 1e6}


class Track(NamedTuple):
    """One thread of one recording. The arrays have a cell for each sample, and are never empty."""

    stacks: Sequence[Stack]
    indices: "array[int]"
    ends_ns: "array[int]"
    lengths_ns: "array[int]"
    started_ns: int
    """What `ends_ns` counts from, itself counted from the start of the earliest recording."""
    is_timed: bool
    """False for an import, which has no times: its stacks are laid end to end, a cell for each."""


def tracks_of(profile: Profile, options: Options) -> Iterator[Track]:
    def shown(stacks: Sequence[Stack]) -> Sequence[Stack]:
        return options.apply(replace(profile, stacks=tuple(stacks))).stacks

    check_length(profile)
    timed = set()
    for line in profile._timeline():
        timed.add(thread_of(line.stacks[0]))
        if line.ends_ns:
            columns = line.stack_indices, line.ends_ns, line.lengths_ns
            yield Track(shown(line.stacks), *columns, line.started_ns, is_timed=True)
    untimed: defaultdict[tuple[ProcessKey, int], list[Stack]] = defaultdict(list)
    for stack in profile.stacks:
        if thread_of(stack) not in timed:
            untimed[thread_of(stack)].append(stack)
    for stacks in untimed.values():
        lengths = array("q", (round(x.seconds * _NS_PER_UNIT[profile.unit]) for x in stacks))
        indices, ends = array("I", range(len(stacks))), array("q", accumulate(lengths))
        yield Track(shown(stacks), indices, ends, lengths, 0, is_timed=False)


def thread_of(stack: Stack) -> tuple[ProcessKey, int]:
    return stack._process, stack.thread_id


def nanoseconds_of(stack: Stack) -> int:
    return round(stack.seconds * 1e9)


def check_length(profile: Profile) -> None:
    if profile.seconds * _NS_PER_UNIT[profile.unit] > _MOST_NS:
        length = f"{profile.seconds:.3g} {'s of ' * (profile.unit == 'seconds')}samples"
        raise RecordingError(f"{length} is more than this format holds")
