"""Parallel regions, and how evenly each one's work falls on its threads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from jitprof.analysis.folding import folding
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, ProcessKey, Stack
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.pools import PoolOverhead, launched_threads, pool_activity

_Site = tuple[str, str | None, int | None]


@dataclass(frozen=True)
class Worker:
    pid: int
    thread_id: int
    working_seconds: float
    spinning_seconds: float
    waiting_seconds: float
    """How much less CPU time it had here than the busiest thread."""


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
    """Each region, the longest first. A nested region's time is not the outer one's too."""
    return [region for region, _ in regions_with_stacks(profile, most_workers)]


def regions_with_stacks(
    profile: Profile, most_workers: int | None = None
) -> list[tuple[Region, list[Stack]]]:
    """As `regions`, with the stacks of each."""
    stacks: defaultdict[_Site, list[tuple[Stack, int]]] = defaultdict(list)
    for stack, site, thread_count in _launched_stacks(profile):
        stacks[site.name, site.file, site.line].append((stack, thread_count))
    found = [(_region(x, own, most_workers), [y for y, _ in own]) for x, own in stacks.items()]
    return sorted(found, key=lambda each: -each[0].seconds)


def _launched_stacks(profile: Profile) -> Iterator[tuple[Stack, Frame, int]]:
    """Each stack in a region, the user's frame that launched it, and its thread count or 0."""
    tree = profile._tree
    if not (tree.has(launched_threads) or tree.has(_is_loop_body)):
        return
    launches, bodies = tree.innermost(launched_threads), tree.innermost(_is_loop_body)
    callers = tree.innermost(lambda frame: frame.kind != "native")
    for stack in profile.stacks:
        if launch := launches[stack._node]:
            caller = callers[folding(tree).node(tree.parents[launch])] or stack._node
            yield stack, tree.frames[caller], launched_threads(tree.frames[launch]) or 0
        elif body := bodies[stack._node]:  # code compiled before profiling has no launch frame
            yield stack, replace(tree.frames[body], line=tree.frames[body].first_line), 0


def _is_loop_body(frame: Frame) -> bool:
    return frame.kind == "jit" and has_role(frame, FrameRole.PARALLEL_LOOP)


def _region(site: _Site, stacks: list[tuple[Stack, int]], most_workers: int | None) -> Region:
    times: defaultdict[tuple[ProcessKey, int], defaultdict[PoolOverhead | None, float]]
    times = defaultdict(lambda: defaultdict(float))
    for stack, _ in stacks:
        activity = pool_activity(stack._tree).overhead(stack._node, stack.state)
        times[stack._process, stack.thread_id][activity] += stack.seconds
    busy = {thread: own[None] + own[PoolOverhead.SPINNING] for thread, own in times.items()}
    longest = max(busy.values())
    workers = [
        Worker(
            process.pid,
            thread,
            own[None],
            own[PoolOverhead.SPINNING],
            longest - busy[process, thread],
        )
        for (process, thread), own in times.items()
    ]
    workers.sort(key=lambda worker: -worker.working_seconds)
    working = sum(worker.working_seconds for worker in workers)
    # If the line ran with several thread counts, the smallest never understates the balance.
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
