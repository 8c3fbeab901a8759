"""Each thread's samples in time order, with stacks as the options show them."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, islice

from jitprof.analysis.options import Options
from jitprof.loading.foreign.imported import is_imported
from jitprof.model.profile import Profile
from jitprof.model.stacks import ProcessKey, Stack
from jitprof.model.timeline import ThreadSamples, ThreadTimeline

NS_PER_UNIT = {"seconds": 1e9, "count": 1e6}
"""Formats that take counts take them in the place of milliseconds."""

ThreadKey = tuple[ProcessKey, int]


def thread_of(stack: Stack) -> ThreadKey:
    return stack._process, stack.thread_id


def shown_threads(
    profile: Profile, options: Options, threads: Sequence[ThreadSamples]
) -> tuple[list[ThreadSamples], list[list[Stack]]]:
    """`threads` with `options` applied, and likewise the stacks of each thread without times."""
    timed = {thread_of(each.stacks[0]) for each in threads}
    untimed = defaultdict(list)
    for stack in profile.stacks:
        if thread_of(stack) not in timed:
            untimed[thread_of(stack)].append(stack)
    stacks = tuple(chain(*(each.stacks for each in threads), *untimed.values()))
    shown = iter(options.apply(replace(profile, stacks=stacks)).stacks)
    return (
        [each._replace(stacks=list(islice(shown, len(each.stacks)))) for each in threads],
        [list(islice(shown, len(each))) for each in untimed.values()],
    )


def timelines(profile: Profile, options: Options) -> Iterator[ThreadTimeline]:
    """One at a time, and none empty. The stacks of a thread without times are laid end to end."""
    timed, untimed = shown_threads(profile, options, profile._thread_samples)
    yield from (line for each in timed if (line := each.timeline()).ends_ns)
    for stacks in untimed:
        lengths = array("q", (round(x.seconds * NS_PER_UNIT[profile.unit]) for x in stacks))
        indices, ends = array("I", range(len(stacks))), array("q", accumulate(lengths))
        yield ThreadTimeline(stacks, 0, indices, ends, lengths)


def timeline_origin(profile: Profile) -> float:
    """When the earliest recording began, selected or not, in seconds since the epoch."""
    if not profile._runs:
        return 0.0
    # A foreign file does not know how long after the earliest it began.
    run = min(profile._runs, key=lambda run: (is_imported(run), run.started))
    selected_from = (profile._selection and profile._selection.start) or 0
    return run.started - max(run._began_ns * 1e-9, selected_from)
