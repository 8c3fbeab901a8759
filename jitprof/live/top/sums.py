"""What `top` knows of a stretch of time. Its size does not grow with that time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from jitprof.analysis.folding import fold
from jitprof.analysis.options import Options
from jitprof.model.profile import WAITING_STATES, Function, FunctionKey, Profile, function_key
from jitprof.reports.views.flat import ranked
from jitprof.reports.views.lines import lines

_MOST_SITES = 4000

Site = tuple[FunctionKey, int | None]
"""A function, with one of its lines or its first."""
ThreadKey = tuple[int, str]


def _seconds() -> defaultdict[Any, float]:
    return defaultdict(float)


@dataclass
class Times:
    own: defaultdict[Site, float] = field(default_factory=_seconds)
    total: defaultdict[Site, float] = field(default_factory=_seconds)

    def note(self, function: Function, line: int | None) -> None:
        key = FunctionKey(
            function.name, function.kind, function.file, function.first_line, function.library
        )
        self.own[key, line] += function.self_seconds
        self.total[key, line] += function.total_seconds

    def add(self, other: "Times") -> None:
        for site, seconds in other.total.items():
            self.own[site] += other.own[site]
            self.total[site] += seconds
        if len(self.total) > _MOST_SITES:
            for site in sorted(self.total, key=self.total.__getitem__)[: -_MOST_SITES // 2]:
                del self.own[site], self.total[site]


@dataclass
class Sums:
    elapsed: float = 0.0
    cpu_seconds: float = 0.0
    seconds: float = 0.0
    """Sampled, over all threads."""
    samples: int = 0
    functions: Times = field(default_factory=Times)
    lines: Times = field(default_factory=Times)
    states: defaultdict[str, float] = field(default_factory=_seconds)
    running: defaultdict[ThreadKey, float] = field(default_factory=_seconds)
    thread_functions: defaultdict[tuple[ThreadKey, FunctionKey], float] = field(
        default_factory=_seconds
    )

    def add(self, other: "Sums", with_threads: bool) -> None:
        self.elapsed += other.elapsed
        self.cpu_seconds += other.cpu_seconds
        self.seconds += other.seconds
        self.samples += other.samples
        self.functions.add(other.functions)
        self.lines.add(other.lines)
        if with_threads:
            for state, seconds in other.states.items():
                self.states[state] += seconds
            for thread, seconds in other.running.items():
                self.running[thread] += seconds
            for key, seconds in other.thread_functions.items():
                self.thread_functions[key] += seconds


def sums_of(profile: Profile, elapsed: float, cpu_seconds: float, has_waits: bool) -> Sums:
    sums = Sums(elapsed, cpu_seconds, profile.seconds, profile.samples)
    folded = fold(profile)
    for function in ranked(folded):
        sums.functions.note(function, function.first_line)
    for line in lines(folded, Options(folded=False, abridged=False)).lines:
        sums.lines.note(line, line.line)
    for stack in folded.stacks:
        thread = stack.thread_id, stack.thread_name
        is_wait = has_waits and stack.state in WAITING_STATES
        sums.states[stack.state] += stack.seconds
        sums.running[thread] += 0.0 if is_wait else stack.seconds
        sums.thread_functions[thread, function_key(stack.frames[-1])] += stack.seconds
    return sums


def sum_of(parts: Iterable[Sums], with_threads: bool = True) -> Sums:
    whole = Sums()
    for part in parts:
        whole.add(part, with_threads)
    return whole
