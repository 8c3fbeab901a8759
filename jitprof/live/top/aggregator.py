"""From a process's stream, as it arrives, to the numbers that `top` shows."""

import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from jitprof.analysis.memory_sites import Site
from jitprof.live.stream_reader import StreamReader
from jitprof.live.top.holders import Holders
from jitprof.live.top.sums import Sums, sum_of, sums_of
from jitprof.loading.load import sampled_stacks
from jitprof.model.profile import Profile
from jitprof.recording import constants, format
from jitprof.recording.contents import Contents, Progress
from jitprof.symbols.libraries import NativeNames

_NS = 1e-9
_TREND_SECONDS = 60
# A recording's tree only grows, here and in the process.
_MOST_NODES = 50_000
_LONGEST_RECORDING_NS = 600 * 10**9


@dataclass(frozen=True)
class Snapshot:
    """What `top` shows at one moment. `whole` covers all the time since it began."""

    pid: int
    command: str
    has_waits: bool
    recent: Sums
    whole: Sums
    resident: Sequence[tuple[float, int]]
    """Seconds and bytes, oldest first."""
    holders: Sequence[Site]
    error_message: str | None


class Aggregator:
    """Sums a stream's samples, over the last `recent_seconds` and over all time."""

    def __init__(self, pid: int, reader: StreamReader, recent_seconds: float) -> None:
        self._pid, self._reader, self._recent_seconds = pid, reader, recent_seconds
        self._recent: deque[Sums] = deque()
        self._whole = Sums()
        self._resident: deque[tuple[float, int]] = deque()
        self.holders = Holders(pid)
        self._command = ""
        self._has_waits = False
        self._begin_recording()

    def catch_up(self) -> None:
        """Add what has arrived since the last call."""
        for chunk in self._reader.take():
            if chunk is None:
                self._parse_unread()
                self._begin_recording()
            else:
                self._unread += chunk
        self._parse_unread()
        contents = self._contents
        if len(contents.nodes) > _MOST_NODES or self._counted.elapsed_ns > _LONGEST_RECORDING_NS:
            self._reader.restart()

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self._pid,
            self._command,
            self._has_waits,
            sum_of(self._recent),
            sum_of([self._whole], with_threads=False),
            tuple(self._resident),
            self.holders.latest(),
            self._reader.error_message,
        )

    def _begin_recording(self) -> None:
        self._contents, self._names = Contents(), NativeNames()
        self._unread = b""
        self._counted = Progress()

    def _parse_unread(self) -> None:
        contents = self._contents
        start = 0 if contents.start else format.HEADER_SIZE
        end = contents.add_records(self._unread, start)
        if contents.start:
            self._unread = self._unread[end:]
        if not contents.history:
            return
        now, before = contents.progress, self._counted
        self._command = contents.info.get("command", self._command)
        self._has_waits = bool(now.flags & constants.WALL_TIME)
        if contents.batches:
            contents.add_symbols(self._names.find_missing(contents))
        part = sums_of(
            Profile(tuple(sampled_stacks(contents))),
            (now.elapsed_ns - before.elapsed_ns) * _NS,
            (now.cpu_ns - before.cpu_ns) * _NS,
            self._has_waits,
        )
        self._counted = now
        self._note_resident(contents.history)
        contents.forget_samples()
        self._whole.add(part, with_threads=False)
        self._recent.append(part)
        if self._recent_seconds == math.inf:
            self._recent = deque([sum_of(self._recent)])
        while sum(x.elapsed for x in self._recent) - self._recent[0].elapsed > self._recent_seconds:
            self._recent.popleft()

    def _note_resident(self, history: list[Progress]) -> None:
        now, last_ns = time.monotonic(), history[-1].elapsed_ns
        for each in history:
            if each.resident_bytes:
                age = (last_ns - each.elapsed_ns) * _NS
                self._resident.append((now - age, each.resident_bytes))
        while self._resident and self._resident[0][0] < now - _TREND_SECONDS:
            self._resident.popleft()
