"""The threads view: how the time is shared among threads, and what each does most."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.states import seconds_by_state
from jitprof.model.profile import Function, Profile, Unit
from jitprof.model.stacks import ProcessKey, Stack
from jitprof.reports.layout import coloured, percent, text
from jitprof.reports.tables import USUAL_ROWS, Column, numeric_columns, omission, share_cells, table
from jitprof.reports.views.flat import ranked

ACTIVITY_COLUMNS = (Column("main state"), Column("hottest function"))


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
        numbers = numeric_columns(self.unit, "share", "pid", "thread")
        rows = [
            [
                *share_cells(thread.seconds, self.seconds, self.unit),
                text(str(thread.pid or "-"), "dim"),
                text(str(thread.thread_id or "-"), "dim"),
                text(thread.thread_name),
                *activity_cells(thread.states, thread.seconds, thread.hottest),
            ]
            for thread in self.threads
        ]
        yield from table([*numbers, Column("name"), *ACTIVITY_COLUMNS], rows, width)
        yield from omission(self.omitted, "thread")


def threads(profile: Profile, options: Options) -> Threads:
    stacks: defaultdict[tuple[ProcessKey, int, str], list[Stack]] = defaultdict(list)
    for stack in options.apply(profile).stacks:
        stacks[stack._process, stack.thread_id, stack.thread_name].append(stack)
    own = {key: Profile(tuple(rows)) for key, rows in stacks.items()}
    kept = sorted(own.items(), key=lambda item: -item[1].seconds)[: options.rows(USUAL_ROWS)]
    shown = [
        Thread(
            process.pid, id, name, x.samples, x.seconds, seconds_by_state(x.stacks), ranked(x)[0]
        )
        for (process, id, name), x in kept
    ]
    return Threads(profile.seconds, shown, len(own) - len(shown), profile.unit)


def activity_cells(
    states: dict[str, float], seconds: float, hottest: Function | None
) -> list[Text]:
    """The cells under `ACTIVITY_COLUMNS`. `states` has the largest first."""
    if hottest is None:
        return [text("no samples", "dim"), Text()]
    state, part = next(iter(states.items()))
    main_state = coloured(f"{state} {percent(part, seconds)}", state)
    return [main_state, coloured(hottest.name, hottest.kind)]
