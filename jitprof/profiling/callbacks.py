"""Handing samples to callbacks as they arrive, by reading the recording as it grows."""

import sys
import threading
from collections.abc import Callable

from jitprof._native import lib
from jitprof.loading.load import sampled_stacks
from jitprof.model.stacks import Stack
from jitprof.recording.contents import Contents
from jitprof.recording.format import HEADER_SIZE
from jitprof.symbols.libraries import NativeNames

_INTERVAL_SECONDS = 0.1

Callback = Callable[[Stack], object]


class CallbackThread:
    """A thread that is not sampled, and makes all calls of `callbacks`. It starts at once."""

    def __init__(self, path: str, callbacks: list[Callback]) -> None:
        self._callbacks = callbacks
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115 (the thread closes it)
        self._file.seek(HEADER_SIZE)
        self._unread = b""
        self._contents = Contents()
        self._native_names = NativeNames()
        self._has_stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="jitprof callbacks", daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Deliver the rest of a recording that has stopped."""
        self._has_stopped.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        lib.jp_sampler_exclude_thread()
        with self._file:
            while not self._has_stopped.wait(_INTERVAL_SECONDS):
                self._deliver()
                lib.jp_recorder_flush_soon()
            self._deliver()

    def _deliver(self) -> None:
        contents = self._contents
        self._unread += self._file.readall()
        self._unread = self._unread[contents.add_records(self._unread, start=0) :]
        if not contents.batches:
            contents.forget_samples()
            return
        contents.add_symbols(self._native_names.find_missing(contents))
        stacks = sampled_stacks(contents)
        contents.forget_samples()
        for stack in stacks:
            for callback in tuple(self._callbacks):
                try:
                    callback(stack)
                except BaseException:
                    self._callbacks.remove(callback)  # or it would fail ten times a second
                    sys.excepthook(*sys.exc_info())
