"""The state of each worker as the client knows it, and warnings about those that failed."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from jitprof.errors import warn_once
from jitprof.integrations.dask.recordings import Recordings

_MOST_NAMED = 5


@dataclass
class _Worker:
    name: str
    recording: str | None = None
    pid: int = 0

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})" if self.pid else self.name


class WorkerStatuses:
    """Follows the workers' messages, and passes their bytes on to `recordings`."""

    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings
        self._expected: dict[str, str] | None = None
        """By address, the names of the first workers that have neither started nor failed."""
        self._open: dict[str, _Worker] = {}
        self._problems: defaultdict[str, list[str]] = defaultdict(list)
        self.last_warning = ""

    @property
    def is_ready(self) -> bool:
        return self._expected == {}

    def handle(self, message: dict[str, Any]) -> None:
        kind, connection = message["kind"], message.get("connection", "")
        if kind == "expected":
            self._expected = dict(message["names"])
        elif kind == "hello":
            self._open[connection] = _Worker(message["name"])
        elif worker := self._open.get(connection):
            self._handle_from(worker, message)
            if kind in ("ended", "failed", "closed"):
                del self._open[connection]
        if self._expected and kind in ("started", "failed", "closed", "left"):
            self._expected.pop(message["worker"], None)

    def give_up(self, why: str) -> None:
        """Note a problem for each worker that has not sent its whole recording."""
        unfinished = [str(each) for each in self._open.values() if each.recording]
        unstarted = {each.name for each in self._open.values() if not each.recording}
        self._problems[f"the end of the recording is missing: {why}"] += unfinished
        self._problems[f"not profiled: {why}"] += unstarted.union((self._expected or {}).values())

    def warn(self) -> None:
        """One line for each problem since the last call, however many workers had it."""
        for problem, workers in self._problems.items():
            if workers:
                more = len(workers) - _MOST_NAMED
                names = ", ".join(sorted(workers)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
                self.last_warning = f"worker{'s' * (len(workers) > 1)} {names}: {problem}"
                warn_once(self.last_warning)
        self._problems.clear()

    def _handle_from(self, worker: _Worker, message: dict[str, Any]) -> None:
        match message["kind"], worker.recording:
            case "started", _:
                worker.recording, worker.pid = message["recording"], message["pid"]
                self._recordings.begin(message["recording"], worker.name, worker.pid)
            case "chunk", str(recording):
                self._recordings.add(recording, message["data"])
            case "failed", recording:
                loss = "the recording ends early" if recording else "not profiled"
                self._problems[f"{loss}: {message['cause']}"].append(str(worker))
            case "closed", _:
                problem = "died or was cut off, so the end of the recording is missing"
                self._problems[problem].append(str(worker))
