"""Folded stacks, the input of flame-graph tools: `main;solve_[j];dgemm 42`."""

import re
from collections import defaultdict
from collections.abc import Iterator

from jitprof.analysis.options import Options
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.reports.exports.limits import checked_sizes
from jitprof.reports.exports.names import name_of

# flamegraph.pl reads the first as a second count, and the other as a mark.
_ENDS_IN_A_NUMBER = re.compile(r" (?=\d++\.?\d*+ *+$)")
_ENDS_IN_A_MARK = re.compile(r"_(?=\[[kwij]\]$)")


def export(profile: Profile, options: Options) -> Iterator[bytes]:
    """Line by line, since deep stacks make far more text than the profile takes memory."""
    return (line.encode(errors="backslashreplace") for line in folded_lines(options.apply(profile)))


def folded_lines(profile: Profile) -> Iterator[str]:
    """One line per distinct path, sorted, and counted in periods: a sample can weigh several."""
    if not profile.seconds:
        return iter(())
    # A caller's label ends in ";" and a leaf's does not, so sorted siblings give sorted lines.
    tree, labels = profile._tree, CallTree[str]()
    callers, label = tree.rewrite(labels, lambda frame: f"{_label(frame)};"), tree.by_frame(_label)
    seconds: defaultdict[int, float] = defaultdict(float)
    for stack in profile.stacks:
        caller = callers[tree.parents[stack._node]]
        seconds[labels.child(caller, label(stack._node))] += stack.seconds
    checked_sizes(labels, seconds, len)
    rate = max((run.rate for run in profile._runs), default=0) or profile.samples / profile.seconds
    if profile.unit == "count":
        rate = 1
    order = labels.depth_first(seconds, labels.frames.__getitem__)
    nodes = map(order.nodes.__getitem__, sorted(order.leaves))
    return (f"{''.join(labels.path(x))} {max(1, round(seconds[x] * rate))}\n" for x in nodes)


def _label(frame: Frame) -> str:
    name = name_of(frame).replace(";", ":")
    if frame.inlined:
        return f"{name}_[i]"
    if frame.kind == "jit":
        return f"{name}_[j]"
    return _ENDS_IN_A_MARK.sub(" ", _ENDS_IN_A_NUMBER.sub("_", name))
