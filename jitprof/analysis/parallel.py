"""Parallel regions, and how evenly each one's work falls on its threads."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jitprof.analysis.folding import user_frames
from jitprof.model.profile import Frame, ProcessKey, Profile, Stack
from jitprof.symbols.pools import Chore, chore_of, innermost_launch, launched_threads

_LOOP_BODY = ".<parallel loop>"

_Site = tuple[str, str | None, int | None]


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
