"""Asking a process that listens. docs/live.md describes the protocol; native/control.h agrees."""

import enum
import time
from contextlib import suppress
from typing import NamedTuple, Self

from jitprof.base.rates import DEFAULT_RATE
from jitprof.live.errors import CutOffError, OtherUserError, UnreachableError
from jitprof.live.protocol import MARK, REPLY, REQUEST
from jitprof.live.transport import check_running, exchange
from jitprof.recording.format import Fields, Tag
from jitprof.recording.framing import Records

_RETRY_SECONDS = 1.0
_SAFE_POINT_SECONDS = 1.0
_END_SECONDS = 30.0
_POLL_SECONDS = 0.02


class Verb(enum.IntEnum):
    OPEN_TAP = 1
    READ_TAP = 2
    STOP_TAP = 3
    CLOSE_TAP = 4
    ASK_SECTIONS = 5
    READ_SECTIONS = 6


class Status(enum.IntEnum):
    DONE = 0
    NOT_UNDERSTOOD = 1
    OTHER_USER = 2
    NO_SUCH_TAP = 3
    TOO_MANY_TAPS = 4
    FAILED = 5
    TRACKS_NO_MEMORY = 6


class Option(enum.IntFlag):
    NONE = 0
    WALL_MODE = 2
    MEMORY = 8
    ROLL_CALL = 16
    HOLDERS = 32


class TapLostError(UnreachableError):
    """The client stayed away for more than five seconds, so the process closed its tap."""


class TracksNoMemoryError(UnreachableError):
    pass


class Section(NamedTuple):
    name: str
    text: str | None
    """None if the runtime reached no safe point in time."""


class _Reply(NamedTuple):
    id: int
    is_last: bool
    data: bytes


class Tap:
    """A recording that the process makes for this client. Call `read` every second or sooner."""

    def __init__(self, pid: int, options: Option = Option.NONE, rate: int = DEFAULT_RATE) -> None:
        check_running(pid)  # or it would open the tap when it resumes, for nobody
        self.pid = pid
        self.has_ended = False
        self._id = _ask(pid, Verb.OPEN_TAP, options=options, rate=rate).id
        self._offset = 0

    def read(self) -> bytes:
        """The recording's next bytes, which may be none, and may end inside a record."""
        _, is_last, data = _ask(self.pid, Verb.READ_TAP, self._id, offset=self._offset)
        self._offset += len(data)
        self.has_ended = is_last
        return data

    def read_to_end(self) -> bytes:
        parts = [self.read()]
        deadline = time.monotonic() + _END_SECONDS
        while not self.has_ended:
            if time.monotonic() > deadline:
                raise UnreachableError(f"process {self.pid} does not finish its answer")
            time.sleep(0 if parts[-1] else _POLL_SECONDS)
            parts.append(self.read())
        return b"".join(parts)

    def stop(self) -> None:
        """End the sampling. The rest can still be read."""
        _ask(self.pid, Verb.STOP_TAP, self._id)

    def close(self) -> None:
        with suppress(UnreachableError):
            _ask(self.pid, Verb.CLOSE_TAP, self._id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def check_listening(pid: int) -> None:
    _ask(pid, Verb.CLOSE_TAP)  # no tap has id 0


def tracks_memory(pid: int) -> bool:
    try:
        Tap(pid, Option.HOLDERS, rate=0).close()
    except TracksNoMemoryError:
        return False
    return True


def roll_call(pid: int) -> bytes:
    """A recording with one sample of each thread."""
    with Tap(pid, Option.ROLL_CALL) as tap:
        return tap.read_to_end()


def holders(pid: int) -> bytes:
    """A recording of the memory that has been allocated since the process began to track it."""
    with Tap(pid, Option.HOLDERS, rate=0) as tap:
        return tap.read_to_end()


def sections(pid: int) -> list[Section]:
    question = _ask(pid, Verb.ASK_SECTIONS).id
    deadline = time.monotonic() + _SAFE_POINT_SECONDS
    while not (reply := _ask(pid, Verb.READ_SECTIONS, question)).is_last:
        if time.monotonic() > deadline:
            break
        time.sleep(_POLL_SECONDS)
    return [_section(Fields(each)) for tag, each in Records(reply.data, 0) if tag == Tag.SECTION]


def _section(fields: Fields) -> Section:
    (has_answered,) = fields.numbers("I")
    name, text = fields.text(), fields.text()
    return Section(name, text if has_answered else None)


def _ask(
    pid: int, verb: Verb, id: int = 0, options: int = 0, rate: int = 0, offset: int = 0
) -> _Reply:
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return _unpack(pid, exchange(pid, REQUEST.pack(MARK, verb, id, options, rate, offset)))
        except CutOffError:
            if time.monotonic() > deadline:
                raise
        time.sleep(_POLL_SECONDS / 4)


def _unpack(pid: int, reply: bytes) -> _Reply:
    if len(reply) < REPLY.size:
        raise CutOffError(pid)
    mark, status, id, is_last, size = REPLY.unpack_from(reply)
    data = reply[REPLY.size :]
    if mark == MARK and len(data) < size:
        raise CutOffError(pid)
    if mark != MARK or status != Status.DONE:
        raise _refusal(pid, status if mark == MARK else Status.NOT_UNDERSTOOD, data)
    return _Reply(id, bool(is_last), data)


def _refusal(pid: int, status: int, cause: bytes) -> UnreachableError:
    if status == Status.OTHER_USER:
        return OtherUserError(pid)
    if status == Status.NO_SUCH_TAP:
        return TapLostError(f"process {pid} stopped sampling, since jitprof was held up for 5 s")
    if status == Status.TRACKS_NO_MEMORY:
        return TracksNoMemoryError(
            f"process {pid} does not track its memory; start it with `jitprof run --memory`, or"
            " have it call jitprof.listen(memory=True)"
        )
    reasons: dict[int, str] = {
        Status.TOO_MANY_TAPS: "has too many clients already; try again when one has left",
        Status.FAILED: f"cannot be sampled: {cause.decode(errors='replace')}",
    }
    other = "does not understand this jitprof; use the version that it has"
    return UnreachableError(f"process {pid} {reasons.get(status, other)}")
