"""vmprof's files, versions 6 and 7: a header, then records that each begin with a marker byte."""

import struct
from array import array
from collections import Counter, defaultdict
from enum import IntEnum
from typing import Literal, NamedTuple

from jitprof.errors import RecordingError
from jitprof.loading.foreign.imported import HIDES_WAITS, NO_ID, VMPROF, Imported, stack_of
from jitprof.loading.foreign.times import thread_samples
from jitprof.loading.foreign.vmprof_frames import Frames
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Run
from jitprof.model.stacks import Frame
from jitprof.recording.limits import Expansion, check_name

# A file begins with the C longs 0, 3 and 0.
_WIDE, _NARROW = struct.pack("<3q", 0, 3, 0), struct.pack("<3i", 0, 3, 0)
MAGICS = _WIDE, _NARROW
LONGEST_MAGIC = len(_WIDE)

_OLDEST_VERSION, _TIMED_VERSION = 6, 7
_HAS_MEMORY, _HAS_LINES, _IS_RPYTHON, _IS_REAL_TIME = 1, 2, 8, 16
_LONGEST_PERIOD_US = 10**6
_LONGEST_GAP_NS = 10**9  # vmprof takes a longer one for a stopped process
_LONGEST_TEXT = 256 * 2**20
_LATEST_NS = 2**62
_DATE = struct.Struct("<qq8x")
_HEADER = struct.Struct(">BhBB")
_NS = 1e-9


class _Marker(IntEnum):
    SAMPLE = 1
    CODE_NAME = 2
    TRAILER = 3
    HEADER = 5
    START = 6
    META = 7
    NATIVE_NAME = 8


class _Thread(NamedTuple):
    """A cell for each sample."""

    traces: "array[int]"
    lengths_ns: "array[int]"
    ends_ns: "array[int]"
    """Empty unless the file has times on the wall."""


class _TornError(Exception):
    pass


class _DamagedError(Exception):
    pass


def read(data: bytes, path: str, tree: CallTree[Frame], expansion: Expansion) -> Imported:
    """Adds its stacks to `tree`. A bad header raises `RecordingError`; later damage only warns."""
    try:
        file = _File(data, path)
    except _TornError:
        raise RecordingError(f"{path} is a vmprof file that is cut short in its header") from None
    warnings = []
    try:
        file.read_records()
    except _TornError:
        pass
    except _DamagedError:
        warnings.append(f"{path} is damaged at byte {file.at:,}; what follows was not read")

    frames = Frames(file.names, file.is_pypy, bool(file.mode & _HAS_LINES))
    nodes = []
    for trace in file.traces:
        size = len(tree.parents)
        nodes.append(tree.add(frames.of(memoryview(trace).cast(file.address_type))))
        expansion.tree.spend(len(tree.parents) - size)
    first_ns = min((each.ends_ns[0] for each in file.threads.values() if each.ends_ns), default=0)
    is_wall = bool(file.mode & _IS_REAL_TIME)
    stacks, timed = [], []
    for thread, samples in file.threads.items():
        numbers: dict[int, int] = {}
        indices = array("I", (numbers.setdefault(nodes[x], len(numbers)) for x in samples.traces))
        counts, lengths = Counter(indices), [0] * len(numbers)
        for index, length in zip(indices, samples.lengths_ns, strict=True):
            lengths[index] += length
        name = f"thread {thread:#x}" if thread else "main thread"
        own = [
            stack_of(tree, node, counts[index], lengths[index] * _NS, thread, name, is_wall)
            for node, index in numbers.items()
        ]
        stacks += own
        if file.has_wall_times:
            # The clock has no stated zero, but the first sample is due a period after the start.
            ends = [end - first_ns + file.period_ns for end in samples.ends_ns]
            timed.append(thread_samples(own, indices, ends, samples.lengths_ns))
    run = Run(
        path=path,
        pid=NO_ID,
        rate=round(10**9 / file.period_ns),
        clock=VMPROF,
        started=file.started,
        duration=max(0.0, file.ended - file.started) if file.started else 0.0,
        cpu_seconds=sum((stack.seconds for stack in stacks), 0.0),
        lost=0,
        finished=file.is_finished or bool(warnings),
        info={"vmprof_version": str(file.version), "interpreter": file.interpreter}
        | ({HIDES_WAITS: "1"} if is_wall else {}),
        warnings=tuple(warnings),
        mode="wall" if is_wall else "cpu",
        damaged_parts=len(warnings),
    )
    return Imported(run, stacks, timed if file.has_wall_times and file.started else None)


