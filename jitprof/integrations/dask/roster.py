"""What the client knows of each worker, and what it must tell its user."""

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


class Roster:
    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings
        self._expected: dict[str, str] | None = None
        """By address, the names of the first workers that have neither started nor failed."""
        self._open: dict[str, _Worker] = {}
        self._troubles: defaultdict[str, list[str]] = defaultdict(list)
        self.last_warning = ""

    @property
    def is_ready(self) -> bool:
        return self._expected == {}

    def hear(self, note: dict[str, Any]) -> None:
        kind, line = note["kind"], note.get("line", "")
        if kind == "expected":
            self._expected = dict(note["names"])
        elif kind == "hello":
            self._open[line] = _Worker(note["name"])
        elif worker := self._open.get(line):
            self._hear_from(worker, note)
            if kind in ("ended", "failed", "closed"):
                del self._open[line]
        if self._expected and kind in ("started", "failed", "closed", "left"):
            self._expected.pop(note["worker"], None)

    def give_up(self, why: str) -> None:
        """On the workers that have not handed in everything."""
        unfinished = [str(each) for each in self._open.values() if each.recording]
        unstarted = {each.name for each in self._open.values() if not each.recording}
        self._troubles[f"the end of the recording is missing: {why}"] += unfinished
        self._troubles[f"not profiled: {why}"] += unstarted.union((self._expected or {}).values())

    def warn(self) -> None:
        """One line for each trouble since the last call, however many workers had it."""
        for trouble, workers in self._troubles.items():
            if workers:
                more = len(workers) - _MOST_NAMED
                names = ", ".join(sorted(workers)[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
                self.last_warning = f"worker{'s' * (len(workers) > 1)} {names}: {trouble}"
                warn_once(self.last_warning)
        self._troubles.clear()

    def _hear_from(self, worker: _Worker, note: dict[str, Any]) -> None:
        match note["kind"], worker.recording:
            case "started", _:
                worker.recording, worker.pid = note["recording"], note["pid"]
                self._recordings.begin(note["recording"], worker.name, worker.pid)
            case "piece", str(recording):
                self._recordings.add(recording, note["data"])
            case "failed", recording:
                loss = "the recording ends early" if recording else "not profiled"
                self._troubles[f"{loss}: {note['cause']}"].append(str(worker))
            case "closed", _:
                trouble = "died or was cut off, so the end of the recording is missing"
                self._troubles[trouble].append(str(worker))
