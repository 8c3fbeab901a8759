"""Recording a Dask worker's process, and sending the file as it grows."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from distributed.diskutils import WorkSpace

from jitprof import runtimes
from jitprof.profiling.profiler import Profiler

_CHUNK_BYTES = 2**20
_SECONDS_BETWEEN_SENDS = 1

_Send = Callable[..., Awaitable[None]]


class _Recording:
    """One for all the workers of a process. It runs until the last of them leaves."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.id = os.urandom(8).hex()
        self.users = 0
        self.lock = asyncio.Lock()
        self._options = options
        self._profiler: Profiler | None = None
        self._folder: Any = None
        self._sent = 0

    def start(self, scratch: str) -> None:
        if self._profiler:
            return
        # Should this process be killed, the next worker to start there clears the folder away.
        self._folder = self._folder or WorkSpace(scratch).new_work_dir(prefix="jitprof-")
        self._path = os.path.join(self._folder.dir_path, "worker.jitprof")
        profiler = Profiler(self._path, **self._options)
        profiler.start()
        self._profiler = profiler
        # As under `jitprof run`: what is in Numba's own cache has no lines.
        self._recompiled_before = runtimes.choices.recompiles_cached
        runtimes.choices.recompiles_cached = True

    def stop(self) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler:
            runtimes.choices.recompiles_cached = self._recompiled_before
            profiler.stop()

    def discard(self) -> None:
        try:
            self.stop()
        finally:
            if self._folder:
                self._folder.release()

    async def send_new_bytes(self, send: _Send) -> None:
        async with self.lock:
            with open(self._path, "rb") as file:
                file.seek(self._sent)
                while chunk := file.read(_CHUNK_BYTES):
                    await send("chunk", data=chunk)
                    self._sent += len(chunk)


_recordings: dict[object, _Recording] = {}


async def record(
    worker: Any,
    key: str,
    options: dict[str, Any],
    send: _Send,
    stop: asyncio.Event,
    started: "asyncio.Future[None]",
) -> None:
    """Record until `stop` is set, and `send(kind, **fields)` the file's bytes as they come.

    Starting and stopping run in a thread, so that the worker's event loop stays responsive.
    """
    slot = key, asyncio.get_running_loop()
    recording = _recordings.setdefault(slot, _Recording(options))
    recording.users += 1
    is_last = False
    try:
        try:
            async with recording.lock:
                await _in_thread(recording.start, os.path.dirname(worker.local_directory))
            await send("started", recording=recording.id, pid=os.getpid())
            started.set_result(None)
            while not stop.is_set():
                await recording.send_new_bytes(send)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), _SECONDS_BETWEEN_SENDS)
        finally:
            recording.users -= 1
            if is_last := not recording.users:
                del _recordings[slot]
                await _in_thread(recording.stop)
        if is_last:
            await recording.send_new_bytes(send)
    finally:
        if is_last:
            recording.discard()
    await send("ended")


async def _in_thread(function: Any, *arguments: Any) -> None:
    """Even a cancelled caller waits for the end, so that a stop never overtakes a start."""
    call = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        await asyncio.shield(call)
    finally:
        await asyncio.wait([call])
