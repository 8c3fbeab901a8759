"""Opening recordings as a `Profile`."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from jitprof.errors import UsageError
from jitprof.model import Profile, Run, Stack
from jitprof.recording import format
from jitprof.recording.contents import Contents, Start, parse, read_file
from jitprof.symbols.libraries import NativeNames
from jitprof.symbols.stacks import StackResolver

_NS = 1e-9
_CLOCKS = {format.USED_PERF_EVENT: "perf_event", format.USED_CPU_TIMER: "cpu_timer"}


def load(*paths: str | os.PathLike[str]) -> Profile:
    """The profile in one recording, or the sum of several."""
    if not paths:
        raise UsageError("name at least one recording to load")
    return profile_of((path, read_file(path)) for path in map(os.fsdecode, paths))


def profile_of(recordings: Iterable[tuple[str, bytes]]) -> Profile:
    stacks: list[Stack] = []
    runs = []
    native_names = NativeNames()
    for path, data in recordings:
        contents = parse(data, path)
        assert contents.start is not None
        # A process that died, or has no Python, left its libraries unnamed. They may still be here.
        contents.add_symbols(native_names.find_missing(contents))
        stacks += sampled_stacks(contents)
        runs.append(_run(path, contents, contents.start))
    return Profile(_merged(stacks) if len(runs) > 1 else tuple(stacks), tuple(runs))


def sampled_stacks(contents: Contents) -> list[Stack]:
    resolver = StackResolver(contents)
    samples: Counter[tuple[int, int]] = Counter()
    nanoseconds: Counter[tuple[int, int]] = Counter()
    for (thread, period_ns), counts in contents.samples.items():
        extra_periods = contents.extra_periods[thread, period_ns]
        for node, count in counts.items():
            key = thread, resolver.path_of(node)
            samples[key] += count
            nanoseconds[key] += (count + extra_periods.get(node, 0)) * period_ns
    names = contents.system_thread_names | contents.program_thread_names
    return [
        Stack(
            frames=resolver.frames(path),
            samples=samples[thread, path],
            seconds=time * _NS,
            pid=contents.start.pid if contents.start else 0,
            thread_id=thread,
            thread_name=names.get(thread) or f"thread {thread}",
            state=resolver.state(path),
            complete=resolver.is_complete(path),
        )
        for (thread, path), time in nanoseconds.most_common()
    ]


def _merged(stacks: list[Stack]) -> tuple[Stack, ...]:
    """Two recordings of one process may hold the same stack."""
    merged: dict[object, Stack] = {}
    for stack in stacks:
        key = stack.frames, stack.pid, stack.thread_id, stack.thread_name, stack.state
        if earlier := merged.get(key):
            samples, seconds = earlier.samples + stack.samples, earlier.seconds + stack.seconds
            stack = replace(stack, samples=samples, seconds=seconds)
        merged[key] = stack
    return tuple(sorted(merged.values(), key=lambda stack: -stack.seconds))


def _run(path: str, contents: Contents, start: Start) -> Run:
    progress = contents.progress
    damage = f"{path} is damaged; only the part before the damage was read"
    return Run(
        path=path,
        pid=start.pid,
        rate=start.rate,
        clock="+".join(name for flag, name in _CLOCKS.items() if progress.flags & flag),
        started=start.wall_ns * _NS,
        duration=progress.elapsed_ns * _NS,
        cpu_seconds=progress.cpu_ns * _NS,
        lost=progress.lost,
        finished=bool(progress.flags & format.STOPPED),
        info={**contents.info, "architecture": start.architecture},
        warnings=(damage,) if contents.is_damaged else (),
    )
