"""The part of `jitprof run` that lives inside the program: start, stop and summary."""

import gc
import os
import sys
from os import getpid  # Bound now, before the program can patch it.

from jitprof.base.shadowing import make_way
from jitprof.commands.launch.program import was_not_found
from jitprof.commands.launch.summary_process import SummaryProcess
from jitprof.errors import JitprofError, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypedDict

    from jitprof.profiling.session import Session

    class Settings(TypedDict):
        pieces: list[str]
        """The recording's path is these, joined by the program's pid."""
        is_named_by_user: bool
        subprocesses: bool
        memory: bool
        listen: bool
        rate: int
        mode: str
        seconds: float | None
        arguments: bool
        folder: str
        module: str | None
        quiet: bool
        open: bool
        perf_map: bool
        jitdump: str | None
        recompile: bool
        source: bool


_REFUSED = 2


class Supervisor:
    """Records this process. Once the program runs, nothing here raises or changes its status."""

    def __init__(self, settings: "Settings") -> None:
        self._settings = settings
        self._pid = getpid()
        self._path = str(self._pid).join(settings["pieces"])
        self._session: Session | None = None
        self._summary: SummaryProcess | None = None

    def start(self) -> None:
        """Start recording, or exit before the program has run."""
        _without_collections(self._start)

    def finish(self) -> None:
        _without_collections(self._finish)

    def _start(self) -> None:
        settings = self._settings
        loaded_by_python = set(sys.modules)
        try:
            from contextlib import suppress

            from jitprof.profiling import server
            from jitprof.profiling.session import Session
            from jitprof.runtimes import choices
            from jitprof.sources import capture

            choices.recompiles_cached = settings["recompile"]
            capture.is_enabled = settings["source"]
            if settings["perf_map"] or settings["jitdump"] is not None:
                from jitprof.profiling.perf_export import export_to_perf

                export_to_perf(map=settings["perf_map"], jitdump=settings["jitdump"])
            if tasks := ["summary"] * (not settings["quiet"]) + ["open"] * settings["open"]:
                self._summary = SummaryProcess(self._path, tasks)
            self._session = Session(
                self._path,
                settings["rate"],
                settings["seconds"],
                mode=settings["mode"],
                memory=settings["memory"],
                arguments=settings["arguments"],
            )
            self._session.may_be_withdrawn = settings["module"] is not None
            self._session.before_exit.append(self._commit_earlier)
            family = None
            if settings["subprocesses"]:
                from jitprof.profiling.children import Family

                pieces = settings["pieces"] if settings["is_named_by_user"] else [self._path]
                family = Family(self._session, pieces)
            self._session.start()
            if settings["listen"]:
                # Few runs are ever looked into, so it is for the client to say if this failed.
                with suppress(Exception):
                    server.start_for_run(settings["arguments"], settings["memory"])
            if family:
                family.follow()
            make_way(sys.modules.keys() - loaded_by_python, settings["folder"])
        except Exception as error:
            expected = isinstance(error, JitprofError)
            warn_once(str(error) if expected else f"cannot start recording: {error!r}")
            os._exit(_REFUSED)  # `site` would report an exception and run the program anyway.

    def _finish(self) -> None:
        if self._session is None or getpid() != self._pid:
            return
        try:
            self._session.stop()
            self._hand_over_recording(self._session)
        except JitprofError as error:
            warn_once(str(error))
        except KeyboardInterrupt:
            return
        except Exception as error:
            warn_once(f"cannot summarize {self._path}: {error!r}")
        finally:
            self._commit_earlier()

    def _commit_earlier(self) -> None:
        if self._session is not None:
            self._session.earlier.commit()

    def _hand_over_recording(self, session: "Session") -> None:
        module = self._settings["module"]
        if module is not None and was_not_found(module):
            if not os.path.islink(session.absolute_path):
                os.remove(session.absolute_path)
            session.earlier.put_back()
        elif self._summary is not None:
            self._summary.show()


def _without_collections(work: "Callable[[], None]") -> None:
    """Our own objects would bring forward a collection of the program's whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        work()
    finally:
        if was_enabled:
            gc.enable()
