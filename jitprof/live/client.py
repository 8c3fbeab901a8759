"""Requests to a listening process. Each raises `UnreachableError` if it fails.

docs/internals.md describes the protocol.
"""

import time
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from jitprof.base.rates import DEFAULT_RATE
from jitprof.live.errors import DisconnectedError, OtherUserError, UnreachableError
from jitprof.live.protocol import CONTROL_MARK, REPLY, REQUEST, Option, Status, Verb
from jitprof.live.transport import check_running, exchange
from jitprof.recording.constants import Tag
from jitprof.recording.format import Fields
from jitprof.recording.framing import Records

_RETRY_SECONDS = 1.0
_SAFE_POINT_SECONDS = 1.0
_END_SECONDS = 30.0
_POLL_SECONDS = 0.02


class StreamLostError(UnreachableError):
    """The client did not read for five seconds, so the process closed its stream."""


class MemoryNotTrackedError(UnreachableError):
    """A heap dump was requested of a process that does not sample its allocations."""


class Section(NamedTuple):
    name: str
    text: str | None
    """None if the runtime reached no safe point in time."""


class _Reply(NamedTuple):
    id: int
    is_last: bool
    data: bytes


class Stream(AbstractContextManager["Stream"]):
    """A recording that the process makes for this client. Call `read` every second or sooner."""

    def __init__(self, pid: int, options: int = 0, rate: int = DEFAULT_RATE) -> None:
        check_running(pid)  # a stopped one would open the stream later, with no client to read it
        self.pid = pid
        self.has_ended = False
        self._id = _request(pid, Verb.OPEN_STREAM, options=options, rate=rate).id
        self._offset = 0

    def read(self) -> bytes:
        """The recording's next bytes, which may be none, and may end inside a record."""
        _, is_last, data = _request(self.pid, Verb.READ_STREAM, self._id, offset=self._offset)
        self._offset += len(data)
        self.has_ended = is_last
        return data

    def read_to_end(self) -> bytes:
        """The rest of a stream that is stopped, or that ends by itself as a dump does."""
        parts = [self.read()]
        deadline = time.monotonic() + _END_SECONDS
        while not self.has_ended:
            if time.monotonic() > deadline:
                raise UnreachableError(f"process {self.pid} does not finish its reply")
            time.sleep(0 if parts[-1] else _POLL_SECONDS)
            parts.append(self.read())
        return b"".join(parts)

    def stop(self) -> None:
        """End the sampling. The rest can still be read."""
        _request(self.pid, Verb.STOP_STREAM, self._id)

    def close(self) -> None:
        """Free the stream in the process. It never raises."""
        with suppress(UnreachableError):
            _request(self.pid, Verb.CLOSE_STREAM, self._id)

    def __exit__(self, *exception: object) -> None:
        self.close()


def check_listening(pid: int) -> None:
    """Raises `NotListeningError` or `DisconnectedError` unless the process listens."""
    _request(pid, Verb.CLOSE_STREAM)  # no stream has id 0


def tracks_memory(pid: int) -> bool:
    """Whether the process samples its allocations."""
    try:
        Stream(pid, Option.HEAP_DUMP, rate=0).close()
    except MemoryNotTrackedError:
        return False
    return True


def thread_dump(pid: int) -> bytes:
    """A recording with one sample of each thread."""
    with Stream(pid, Option.THREAD_DUMP) as stream:
        return stream.read_to_end()


def heap_dump(pid: int) -> bytes:
    """A recording of the memory that has been allocated since the process began to track it."""
    with Stream(pid, Option.HEAP_DUMP, rate=0) as stream:
        return stream.read_to_end()


def sections(pid: int) -> list[Section]:
    """The text of each `dump_section`. It waits up to a second for runtimes' safe points."""
    request_id = _request(pid, Verb.ASK_SECTIONS).id
    deadline = time.monotonic() + _SAFE_POINT_SECONDS
    while not (reply := _request(pid, Verb.READ_SECTIONS, request_id)).is_last:
        if time.monotonic() > deadline:
            break
        time.sleep(_POLL_SECONDS)
    return [_section(Fields(each)) for tag, each in Records(reply.data, 0) if tag == Tag.SECTION]


def _section(fields: Fields) -> Section:
    (has_answered,) = fields.numbers("I")
    name, text = fields.text(), fields.text()
    return Section(name, text if has_answered else None)


def _request(
    pid: int, verb: Verb, id: int = 0, options: int = 0, rate: int = 0, offset: int = 0
) -> _Reply:
    request = REQUEST.pack(CONTROL_MARK, verb, id, options, rate, 0, offset)
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return _unpack(pid, exchange(pid, request))
        except DisconnectedError:
            if time.monotonic() > deadline:
                raise
        time.sleep(_POLL_SECONDS / 4)


def _unpack(pid: int, reply: bytes) -> _Reply:
    if len(reply) < REPLY.size:
        raise DisconnectedError(pid)
    mark, status, id, is_last, size = REPLY.unpack_from(reply)
    data = reply[REPLY.size :]
    if mark == CONTROL_MARK and len(data) < size:
        raise DisconnectedError(pid)
    if mark != CONTROL_MARK or status != Status.DONE:
        raise _error_for(pid, status if mark == CONTROL_MARK else Status.NOT_UNDERSTOOD, data)
    return _Reply(id, bool(is_last), data)


def _error_for(pid: int, status: int, cause: bytes) -> UnreachableError:
    if status == Status.OTHER_USER:
        return OtherUserError(pid)
    if status == Status.NO_SUCH_STREAM:
        return StreamLostError(f"process {pid} stopped sampling, since jitprof stalled for 5 s")
    if status == Status.TRACKS_NO_MEMORY:
        return MemoryNotTrackedError(
            f"process {pid} does not track its memory; start it with `jitprof run --memory`, or"
            " have it call jitprof.listen(memory=True)"
        )
    reasons: dict[int, str] = {
        Status.TOO_MANY_STREAMS: "has too many clients already; try again when one has left",
        Status.FAILED: f"cannot be sampled: {cause.decode(errors='replace')}",
    }
    other = "does not understand this jitprof; use the version that it has"
    return UnreachableError(f"process {pid} {reasons.get(status, other)}")
