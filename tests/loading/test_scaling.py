"""Work and memory follow the number of nodes, and not stacks times depth.

Work is counted in executed lines, so nothing here depends on the machine's speed.
"""

import io
import sys
import tracemalloc

import pytest

from jitprof.analysis.options import Options
from jitprof.loading.load import profile_of, sampled_stacks
from jitprof.recording.contents import parse
from jitprof.reports.views.by_name import VIEWS, write_text
from support.recordings import Recording

DEPTHS = 6, 60, 600


def recursion(depth):
    """Each level of `a` calls `b`, which is sampled and allocates. One thread's stack has a gap."""
    rows = [(level, 0, 1) for level in range(depth)] + [(level + 1, 0, 2) for level in range(depth)]
    made = Recording().region(1, "a").region(2, "b").nodes([*rows, (depth, 1, 0)])
    leaves = range(depth + 1, 2 * depth + 1)
    made.samples(*((leaf, leaf) for leaf in leaves)).samples((2 * depth + 1, 1), thread=2)
    return bytes(made.memory(1, *((leaf, 1, 64, 1, 64, 64) for leaf in leaves)).progress(9999))


def summarise(data):
    profile = profile_of([("made", data)])
    write_text(VIEWS["summary"](profile, Options()), io.StringIO())
    assert profile.functions[0].name == "b"
    return profile


def lines_run(data):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        summarise(data)
    finally:
        sys.settrace(earlier)
    return count


def peak_bytes(data):
    tracemalloc.start()
    try:
        summarise(data)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# A dict's size jumps as it grows, so memory has more room.
@pytest.mark.parametrize(("cost", "most"), [(lines_run, 11), (peak_bytes, 15)])
def test_ten_times_the_nodes_cost_ten_times_as_much_to_load_and_summarise(cost, most):
    summarise(recursion(DEPTHS[1]))  # imports, and fills caches
    small, medium, large = (cost(recursion(depth)) for depth in DEPTHS)
    assert large - medium < most * (medium - small)


def test_no_whole_stack_is_listed_until_one_is_asked_for():
    profile = summarise(recursion(60))
    assert not any("frames" in vars(row) for row in (*profile.stacks, *profile.allocations))
    assert sorted(len(row.frames) for row in profile.allocations) == list(range(2, 62))


def test_a_live_recording_keeps_its_nodes_for_later_samples():
    data = recursion(6)
    contents, expected = parse(data, "made"), list(profile_of([("made", data)]).stacks)
    assert sampled_stacks(contents) == sampled_stacks(contents) == expected
