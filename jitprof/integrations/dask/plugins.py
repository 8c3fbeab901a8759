"""The plugins that carry workers' recordings through the scheduler to the client.

They travel by value, and so import nothing of jitprof's at the top: the scheduler need not have it,
and a worker that cannot unpickle a plugin fails to start.

Each worker and the client hold a connection of their own to the scheduler. Its closing tells the
other end of a death, whereupon that end cleans up. A worker sends notes, which are passed on to the
client, and is sent `NEXT` for each, so that none pile up on the way.
"""

import asyncio
from contextlib import suppress
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin
from distributed.comm import connect
from distributed.core import Status

NEXT, STOP = "next", "stop"
_MOST_NOTES_UNREAD = 16
_RETRY_SECONDS = 1

Note = dict[str, Any]


async def open_line(address: str, arguments: dict[str, Any], key: str, **hello: Any) -> Any:
    """A connection to the `Relay` called `key`. It raises `OSError` if that takes no more."""
    comm = await connect(address, **arguments)
    try:
        await comm.write({"op": key, **hello})
        if await comm.read() != NEXT:  # a scheduler answers an unknown `op` with None
            raise ConnectionRefusedError("the profile has ended")
    except BaseException:
        comm.abort()
        raise
    return comm


class Relay(SchedulerPlugin):  # type: ignore[misc]
    def __init__(self, key: str, client: str) -> None:
        self.name, self._client = key, client

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._to_client: Any = None
        self._to_workers: set[Any] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._room = asyncio.Semaphore(_MOST_NOTES_UNREAD)
        self._is_stopping = False
        scheduler.handlers[self.name] = self._serve

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            self._leave()

    async def close(self) -> None:
        self._leave()

    async def _serve(self, comm: Any, plugin: bytes = b"", worker: str = "") -> Any:
        serving = self._serve_client(comm, plugin) if plugin else self._serve_worker(comm, worker)
        await asyncio.gather(self._spawn(serving), return_exceptions=True)
        comm.abort()
        return Status.dont_reply

    def _spawn(self, work: Any) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _serve_client(self, comm: Any, plugin: bytes) -> None:
        self._to_client = comm
        try:
            await comm.write(NEXT)
            self._spawn(self._enrol(plugin))
            while True:
                if await comm.read() == NEXT:
                    self._room.release()
                else:
                    await self._stop()
        finally:
            self._leave()

    async def _enrol(self, plugin: bytes) -> None:
        """As `register_worker_plugin`, which gives up at the first worker that is out of reach."""
        scheduler = self._scheduler
        scheduler.worker_plugins[self.name] = plugin
        names = {address: str(worker.name) for address, worker in scheduler.workers.items()}
        await self._tell({"kind": "expected", "names": names})
        message = {"op": "plugin-add", "plugin": plugin, "name": self.name}

        async def add_to(address: str) -> None:
            while address in scheduler.workers and not self._is_stopping:
                if await scheduler.broadcast(msg=message, workers=[address], on_error="ignore"):
                    return
                await asyncio.sleep(_RETRY_SECONDS)

        await asyncio.gather(*map(add_to, names))

    def remove_worker(self, scheduler: Any, worker: str, **details: Any) -> None:
        if self._to_client is not None:
            self._spawn(self._tell({"kind": "left", "worker": worker}))

    async def _serve_worker(self, comm: Any, worker: str) -> None:
        if self._is_stopping:
            await comm.write(STOP)
            return
        self._to_workers.add(comm)
        line = {"worker": worker, "line": f"{worker} {id(comm)}"}
        with suppress(OSError):
            while True:
                await comm.write(NEXT)
                await self._tell(await comm.read() | line)
        await self._tell({"kind": "closed"} | line)
        self._to_workers.remove(comm)
        await self._end_if_done()

    async def _tell(self, note: Note) -> None:
        await self._room.acquire()
        with suppress(OSError):  # `_serve_client` sees it too
            await self._to_client.write(note)

    async def _stop(self) -> None:
        self._is_stopping = True
        self._scheduler.worker_plugins.pop(self.name, None)
        for comm in list(self._to_workers):
            with suppress(OSError):
                await comm.write(STOP)
        await self._end_if_done()

    async def _end_if_done(self) -> None:
        if self._is_stopping and not self._to_workers:
            self._unregister()
            await self._to_client.write({"kind": "done"})

    def _unregister(self) -> None:
        scheduler = self._scheduler
        for registry in (scheduler.worker_plugins, scheduler.handlers, scheduler.plugins):
            registry.pop(self.name, None)

    def _leave(self) -> None:
        self._unregister()
        for task in self._tasks:
            task.cancel()


class Line:
    """A worker's end of its connection."""

    def __init__(self, comm: Any, stop: asyncio.Event) -> None:
        self._comm, self.stop = comm, stop
        self._answers = asyncio.Semaphore(0)
        self._listener = asyncio.create_task(self._listen())

    async def send(self, kind: str, **fields: Any) -> None:
        if self._listener.done():
            raise ConnectionResetError("the profile has ended")
        await self._comm.write({"kind": kind, **fields})
        await self._answers.acquire()

    def close(self) -> None:
        self._listener.cancel()
        self._comm.abort()

    async def _listen(self) -> None:
        with suppress(OSError):
            while True:
                if await self._comm.read() == NEXT:
                    self._answers.release()
                else:
                    self.stop.set()
        self.stop.set()
        self._answers.release()


class Recorder(WorkerPlugin):  # type: ignore[misc]
    def __init__(self, key: str, options: dict[str, Any], timeout: float) -> None:
        self.name, self._options, self._timeout = key, options, timeout

    async def setup(self, worker: Any) -> None:
        """A worker that joins takes no task until this returns."""
        self._stop = asyncio.Event()
        self._settled = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run(worker))
        either = [self._settled, self._task]
        await asyncio.wait(either, timeout=self._timeout, return_when=asyncio.FIRST_COMPLETED)

    async def teardown(self, worker: Any) -> None:
        """A worker that retires still has its connections here."""
        self._stop.set()
        await asyncio.wait([self._task], timeout=self._timeout)
        self._task.cancel()

    async def _run(self, worker: Any) -> None:
        line = None
        try:
            with suppress(OSError):  # nobody is left to tell
                address, arguments = worker.scheduler.address, worker.connection_args
                comm = await open_line(address, arguments, self.name, worker=worker.address)
                line = Line(comm, self._stop)
                await line.send("hello", name=str(worker.name))
                if cause := await self._record(worker, line):
                    await line.send("failed", cause=cause.encode(errors="replace").decode())
        finally:
            if worker.plugins.get(self.name) is self:
                del worker.plugins[self.name]
            if line:
                line.close()

    async def _record(self, worker: Any, line: Line) -> str | None:
        """Returns why it failed, if it did."""
        try:
            from jitprof.integrations.dask.worker import record
        except Exception as error:
            return f"jitprof is not installed there, or is too old ({error})"
        try:
            await record(worker, line, self.name, self._options, self._settled)
        except Exception as error:
            return str(error) or repr(error)
        return None
