"""Sums of samples over a span of time. Their size does not grow with that time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jitprof.analysis.folding import fold
from jitprof.model.profile import Profile
from jitprof.model.stacks import WAITING_STATES, Frame, FunctionKey, function_key

_MOST_SITES = 4000

Site = tuple[FunctionKey, int | None]
"""A function, with one of its lines or its first."""
ThreadKey = tuple[int, str]


def _seconds() -> defaultdict[Any, float]:
    return defaultdict(float)


@dataclass
class Times:
    """Self and total seconds by site. Once there are too many, the coldest are dropped."""

    own: defaultdict[Site, float] = field(default_factory=_seconds)
    total: defaultdict[Site, float] = field(default_factory=_seconds)

    def add(self, other: "Times") -> None:
        _add(self.own, other.own)
        _add(self.total, other.total)
        if len(self.total) > _MOST_SITES:
            for site in sorted(self.total, key=self.total.__getitem__)[: -_MOST_SITES // 2]:
                del self.total[site]
                self.own.pop(site, None)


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
    by_thread: defaultdict[tuple[ThreadKey, FunctionKey], float] = field(default_factory=_seconds)

    def add(self, other: "Sums", with_threads: bool) -> None:
        self.elapsed += other.elapsed
        self.cpu_seconds += other.cpu_seconds
        self.seconds += other.seconds
        self.samples += other.samples
        self.functions.add(other.functions)
        self.lines.add(other.lines)
        if with_threads:
            _add(self.states, other.states)
            _add(self.running, other.running)
            _add(self.by_thread, other.by_thread)


def sums_of(profile: Profile, elapsed: float, cpu_seconds: float, has_waits: bool) -> Sums:
    """The sums of an unfolded profile that covers `elapsed` seconds."""
    sums, folded = Sums(elapsed, cpu_seconds, profile.seconds, profile.samples), fold(profile)
    sums.functions = _times(folded, lambda frame: (function_key(frame), frame.first_line))
    sums.lines = _times(folded, lambda frame: (function_key(frame), frame.line))
    for stack in folded.stacks:
        thread = stack.thread_id, stack.thread_name
        is_wait = has_waits and stack.state in WAITING_STATES
        sums.states[stack.state] += stack.seconds
        sums.running[thread] += 0.0 if is_wait else stack.seconds
        sums.by_thread[thread, function_key(stack._leaf)] += stack.seconds
    return sums


def sum_of(parts: Iterable[Sums], with_threads: bool = True) -> Sums:
    whole = Sums()
    for part in parts:
        whole.add(part, with_threads)
    return whole


def _times(profile: Profile, site_of: Callable[[Frame], Site]) -> Times:
    times, weights = Times(), [(stack._node, stack.seconds) for stack in profile.stacks]
    for site, (own, total) in profile._tree.totals(weights, site_of).items():
        times.total[site] = total
        if own:
            times.own[site] = own
    return times


def _add(seconds: defaultdict[Any, float], more: Mapping[Any, float]) -> None:
    for key, each in more.items():
        seconds[key] += each
