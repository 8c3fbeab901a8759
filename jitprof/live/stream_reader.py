"""Reading a process's samples for as long as it lives, on a thread that nothing else holds up."""

import enum
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

from jitprof.live.client import Option, Tap, TapLostError
from jitprof.live.errors import CutOffError, GoneError, NotListeningError, UnreachableError

_READ_SECONDS = 0.1
# While nobody takes the bytes, as when a terminal is on hold, the tap is left to lapse.
_MOST_WAITING_PIECES = 600


class Break(enum.Enum):
    NEW_RECORDING = enum.auto()


def has_left(error: UnreachableError) -> bool:
    """Of a process that was listening. It stops that a moment before it ends."""
    return isinstance(error, GoneError | NotListeningError | CutOffError)


class Follower:
    def __init__(self, pid: int, options: Option, rate: int) -> None:
        self._pid, self._options, self._rate = pid, options, rate
        self._tap = Tap(pid, options, rate)
        self._pieces: deque[bytes | Break] = deque()
        self._is_done = threading.Event()
        self._wants_renewal = False
        self.has_ended = False
        self.trouble: str | None = None
        """Why nothing arrives, for as long as that lasts."""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def take(self) -> Iterator[bytes | Break]:
        for _ in range(len(self._pieces)):
            yield self._pieces.popleft()

    def renew(self) -> None:
        """Go on with a new recording, so that both sides can forget the old one's stacks."""
        self._wants_renewal = True

    def finish(self) -> None:
        """End the sampling, and leave the last of it to be taken."""
        self._is_done.set()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_done.set()
        self._thread.join(timeout=1)  # a stopped process would keep it for longer

    def _run(self) -> None:
        while not (self.has_ended or self._is_done.wait(_READ_SECONDS)):
            try:
                if len(self._pieces) < _MOST_WAITING_PIECES:
                    self._read()
                self.trouble = None
            except TapLostError:
                self._wants_renewal = self._tap.has_ended = True
            except UnreachableError as error:
                self.has_ended = has_left(error)
                self.trouble = None if self.has_ended else str(error)
        if not self.has_ended:
            with suppress(UnreachableError), self._tap as tap:
                tap.stop()
                self._pieces.append(tap.read_to_end())

    def _read(self) -> None:
        if not self._tap.has_ended:
            if self._wants_renewal:
                self._tap.stop()
            self._pieces.append(self._tap.read())
            return
        self._tap.close()
        self._tap = Tap(self._pid, self._options, self._rate)
        self._wants_renewal = False
        self._pieces.append(Break.NEW_RECORDING)
