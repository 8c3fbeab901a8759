"""The processes view: how the time is shared among processes, and what each does most."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.process_names import program_name, worker_name
from jitprof.analysis.states import seconds_by_state
from jitprof.loading.foreign.imported import FOLDED
from jitprof.model.profile import Function, Profile, Run, Unit
from jitprof.model.stacks import ProcessKey, Stack
from jitprof.reports.layout import text
from jitprof.reports.tables import USUAL_ROWS, Column, numeric_columns, share_cells, table
from jitprof.reports.views.flat import ranked
from jitprof.reports.views.threads import ACTIVITY_COLUMNS, activity_cells


@dataclass(frozen=True)
class Process:
    pid: int
    host: str | None
    command: str | None
    worker: str | None
    threads: int
    samples: int
    lost: int
    seconds: float
    unsampled_seconds: float
    duration: float
    states: dict[str, float]
    hottest: Function | None


@dataclass(frozen=True)
class Processes:
    seconds: float
    processes: Sequence[Process]
    omitted: int
    unit: Unit = "seconds"

    def draw(self, width: int | None) -> Iterator[Text]:
        has_hosts = len({process.host for process in self.processes}) > 1
        columns = [
            *numeric_columns(self.unit, "share", "pid", "threads"),
            *[Column("host")] * has_hosts,
            Column("program"),
            *ACTIVITY_COLUMNS,
        ]
        yield from table(columns, [self._row(each, has_hosts) for each in self.processes], width)
        if self.omitted:
            yield text(f"{self.omitted:,} more; --limit shows them", "dim")

    def _row(self, process: Process, has_hosts: bool) -> list[Text]:
        return [
            *share_cells(process.seconds, self.seconds, self.unit),
            text(str(process.pid or "-"), "dim"),
            text(str(process.threads or "-"), "dim"),
            *[text(process.host or "")] * has_hosts,
            text(worker_name(process.worker) or program_name(process.command)),
            *activity_cells(process.states, process.seconds, process.hottest),
        ]


def processes(profile: Profile, options: Options) -> Processes:
    stacks: defaultdict[ProcessKey, list[Stack]] = defaultdict(list)
    runs: defaultdict[ProcessKey, list[Run]] = defaultdict(list)
    for stack in options.apply(profile).stacks:
        stacks[stack._process].append(stack)
    for run in profile._runs:
        runs[run.process].append(run)
    own = {key: Profile(tuple(stacks[key]), tuple(runs[key])) for key in [*runs, *stacks]}
    shown = sorted(own, key=lambda key: -own[key].seconds)[: options.rows(USUAL_ROWS)]
    rows = [_process(key, own[key]) for key in shown]
    return Processes(profile.seconds, rows, len(own) - len(shown), profile.unit)


def _process(key: ProcessKey, own: Profile) -> Process:
    is_folded = any(run.clock == FOLDED for run in own._runs)  # so its threads are not known
    return Process(
        pid=key.pid,
        host=key.host or None,
        command=next((run.info.get("command") for run in own._runs), None),
        worker=next((run.info.get("worker") for run in own._runs), None),
        threads=0 if is_folded else len({stack.thread_id for stack in own.stacks}),
        samples=own.samples,
        lost=own.lost,
        seconds=own.seconds,
        unsampled_seconds=own.unsampled_seconds,
        duration=own.duration,
        states=seconds_by_state(own.stacks),
        hottest=next(iter(ranked(own)), None),
    )
