"""The calls that a benchmark's recording holds, and which of its samples are theirs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from jitprof.analysis.compiles import is_own_recompile
from jitprof.errors import RecordingError
from jitprof.model.profile import Profile
from jitprof.model.stacks import Stack
from jitprof.recording.info import number_in
from jitprof.recording.rounds import CALLS_KEY, Round

FEWEST_ROUNDS = 3
"""Fewer rounds say too little of their spread."""

_RUNNERS = ("_time_calls", "BenchmarkFixture._make_runner.<locals>.runner")


def calls_in(profile: Profile) -> int:
    """How many calls a benchmark's profile holds, or 0 if they were not counted."""
    if len(profile._runs) != 1:
        return 0
    [run] = profile._runs
    calls = number_in(run.info.get(CALLS_KEY, "0"))
    if calls is None:
        raise RecordingError(f"{run.path} is damaged: its count of calls is not a number")
    return calls


def rounds_in(profile: Profile) -> Sequence[Round]:
    """A benchmark's rounds; empty if no reference work was timed."""
    return profile._runs[0].rounds if len(profile._runs) == 1 else ()


def counted_stacks(profile: Profile) -> tuple[Stack, ...]:
    """The stacks to compare: not jitprof's recompile, nor what a harness does between its calls."""
    stacks = profile.stacks
    if calls_in(profile):
        in_runner = profile._tree.innermost(lambda frame: frame.name in _RUNNERS)
        callers = {x.thread_id for x in stacks if in_runner[x._node]}
        stacks = tuple(
            x for x in stacks if in_runner[x._node] or x.thread_id not in callers or not x.complete
        )
    return tuple(x for x in stacks if x._node and x.samples and not is_own_recompile(x))


def seconds_by_round(profile: Profile) -> dict[int, list[float]]:
    """Each stack's seconds in each round, by its `id`. A sample that spans rounds is split."""
    rounds = rounds_in(profile)
    if len(rounds) < 2:
        return {}
    started_ns = round(profile._runs[0].started * 1e9)
    edges = [each.end_ns - started_ns for each in rounds[:-1]]
    seconds: defaultdict[int, list[float]] = defaultdict(lambda: [0.0] * len(rounds))
    for line in profile._timeline():
        for index, end, length in zip(
            line.stack_indices, line.ends_ns, line.lengths_ns, strict=True
        ):
            cells, start = seconds[id(line.stacks[index])], end - length
            for at in range(bisect_left(edges, start), bisect_left(edges, end) + 1):
                cut = min(end, edges[at]) if at < len(edges) else end
                cells[at] += (cut - start) * 1e-9
                start = cut
    return dict(seconds)
