"""The parallel view: how evenly each parallel region's work falls on its threads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from jitprof.analysis.folding import user_frames
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Frame, ProcessKey, Profile, Stack
from jitprof.reports.layout import Column, coloured, counted, omission, percent, table, text
from jitprof.symbols.pools import Chore, chore_of, innermost_launch, launched_threads

_USUAL_REGIONS = 10
_USUAL_THREADS = 16
_BAR_WIDTH = 24
_LOOP_BODY = ".<parallel loop>"

_Site = tuple[str, str | None, int | None]

_COLUMNS = (
    *(Column(title, numeric=True) for title in ("thread", "working", "spinning", "waiting")),
    Column(""),
)


@dataclass(frozen=True)
class Worker:
    pid: int
    thread_id: int
    working_seconds: float
    spinning_seconds: float
    waiting_seconds: float
    """How much less of the processor it used here than the busiest thread."""


@dataclass(frozen=True)
class Region:
    """The launches from one line."""

    name: str
    file: str | None
    line: int | None
    thread_count: int
    samples: int
    seconds: float
    working_seconds: float
    spinning_seconds: float
    balance: float
    """The mean thread's work over the busiest thread's."""
    workers: Sequence[Worker]
    omitted_workers: int

    def draw(self, whole: float, width: int | None) -> Iterator[Text]:
        yield Text.assemble(
            coloured(self.name, "jit"),
            text(f"  {place(self.file, self.line, None)}", "dim"),
            f"  {self.seconds:.3f} s ({percent(self.seconds, whole)}) on ",
            f"{counted(self.thread_count, 'thread')}, {self.balance:.0%} balanced",
        )
        yield from table(_COLUMNS, [self._row(worker) for worker in self.workers], width)
        yield from omission(self.omitted_workers, "thread")
        if unseen := max(0, self.thread_count - len(self.workers) - self.omitted_workers):
            yield text(f"{counted(unseen, 'thread')} had no sample here", "dim")

    def _row(self, worker: Worker) -> list[Text]:
        times = worker.working_seconds, worker.spinning_seconds, worker.waiting_seconds
        working, spinning = (round(_BAR_WIDTH * time / (sum(times) or 1)) for time in times[:2])
        return [
            text(str(worker.thread_id), "dim"),
            *(text(f"{time:.3f}") for time in times),
            Text.assemble(coloured("#" * working, "jit"), coloured("~" * spinning, "spin")),
        ]


@dataclass(frozen=True)
class Parallel:
    seconds: float
    regions: Sequence[Region]
    omitted: int
    idle_spinning_seconds: float
    """Of pools that were in no region."""

    def draw(self, width: int | None) -> Iterator[Text]:
        for region in self.regions:
            yield from region.draw(self.seconds, width)
            yield Text()
        yield from omission(self.omitted, "region")
        if not self.regions:
            yield text("No parallel region of Numba's was sampled")
        if spinning := self.idle_spinning_seconds:
            share = percent(spinning, self.seconds)
            yield text(f"Outside regions, thread pools spun for {spinning:.3f} s ({share})")


def parallel(profile: Profile, options: Options) -> Parallel:
    found = regions(profile, options.rows(_USUAL_THREADS))
    shown = found[: options.rows(_USUAL_REGIONS)]
    spinning = sum((stack.seconds for stack in profile.stacks if stack.state == "spin"), 0.0)
    idle = max(0.0, spinning - sum(region.spinning_seconds for region in found))
    return Parallel(profile.seconds, shown, len(found) - len(shown), round(idle, 9))


def regions(profile: Profile, most_workers: int | None = None) -> list[Region]:
    """The longest first. A nested region's time is its own, not the outer one's."""
    stacks: defaultdict[_Site, list[tuple[Stack, int]]] = defaultdict(list)
    for stack in profile.stacks:
        if launch := _launch_of(stack):
            site, thread_count = launch
            stacks[site.name, site.file, site.line].append((stack, thread_count))
    found = [_region(site, own, most_workers) for site, own in stacks.items()]
    return sorted(found, key=lambda region: -region.seconds)


def _launch_of(stack: Stack) -> tuple[Frame, int] | None:
    """The user's frame that launched a stack's work, and the threads it asked for, or 0."""
    frames = stack.frames
    if (at := innermost_launch(frames)) is not None:
        callers = [frame for frame in user_frames(frames[:at]) if frame.kind != "native"]
        return (callers or frames)[-1], launched_threads(frames[at]) or 0
    # Code from before the first start does not say who launched it.
    for frame in reversed(frames):
        if frame.kind == "jit" and frame.name.endswith(_LOOP_BODY):
            return replace(frame, line=frame.first_line), 0
    return None


def _region(site: _Site, stacks: list[tuple[Stack, int]], most_workers: int | None) -> Region:
    times: defaultdict[tuple[ProcessKey, int], defaultdict[Chore | None, float]]
    times = defaultdict(lambda: defaultdict(float))
    for stack, _ in stacks:
        times[stack._process, stack.thread_id][chore_of(reversed(stack.frames), stack.state)] += (
            stack.seconds
        )
    longest = max(own[None] + own[Chore.SPINNING] for own in times.values())
    workers = [
        Worker(
            process.pid,
            thread,
            own[None],
            own[Chore.SPINNING],
            longest - (own[None] + own[Chore.SPINNING]),
        )
        for (process, thread), own in times.items()
    ]
    workers.sort(key=lambda worker: -worker.working_seconds)
    working = sum(worker.working_seconds for worker in workers)
    # Of a line that was run with several counts, the least cannot make it look worse than it is.
    thread_count = min(count for _, count in stacks) or len(workers)
    at_best = thread_count * workers[0].working_seconds
    return Region(
        *site,
        thread_count=thread_count,
        samples=sum(stack.samples for stack, _ in stacks),
        seconds=sum(stack.seconds for stack, _ in stacks),
        working_seconds=working,
        spinning_seconds=sum(worker.spinning_seconds for worker in workers),
        balance=min(1.0, working / at_best) if at_best else 1.0,
        workers=workers[:most_workers],
        omitted_workers=len(workers[most_workers:]) if most_workers else 0,
    )
