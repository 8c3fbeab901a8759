"""The processes view: how the time is shared among processes, and what each does most."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.process_names import program_name, worker_name
from jitprof.loading.foreign.imported import FOLDED
from jitprof.model.profile import Profile, Run
from jitprof.model.stacks import ProcessKey, Stack
from jitprof.reports.layout import text
from jitprof.reports.shares import WithShares, base_of
from jitprof.reports.tables import Column, numeric_columns, table
from jitprof.reports.views.threads import ACTIVITY_COLUMNS, Activity, busiest


@dataclass(frozen=True)
class Process(Activity):
    pid: int
    host: str | None
    command: str | None
    worker: str | None
    threads: int
    lost: int
    unsampled_seconds: float
    duration: float


@dataclass(frozen=True)
class Processes(WithShares):
    processes: Sequence[Process]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        has_hosts = len({process.host for process in self.processes}) > 1
        columns = [
            *numeric_columns(self.unit, "share", "pid", "threads"),
            *[Column("host")] * has_hosts,
            Column("program"),
            *ACTIVITY_COLUMNS,
        ]
        yield from self.heading()
        yield from table(columns, [self._row(each, has_hosts) for each in self.processes], width)
        if self.omitted:
            yield text(f"{self.omitted:,} more; --limit shows them", "dim")

    def _row(self, process: Process, has_hosts: bool) -> list[Text]:
        return [
            *self.cells(process.run_seconds),
            text(str(process.pid or "-"), "dim"),
            text(str(process.threads or "-"), "dim"),
            *[text(process.host or "")] * has_hosts,
            text(worker_name(process.worker) or program_name(process.command)),
            *process.cells(self),
        ]


def processes(profile: Profile, options: Options) -> Processes:
    runs: defaultdict[ProcessKey, list[Run]] = defaultdict(list)
    for run in profile._runs:
        runs[run.process].append(run)
    stacks = defaultdict[ProcessKey, list[Stack]](list, {key: [] for key in runs})
    for stack in profile.stacks:
        stacks[stack._process].append(stack)
    rows = [
        _process(key, Profile(tuple(stacks[key]), tuple(runs[key])), activity)
        for key, activity in busiest(profile, options, stacks)
    ]
    return Processes(rows, len(stacks) - len(rows), **base_of(profile))


def _process(key: ProcessKey, own: Profile, activity: dict[str, Any]) -> Process:
    is_folded = any(run.clock == FOLDED for run in own._runs)  # so its threads are not known
    return Process(
        pid=key.pid,
        host=key.host or None,
        command=next((run.info.get("command") for run in own._runs), None),
        worker=next((run.info.get("worker") for run in own._runs), None),
        threads=0 if is_folded else len({stack.thread_id for stack in own.stacks}),
        lost=own.lost,
        unsampled_seconds=own.unsampled_seconds,
        duration=own.duration,
        **activity,
    )
