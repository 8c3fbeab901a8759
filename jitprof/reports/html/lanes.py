"""The processes and threads that the page can show and hide."""

from collections import Counter, defaultdict
from typing import Any

from jitprof.analysis.process_names import program_name, worker_name
from jitprof.analysis.sizes_over_time import on_timeline
from jitprof.base.numbering import Numbers
from jitprof.errors import printable
from jitprof.model.profile import Profile, Run
from jitprof.model.stacks import ProcessKey, Stack
from jitprof.reports.timelines import ThreadKey, thread_of, timeline_origin

_MOST_LANES = 32


class Lanes:
    """A lane for each thread, the busiest first. Those that do not fit share the last."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.processes = Numbers[ProcessKey]()
        self._runs: defaultdict[int, list[Run]] = defaultdict(list)
        for run in sorted(profile._runs, key=on_timeline):
            self._runs[self.processes[run.process]].append(run)
        self._examples: dict[ThreadKey, Stack] = {}
        self._running: defaultdict[int, float] = defaultdict(float)
        seconds: defaultdict[ThreadKey, float] = defaultdict(float)
        for stack in profile.stacks:
            seconds[thread_of(stack)] += stack.seconds * (stack.state != "idle")
            self._examples[thread_of(stack)] = stack
            self._running[self.processes[stack._process]] += stack.seconds * (
                not profile._is_wait(stack)
            )
        self._threads = sorted(seconds, key=seconds.__getitem__, reverse=True)
        self._lane_of = {x: min(rank, _MOST_LANES - 1) for rank, x in enumerate(self._threads)}
        self._has_hosts = len({process.host for process in self.processes}) > 1

    def lane_of(self, thread: ThreadKey) -> int:
        """One past the last for a thread that has no samples."""
        return self._lane_of.get(thread, min(len(self._threads), _MOST_LANES))

    def name_of(self, process: ProcessKey) -> str:
        """Such as "4242 worker.py"."""
        info = next((run.info for run in self._runs[self.processes[process]]), {})
        host = f"{process.host}:" * self._has_hosts
        name = f"{host}{process.pid} {program_name(info.get('command'))}".strip()
        return printable(worker_name(info.get("worker")) or name)

    def facts(self) -> dict[str, Any]:
        """`unsampled` may be negative, since `report` clamps only the sum over processes."""
        origin = timeline_origin(self._profile)
        processes = [
            {
                "name": self.name_of(process),
                "unsampled": sum(x.cpu_seconds for x in self._runs[at]) - self._running[at],
                "spans": [
                    (x.started - origin, x.started - origin + x.duration) for x in self._runs[at]
                ],
                "hasMemory": any(run.has_memory for run in self._runs[at]),
            }
            for process, at in self.processes.items()
        ]
        return {"processes": processes, "threads": self._lanes()}

    def _lanes(self) -> list[dict[str, Any]]:
        name_counts = Counter(stack.thread_name for stack in self._examples.values())
        lanes: list[dict[str, Any]] = []
        for stack in map(self._examples.__getitem__, self._threads[:_MOST_LANES]):
            suffix = f" ({stack.thread_id})" if name_counts[stack.thread_name] > 1 else ""
            name, process = printable(stack.thread_name) + suffix, self.processes[stack._process]
            lanes.append({"name": name, "count": 1, "processes": [process]})
        if len(rest := self._threads[_MOST_LANES - 1 :]) > 1:
            processes = sorted({self.processes[process] for process, _ in rest})
            lanes[-1] = {
                "name": f"{len(rest)} other threads",
                "count": len(rest),
                "processes": processes,
            }
        return lanes
