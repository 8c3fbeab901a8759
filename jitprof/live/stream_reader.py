"""Reading a process's stream on a background thread, so that a slow display cannot stall it."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

from jitprof.live.client import Stream, StreamLostError
from jitprof.live.errors import UnreachableError, has_exited
from jitprof.live.protocol import Option

_READ_SECONDS = 0.1
# While nobody takes the bytes, as when a terminal is on hold, the stream is left to time out.
_MOST_WAITING_CHUNKS = 600


class StreamReader(AbstractContextManager["StreamReader"]):
    """Opens a stream, or raises `UnreachableError`, and reopens it whenever it is lost."""

    def __init__(self, pid: int, options: Option, rate: int) -> None:
        self._pid, self._options, self._rate = pid, options, rate
        self._stream = Stream(pid, options, rate)
        self._chunks: deque[bytes | None] = deque()
        self._is_done = threading.Event()
        self._wants_restart = False
        self.has_ended = False
        self.error_message: str | None = None
        """Why nothing arrives, for as long as that lasts."""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def take(self) -> Iterator[bytes | None]:
        """The chunks that have arrived since the last call. None marks a new recording's start."""
        for _ in range(len(self._chunks)):
            yield self._chunks.popleft()

    def restart(self) -> None:
        """Continue with a new recording, so that both sides can free the old one's stacks."""
        self._wants_restart = True

    def finish(self) -> None:
        """End the sampling. The last chunks are then ready for `take`."""
        self._is_done.set()
        self._thread.join()

    def __exit__(self, *exception: object) -> None:
        self._is_done.set()
        self._thread.join(timeout=1)  # a stopped process would keep it for longer

    def _run(self) -> None:
        while not (self.has_ended or self._is_done.wait(_READ_SECONDS)):
            try:
                if len(self._chunks) < _MOST_WAITING_CHUNKS:
                    self._read()
                self.error_message = None
            except StreamLostError:
                self._wants_restart = self._stream.has_ended = True
            except UnreachableError as error:
                self.has_ended = has_exited(error)
                self.error_message = None if self.has_ended else str(error)
        if not self.has_ended:
            with suppress(UnreachableError), self._stream as stream:
                stream.stop()
                self._chunks.append(stream.read_to_end())

    def _read(self) -> None:
        if not self._stream.has_ended:
            if self._wants_restart:
                self._stream.stop()
            self._chunks.append(self._stream.read())
            return
        self._stream.close()
        self._stream = Stream(self._pid, self._options, self._rate)
        self._wants_restart = False
        self._chunks.append(None)
