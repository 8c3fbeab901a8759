"""Each thread's samples in time order, with stacks as the options show them."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, chain, islice

from jitprof.analysis.options import Options
from jitprof.loading.foreign.imported import is_imported
from jitprof.model.profile import Profile
from jitprof.model.stacks import ProcessKey, Stack
from jitprof.model.timeline import ThreadTimeline

NS_PER_UNIT = {"seconds": 1e9, "count": 1e6}
"""Formats that take counts take them in the place of milliseconds."""

ThreadKey = tuple[ProcessKey, int]


def thread_of(stack: Stack) -> ThreadKey:
    return stack._process, stack.thread_id


def untimed_stacks(profile: Profile) -> list[list[Stack]]:
    """The stacks of each thread whose samples have no times."""
    timed = {thread_of(each.stacks[0]) for each in profile._thread_samples}
    untimed = defaultdict(list)
    for stack in profile.stacks:
        if thread_of(stack) not in timed:
            untimed[thread_of(stack)].append(stack)
    return list(untimed.values())


def timelines(profile: Profile, options: Options) -> Iterator[ThreadTimeline]:
    """One at a time, and none empty. The stacks of a thread without times are laid end to end."""
    timed, untimed = profile._thread_samples, untimed_stacks(profile)
    shown = iter(options.shown(profile, chain(*(each.stacks for each in timed), *untimed)))
    for each in timed:
        line = each._replace(stacks=list(islice(shown, len(each.stacks)))).timeline()
        yield from [line] * bool(line.ends_ns)
    for stacks in (list(islice(shown, len(each))) for each in untimed):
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
