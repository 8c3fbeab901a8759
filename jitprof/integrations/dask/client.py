"""Profiling every worker of a Dask cluster from its client."""

import asyncio
import math
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from jitprof.base.rates import DEFAULT_RATE
from jitprof.errors import StateError, UsageError
from jitprof.integrations.dask.recordings import Recordings
from jitprof.integrations.dask.sources import ClientSources
from jitprof.integrations.dask.worker_status import WorkerStatuses
from jitprof.profiling.profiler import Profiler

if TYPE_CHECKING:
    from jitprof.model.profile import Profile


def profile_cluster(
    client: Any,
    path: str | os.PathLike[str] | None = None,
    rate: int = DEFAULT_RATE,
    mode: str = "cpu",
    memory: bool = False,
    *,
    source: bool = True,
    timeout: float = 30,
) -> "ClusterProfiler":
    """Profile every worker of a `distributed.Client`, later ones too, inside a `with` block.

    Afterwards the result's `profile` is the sum of all. `path` is a folder in which to keep their
    recordings. Entering and leaving the block each wait up to `timeout` seconds for workers that do
    not answer. The other arguments are `Profiler`'s. An asynchronous client needs `async with`.
    """
    distributed = sys.modules.get("distributed")
    if distributed is None or not isinstance(client, distributed.Client):
        raise UsageError(f"profile_cluster needs a distributed.Client, not {type(client).__name__}")
    is_number = isinstance(timeout, int | float) and not isinstance(timeout, bool)
    if not is_number or not 0 < timeout < math.inf:
        raise UsageError(f"the timeout must be a number of seconds above 0, not {timeout!r}")
    Profiler(rate=rate, mode=mode)  # checks them here, and not once in each worker
    options = {"rate": int(rate), "mode": mode, "memory": bool(memory), "source": bool(source)}
    return ClusterProfiler(client, None if path is None else os.fsdecode(path), options, timeout)


class ClusterProfiler:
    """The context manager that `profile_cluster` returns."""

    def __init__(
        self, client: Any, folder: str | None, options: dict[str, Any], timeout: float
    ) -> None:
        self._client, self._folder, self._options, self._timeout = client, folder, options, timeout
        self._is_running = False
        self._finished: list[tuple[str, bytes]] | None = None
        self._profile: Profile | None = None

    @property
    def profile(self) -> "Profile":
        """What the workers recorded in the last block."""
        from jitprof.loading.load import profile_of

        if self._finished is None:
            raise StateError("there is no profile until the with block has ended")
        if not self._finished:
            cause = self._statuses.last_warning or "the cluster had no workers"
            raise StateError(f"there is no profile: {cause}")
        self._profile = self._profile or profile_of(self._finished)
        return self._profile

    def __enter__(self) -> Self:
        if self._client.asynchronous:
            raise UsageError("an asynchronous client needs `async with profile_cluster(...)`")
        self._prepare()
        self._client.sync(self._start)
        return self

    def __exit__(self, *error: object) -> None:
        try:
            if self._client.status not in ("closing", "closed"):
                self._client.sync(self._stop)
            else:  # its event loop may have ended too
                self._statuses.give_up("the client was closed")
        finally:
            self._finish()

    async def __aenter__(self) -> Self:
        if not self._client.asynchronous:
            raise UsageError("a blocking client needs `with profile_cluster(...)`, without `async`")
        self._prepare()
        await self._start()
        return self

    async def __aexit__(self, *error: object) -> None:
        try:
            await self._stop()
        finally:
            await asyncio.to_thread(self._finish)

    def _prepare(self) -> None:
        import cloudpickle

        if self._is_running:
            raise StateError("this cluster profiler is running already")
        if self._client.status != "running":
            raise StateError(f"cannot profile the cluster: its client is {self._client.status}")
        by_value = cloudpickle.list_registry_pickle_by_value()
        sources = ClientSources(by_value, self._options["source"])
        self._recordings = Recordings(self._folder, sources)
        self._statuses = WorkerStatuses(self._recordings)
        self._finished = self._profile = None

    async def _start(self) -> None:
        try:
            self._comm = await asyncio.wait_for(self._connect(), self._timeout)
        except Exception as error:
            cause = str(error) or f"its scheduler did not answer in {self._timeout:g} s"
            raise StateError(f"cannot profile the cluster: {cause}") from error
        ready = asyncio.Event()
        self._listener = asyncio.create_task(self._listen(ready))
        try:
            with suppress(TimeoutError):  # those that wake later will still be profiled
                await asyncio.wait_for(ready.wait(), self._timeout)
        except BaseException:
            self._comm.abort()
            raise
        self._is_running = True
        self._statuses.warn()

    async def _connect(self) -> Any:
        import cloudpickle

        from jitprof.integrations.dask import plugins

        client, key = self._client, f"jitprof-{os.urandom(8).hex()}"
        cloudpickle.register_pickle_by_value(plugins)
        try:
            relay = cloudpickle.dumps(plugins.Relay(key, client.id))
            recorder = cloudpickle.dumps(plugins.Recorder(key, self._options, self._timeout))
        finally:
            cloudpickle.unregister_pickle_by_value(plugins)
        await client.scheduler.register_scheduler_plugin(plugin=relay, name=key, idempotent=False)
        address, arguments = client.scheduler.address, client.connection_args
        return await plugins.open_connection(address, arguments, key, plugin=recorder)

    async def _listen(self, ready: asyncio.Event) -> str:
        """Handle messages until the end. Returns why any worker has not reported by then."""
        from jitprof.integrations.dask.plugins import NEXT

        try:
            while (message := await self._comm.read())["kind"] != "done":
                self._statuses.handle(message)
                if self._statuses.is_ready:
                    ready.set()
                await self._comm.write(NEXT)
        except OSError:
            return "the connection to the scheduler was lost"
        finally:
            self._comm.abort()
            ready.set()
        return "no answer before the block ended"

    async def _stop(self) -> None:
        from jitprof.integrations.dask.plugins import STOP

        try:
            with suppress(OSError):
                await self._comm.write(STOP)
            why = await asyncio.wait_for(self._listener, self._timeout)
        except TimeoutError:
            why = f"no answer in {self._timeout:g} s; a task may hold the GIL, so raise `timeout`"
        finally:
            self._comm.abort()
        self._statuses.give_up(why)

    def _finish(self) -> None:
        self._is_running = False
        self._statuses.warn()
        self._finished = self._recordings.finish()
