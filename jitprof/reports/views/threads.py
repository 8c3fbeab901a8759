"""The threads view: how the time is shared among threads, and what each does most."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.states import seconds_by_state
from jitprof.model.profile import Function, ProcessKey, Profile, Stack, Unit
from jitprof.reports.layout import Column, coloured, omission, percent, table, text
from jitprof.reports.units import amount
from jitprof.reports.views.flat import ranked

_USUAL_ROWS = 40


@dataclass(frozen=True)
class Thread:
    pid: int
    thread_id: int
    thread_name: str
    samples: int
    seconds: float
    states: dict[str, float]
    hottest: Function


@dataclass(frozen=True)
class Threads:
    seconds: float
    threads: Sequence[Thread]
    omitted: int
    unit: Unit = "seconds"

    def draw(self, width: int | None) -> Iterator[Text]:
        columns = [
            *(Column(title, numeric=True) for title in (self.unit, "share", "pid", "thread")),
            *(Column(title) for title in ("name", "main state", "hottest function")),
        ]
        yield from table(columns, [self._row(thread) for thread in self.threads], width)
        yield from omission(self.omitted, "thread")

    def _row(self, thread: Thread) -> list[Text]:
        state, state_seconds = next(iter(thread.states.items()))
        return [
            text(amount(thread.seconds, self.unit)),
            text(percent(thread.seconds, self.seconds)),
            text(str(thread.pid or "-"), "dim"),
            text(str(thread.thread_id or "-"), "dim"),
            text(thread.thread_name),
            coloured(f"{state} {percent(state_seconds, thread.seconds)}", state),
            coloured(thread.hottest.name, thread.hottest.kind),
        ]


def threads(profile: Profile, options: Options) -> Threads:
    stacks: defaultdict[tuple[ProcessKey, int, str], list[Stack]] = defaultdict(list)
    for stack in options.apply(profile).stacks:
        stacks[stack._process, stack.thread_id, stack.thread_name].append(stack)
    found = [_thread(identity, Profile(tuple(own))) for identity, own in stacks.items()]
    found.sort(key=lambda thread: -thread.seconds)
    shown = found[: options.rows(_USUAL_ROWS)]
    return Threads(profile.seconds, shown, len(found) - len(shown), profile.unit)


def _thread(identity: tuple[ProcessKey, int, str], own: Profile) -> Thread:
    return Thread(
        identity[0].pid,
        *identity[1:],
        own.samples,
        own.seconds,
        seconds_by_state(own.stacks),
        ranked(own)[0],
    )
