"""The parallel view: how evenly each parallel region's work falls on its threads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.analysis.parallel import Region, Worker, regions
from jitprof.analysis.places import place
from jitprof.analysis.running import running
from jitprof.base.wording import counted
from jitprof.model.profile import Profile
from jitprof.reports.layout import coloured, percent, text
from jitprof.reports.shares import WithShares, base_of
from jitprof.reports.tables import Column, numeric_columns, omission, table

_USUAL_REGIONS = 10
_USUAL_THREADS = 16
_BAR_WIDTH = 24
_COLUMNS = (
    *numeric_columns("thread", "working", "spinning", "waiting"),
    Column(""),
)


@dataclass(frozen=True)
class Parallel(WithShares):
    regions: Sequence[Region]
    omitted: int
    idle_spinning_seconds: float
    """Of pools that were in no region."""

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self.heading()
        for region in self.regions:
            yield from _draw_region(region, self.run_seconds, width)
            yield Text()
        yield from omission(self.omitted, "region")
        if not self.regions:
            yield text("No parallel region of Numba's was sampled")
        if spinning := self.idle_spinning_seconds:
            share = self.share(spinning)
            yield text(f"Outside regions, thread pools spun for {spinning:.3f} s ({share})")


def parallel(profile: Profile, options: Options) -> Parallel:
    base, profile = base_of(profile), running(profile)
    found = regions(profile, options.rows(_USUAL_THREADS))
    shown = found[: options.rows(_USUAL_REGIONS)]
    spinning = sum((stack.seconds for stack in profile.stacks if stack.state == "spin"), 0.0)
    idle = max(0.0, spinning - sum(region.spinning_seconds for region in found))
    return Parallel(shown, len(found) - len(shown), round(idle, 9), **base)


def _draw_region(region: Region, whole: float, width: int | None) -> Iterator[Text]:
    yield Text.assemble(
        coloured(region.name, "jit"),
        text(f"  {place(region.file, region.line, None)}", "dim"),
        f"  {region.seconds:.3f} s ({percent(region.seconds, whole)}) on ",
        f"{counted(region.thread_count, 'thread')}, balance {region.balance:.2f}",
    )
    yield from table(_COLUMNS, [_row(worker) for worker in region.workers], width)
    yield from omission(region.omitted_workers, "thread")
    if unseen := max(0, region.thread_count - len(region.workers) - region.omitted_workers):
        yield text(f"{counted(unseen, 'thread')} had no sample here", "dim")


def _row(worker: Worker) -> list[Text]:
    times = worker.working_seconds, worker.spinning_seconds, worker.waiting_seconds
    working, spinning = (round(_BAR_WIDTH * time / (sum(times) or 1)) for time in times[:2])
    return [
        text(str(worker.thread_id), "dim"),
        *(text(f"{time:.3f}") for time in times),
        Text.assemble(coloured("#" * working, "jit"), coloured("~" * spinning, "spin")),
    ]
