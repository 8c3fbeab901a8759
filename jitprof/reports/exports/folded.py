"""Folded stacks, the input of flame-graph tools: `main;solve_[j];dgemm 42`."""

import re
from collections import defaultdict
from functools import cache

from jitprof.analysis.options import Options
from jitprof.errors import printable
from jitprof.model.profile import Frame, Profile

# flamegraph.pl reads the first as a second count, and the other as a mark.
_ENDS_IN_A_NUMBER = re.compile(r" (?=\d++\.?\d*+ *+$)")
_ENDS_IN_A_MARK = re.compile(r"_(?=\[[kwij]\]$)")


def export(profile: Profile, options: Options) -> bytes:
    return "".join(folded_lines(options.apply(profile))).encode(errors="backslashreplace")


def folded_lines(profile: Profile) -> list[str]:
    """One line per distinct path, counted in sampling periods: a sample can weigh several."""
    if not profile.seconds:
        return []
    label = cache(_label)
    seconds: defaultdict[str, float] = defaultdict(float)
    for stack in profile.stacks:
        seconds[";".join(map(label, stack.frames))] += stack.seconds
    rate = max((run.rate for run in profile._runs), default=0) or profile.samples / profile.seconds
    if profile.unit == "count":
        rate = 1
    return [f"{path} {max(1, round(seconds[path] * rate))}\n" for path in sorted(seconds)]


def _label(frame: Frame) -> str:
    name = printable(frame.name).replace(";", ":").strip() or "[no name]"
    if frame.inlined:
        return f"{name}_[i]"
    if frame.kind == "jit":
        return f"{name}_[j]"
    return _ENDS_IN_A_MARK.sub(" ", _ENDS_IN_A_NUMBER.sub("_", name))
