"""The threads view: how the time is shared among threads, and what each does most."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.running import overhead_of
from jitprof.analysis.states import seconds_by_state
from jitprof.model.profile import Profile
from jitprof.model.stacks import ProcessKey, Stack
from jitprof.reports.layout import coloured, text
from jitprof.reports.passes import largest_first
from jitprof.reports.shares import TimedFunction, WithShares, base_of
from jitprof.reports.tables import USUAL_ROWS, Column, numeric_columns, omission, table
from jitprof.reports.views.flat import hottest

ACTIVITY_COLUMNS = (Column("main state"), Column("hottest function"))

K = TypeVar("K")


@dataclass(frozen=True, kw_only=True)
class Activity:
    """What a thread or a process did."""

    samples: int
    seconds: float
    run_seconds: float
    states: dict[str, float]
    run_states: dict[str, float]
    """Both have the largest first."""
    hottest: TimedFunction | None

    def cells(self, view: WithShares) -> list[Text]:
        """Those under `ACTIVITY_COLUMNS`."""
        if self.hottest is None:
            return [text("no samples", "dim"), Text()]
        main = (coloured(f"{x} {view.share(part)}", x) for x, part in self.run_states.items())
        return [next(main, Text()), coloured(self.hottest.name, self.hottest.kind)]


@dataclass(frozen=True)
class Thread(Activity):
    pid: int
    thread_id: int
    thread_name: str


@dataclass(frozen=True)
class Threads(WithShares):
    threads: Sequence[Thread]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        numbers = numeric_columns(self.unit, "share", "pid", "thread")
        rows = [
            [
                *self.cells(thread.run_seconds),
                text(str(thread.pid or "-"), "dim"),
                text(str(thread.thread_id or "-"), "dim"),
                text(thread.thread_name),
                *thread.cells(self),
            ]
            for thread in self.threads
        ]
        yield from self.heading()
        yield from table([*numbers, Column("name"), *ACTIVITY_COLUMNS], rows, width)
        yield from omission(self.omitted, "thread")


def threads(profile: Profile, options: Options) -> Threads:
    stacks: defaultdict[tuple[ProcessKey, int, str], list[Stack]] = defaultdict(list)
    for stack in profile.stacks:
        stacks[stack._process, stack.thread_id, stack.thread_name].append(stack)
    shown = [
        Thread(process.pid, id, name, **activity)
        for (process, id, name), activity in busiest(profile, options, stacks)
    ]
    return Threads(shown, len(stacks) - len(shown), **base_of(profile))


def busiest(
    profile: Profile, options: Options, groups: Mapping[K, Sequence[Stack]]
) -> Iterator[tuple[K, dict[str, Any]]]:
    """The groups of unfolded stacks to show, each with the fields of its `Activity`."""
    running = {key: [x for x in stacks if not overhead_of(x)] for key, stacks in groups.items()}
    seconds = {
        key: [sum((x.seconds for x in stacks), 0.0) for stacks in (running[key], groups[key])]
        for key in groups
    }
    for key in sorted(groups, key=lambda x: largest_first(*seconds[x]))[: options.rows(USUAL_ROWS)]:
        activity = {
            "samples": sum(each.samples for each in groups[key]),
            "seconds": seconds[key][1],
            "run_seconds": seconds[key][0],
            "states": seconds_by_state(groups[key]),
            "run_states": seconds_by_state(running[key]),
            "hottest": hottest(profile, options, groups[key]),
        }
        yield key, activity