class _File:
    def __init__(self, data: bytes, path: str) -> None:
        self._data, self.at = data, 0
        word: Literal["q", "i"] = "q" if data.startswith(_WIDE) else "i"
        *_, period_us, is_windows_64 = self._take(struct.Struct(f"<5{word}"))
        self.address_type: Literal["q", "i"] = "q" if is_windows_64 else word
        marker, self.version, self.mode, name_size = self._take(_HEADER)
        if marker == _Marker.HEADER and not _OLDEST_VERSION <= self.version <= _TIMED_VERSION:
            raise RecordingError(
                f"{path} is a vmprof file of version {self.version}; jitprof reads 6 and 7"
            )
        if marker != _Marker.HEADER or not 0 < period_us <= _LONGEST_PERIOD_US:
            raise RecordingError(f"{path} is a vmprof file with a damaged header")
        self.interpreter = self._bytes(name_size).decode(errors="backslashreplace")
        self.is_pypy = bool(self.mode & _IS_RPYTHON) or self.interpreter == "pypy"
        self.period_ns: int = period_us * 1000
        self._word = struct.Struct(f"<{word}")
        self._address = struct.Struct(f"<{self.address_type}")
        self._sample_head = struct.Struct(f"<2{word}")
        memory = f"{self._address.size}x" if self.mode & _HAS_MEMORY else ""
        time = "q" if self.version == _TIMED_VERSION else ""
        self._sample_tail = struct.Struct(f"<{self.address_type}{memory}{time}")
        self._last_times: dict[int, int] = {}
        self.has_wall_times = bool(time and self.mode & _IS_REAL_TIME)  # else they are CPU time

        self.names: dict[int, str] = {}
        self.traces: dict[bytes, int] = {}
        self.threads: defaultdict[int, _Thread] = defaultdict(
            lambda: _Thread(array("I"), array("q"), array("q"))
        )
        self.started = self.ended = 0.0
        self.is_finished = False

    def read_records(self) -> None:
        while not self.is_finished:
            match self._bytes(1)[0]:
                case _Marker.SAMPLE:
                    self._read_sample()
                case _Marker.CODE_NAME | _Marker.NATIVE_NAME:
                    (address,) = self._take(self._address)
                    self.names[address] = self._text()
                case _Marker.META:
                    self._text(), self._text()
                case _Marker.START:
                    self.started = self._date()
                case _Marker.TRAILER:
                    self.ended, self.is_finished = self._date(), True
                case _:
                    self.at -= 1
                    raise _DamagedError

    def _read_sample(self) -> None:
        count, words = self._take(self._sample_head)
        is_paired = self.is_pypy or self.mode & _HAS_LINES
        if count != 1 or words < 0 or (is_paired and words % 2):
            raise _DamagedError
        trace = self._bytes(words * self._address.size)
        thread, *time = self._take(self._sample_tail)
        if time and not 0 <= time[0] < _LATEST_NS:
            raise _DamagedError
        thread %= 2**63
        samples = self.threads[thread]
        samples.traces.append(self.traces.setdefault(trace, len(self.traces)))
        samples.lengths_ns.append(self._length(thread, time[0]) if time else self.period_ns)
        if self.has_wall_times:
            samples.ends_ns.append(self._last_times[thread])

    def _length(self, thread: int, time: int) -> int:
        """The time since the last sample: each thread's own in real time, else anyone's."""
        timer = thread if self.mode & _IS_REAL_TIME else NO_ID
        last = self._last_times.get(timer, time)
        self._last_times[timer] = max(last, time)
        return max(self.period_ns, min(time - last, _LONGEST_GAP_NS))

    def _date(self) -> float:
        seconds, microseconds = self._take(_DATE)
        if not (0 <= seconds < _LATEST_NS * _NS and 0 <= microseconds <= 10**6):
            raise _DamagedError
        return seconds + microseconds * 1e-6

    def _text(self) -> str:
        (size,) = self._take(self._word)
        if not 0 <= size <= _LONGEST_TEXT:
            raise _DamagedError
        text = self._bytes(size).decode(errors="backslashreplace")
        check_name(text)
        return text

    def _take(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self._bytes(layout.size))

    def _bytes(self, size: int) -> bytes:
        if self.at + size > len(self._data):
            raise _TornError
        self.at += size
        return self._data[self.at - size : self.at]
