"""Recording a Dask worker's process, and sending the file as it grows."""

import asyncio
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from distributed.diskutils import WorkSpace

from jitprof import runtimes
from jitprof.profiling.profiler import Profiler

if TYPE_CHECKING:
    from jitprof.integrations.dask.plugins import Line

_PIECE_BYTES = 2**20
_SECONDS_BETWEEN_SENDS = 1


class _Recording:
    """One for all the workers of a process. It runs until the last of them leaves."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.id = os.urandom(8).hex()
        self.users = 0
        self.turn = asyncio.Lock()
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

    async def send_news(self, line: "Line") -> None:
        async with self.turn:
            with open(self._path, "rb") as file:
                file.seek(self._sent)
                while piece := file.read(_PIECE_BYTES):
                    await line.send("piece", data=piece)
                    self._sent += len(piece)


_recordings: dict[object, _Recording] = {}


async def record(
    worker: Any, line: "Line", key: str, options: dict[str, Any], started: "asyncio.Future[None]"
) -> None:
    """Until `line.stop` is set. What is slow runs in a thread, so that the worker still answers."""
    place = key, asyncio.get_running_loop()
    recording = _recordings.setdefault(place, _Recording(options))
    recording.users += 1
    is_last = False
    try:
        try:
            async with recording.turn:
                await _in_thread(recording.start, os.path.dirname(worker.local_directory))
            await line.send("started", recording=recording.id, pid=os.getpid())
            started.set_result(None)
            while not line.stop.is_set():
                await recording.send_news(line)
                with suppress(TimeoutError):
                    await asyncio.wait_for(line.stop.wait(), _SECONDS_BETWEEN_SENDS)
        finally:
            recording.users -= 1
            if is_last := not recording.users:
                del _recordings[place]
                await _in_thread(recording.stop)
        if is_last:
            await recording.send_news(line)
    finally:
        if is_last:
            recording.discard()
    await line.send("ended")


async def _in_thread(function: Any, *arguments: Any) -> None:
    """Even a cancelled caller waits for the end, so that a stop never overtakes a start."""
    call = asyncio.ensure_future(asyncio.to_thread(function, *arguments))
    try:
        await asyncio.shield(call)
    finally:
        await asyncio.wait([call])
