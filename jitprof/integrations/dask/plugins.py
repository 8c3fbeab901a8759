"""The plugins that carry workers' recordings through the scheduler to the client.

They are pickled by value, and so import nothing of jitprof's at the top: the scheduler need not
have it, and a worker that cannot unpickle a plugin fails to start.

Each worker and the client has its own connection to the scheduler. When one end dies, the
connection closes and the other end cleans up. A worker's messages are forwarded to the client, and
each is acknowledged with `NEXT`, so that none pile up on the way.
"""

import asyncio
from contextlib import suppress
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin
from distributed.comm import connect
from distributed.core import Status

NEXT, STOP = "next", "stop"
_MOST_UNREAD_MESSAGES = 16
_RETRY_SECONDS = 1

Message = dict[str, Any]


async def open_connection(address: str, arguments: dict[str, Any], key: str, **hello: Any) -> Any:
    """Connect to the `Relay` called `key`. Raises `OSError` if its profile has ended."""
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
    """Installs the workers' plugin, and forwards their messages to the client."""

    def __init__(self, key: str, client: str) -> None:
        self.name, self._client = key, client

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._to_client: Any = None
        self._to_workers: set[Any] = set()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._window = asyncio.Semaphore(_MOST_UNREAD_MESSAGES)
        self._is_stopping = False
        scheduler.handlers[self.name] = self._serve

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            self._shut_down()

    async def close(self) -> None:
        self._shut_down()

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
            self._spawn(self._add_to_workers(plugin))
            while True:
                if await comm.read() == NEXT:
                    self._window.release()
                else:
                    await self._stop()
        finally:
            self._shut_down()

    async def _add_to_workers(self, plugin: bytes) -> None:
        """As `register_worker_plugin`, which gives up at the first worker that is out of reach."""
        scheduler = self._scheduler
        scheduler.worker_plugins[self.name] = plugin
        names = {address: str(worker.name) for address, worker in scheduler.workers.items()}
        await self._forward({"kind": "expected", "names": names})
        message = {"op": "plugin-add", "plugin": plugin, "name": self.name}

        async def add_to(address: str) -> None:
            while address in scheduler.workers and not self._is_stopping:
                if await scheduler.broadcast(msg=message, workers=[address], on_error="ignore"):
                    return
                await asyncio.sleep(_RETRY_SECONDS)

        await asyncio.gather(*map(add_to, names))

    def remove_worker(self, scheduler: Any, worker: str, **details: Any) -> None:
        if self._to_client is not None:
            self._spawn(self._forward({"kind": "left", "worker": worker}))

    async def _serve_worker(self, comm: Any, worker: str) -> None:
        if self._is_stopping:
            await comm.write(STOP)
            return
        self._to_workers.add(comm)
        sender = {"worker": worker, "connection": f"{worker} {id(comm)}"}
        with suppress(OSError):
            while True:
                await comm.write(NEXT)
                await self._forward(await comm.read() | sender)
        await self._forward({"kind": "closed"} | sender)
        self._to_workers.remove(comm)
        await self._end_if_done()

    async def _forward(self, message: Message) -> None:
        await self._window.acquire()
        with suppress(OSError):  # `_serve_client` sees it too
            await self._to_client.write(message)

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

    def _shut_down(self) -> None:
        self._unregister()
        for task in self._tasks:
            task.cancel()


class Connection:
    """A worker's end of its connection."""

    def __init__(self, comm: Any, stop: asyncio.Event) -> None:
        self._comm, self._stop = comm, stop
        self._acknowledgements = asyncio.Semaphore(0)
        self._listener = asyncio.create_task(self._listen())

    async def send(self, kind: str, **fields: Any) -> None:
        if self._listener.done():
            raise ConnectionResetError("the profile has ended")
        await self._comm.write({"kind": kind, **fields})
        await self._acknowledgements.acquire()

    def close(self) -> None:
        self._listener.cancel()
        self._comm.abort()

    async def _listen(self) -> None:
        with suppress(OSError):
            while True:
                if await self._comm.read() == NEXT:
                    self._acknowledgements.release()
                else:
                    self._stop.set()
        self._stop.set()
        self._acknowledgements.release()


class Recorder(WorkerPlugin):  # type: ignore[misc]
    """Records the worker that it is installed in."""

    def __init__(self, key: str, options: dict[str, Any], timeout: float) -> None:
        self.name, self._options, self._timeout = key, options, timeout

    async def setup(self, worker: Any) -> None:
        """A worker that joins takes no task until this returns."""
        self._stop = asyncio.Event()
        self._started = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._run(worker))
        either = [self._started, self._task]
        await asyncio.wait(either, timeout=self._timeout, return_when=asyncio.FIRST_COMPLETED)

    async def teardown(self, worker: Any) -> None:
        """A worker that retires still has its connections here."""
        self._stop.set()
        await asyncio.wait([self._task], timeout=self._timeout)
        self._task.cancel()

    async def _run(self, worker: Any) -> None:
        connection = None
        try:
            with suppress(OSError):  # the scheduler is gone, so there is nobody to report to
                address, arguments = worker.scheduler.address, worker.connection_args
                comm = await open_connection(address, arguments, self.name, worker=worker.address)
                connection = Connection(comm, self._stop)
                await connection.send("hello", name=str(worker.name))
                if cause := await self._record(worker, connection.send):
                    await connection.send("failed", cause=cause.encode(errors="replace").decode())
        finally:
            if worker.plugins.get(self.name) is self:
                del worker.plugins[self.name]
            if connection:
                connection.close()

    async def _record(self, worker: Any, send: Any) -> str | None:
        """Returns why it failed, if it did."""
        try:
            from jitprof.integrations.dask.worker import record
        except Exception as error:
            return f"jitprof is not installed there, or is too old ({error})"
        try:
            await record(worker, self.name, self._options, send, self._stop, self._started)
        except Exception as error:
            return str(error) or repr(error)
        return None
