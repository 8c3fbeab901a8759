"""Each thread's samples in time order, with stacks as the options show them."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from jitprof.analysis.options import Options
from jitprof.errors import RecordingError
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Frame, Profile, Stack
from jitprof.reports.passes import shown_by_thread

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


def tracks_of(profile: Profile, options: Options) -> tuple[CallTree[Frame], Iterator[Track]]:
    """The tree that the stacks of all tracks share, and the tracks, decoded one at a time."""
    check_length(profile)
    timed, untimed = shown_by_thread(profile, options, [x.stacks for x in profile._thread_samples])

    def tracks() -> Iterator[Track]:
        for stacks, line in zip(timed, profile._timeline(), strict=True):
            if line.ends_ns:
                yield Track(
                    stacks, line.stack_indices, line.ends_ns, line.lengths_ns, line.started_ns
                )
        for stacks in untimed:  # an import has no times, so its stacks are laid end to end
            lengths = array("q", (round(x.seconds * _NS_PER_UNIT[profile.unit]) for x in stacks))
            indices, ends = array("I", range(len(stacks))), array("q", accumulate(lengths))
            yield Track(stacks, indices, ends, lengths, 0)

    return next((stacks[0]._tree for stacks in (*timed, *untimed)), profile._tree), tracks()


def check_length(profile: Profile) -> None:
    """Raises `RecordingError` if the profile's time does not fit in 64 bits of nanoseconds."""
    if profile.seconds * _NS_PER_UNIT[profile.unit] > _MOST_NS:
        length = f"{profile.seconds:.3g} {'s of ' * (profile.unit == 'seconds')}samples"
        raise RecordingError(f"{length} is more than this format holds")
