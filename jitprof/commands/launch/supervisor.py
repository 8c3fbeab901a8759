"""The part of `jitprof run` that lives inside the program: start, stop and summary."""

import gc
import os
import sys
from os import getpid  # Bound now, before the program can patch it.

from jitprof.base.command_line import unload_shadowing_modules
from jitprof.commands.launch.summary_process import SummaryProcess
from jitprof.errors import ERROR_STATUS, JitprofError, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jitprof.profiling.session import Session


class Supervisor:
    """Records this process. Once the program runs, nothing here raises or changes its status."""

    def __init__(self, flags: "dict[str, Any]") -> None:
        """`flags` has the value of each flag, and what run.py and interpreter.py add to those."""
        self._flags = flags
        self._pid = getpid()
        self._path = str(self._pid).join(flags["pieces"])
        self._session: Session | None = None
        self._summary: SummaryProcess | None = None

    def start(self) -> None:
        """Start recording, or exit before the program has run."""
        _without_collections(self._start)

    def finish(self) -> None:
        """Stop recording and show the summary. In a forked child it does nothing."""
        _without_collections(self._finish)

    def _start(self) -> None:
        flags = self._flags
        loaded_by_python = set(sys.modules)
        try:
            from contextlib import suppress

            if lender := flags["lender"]:
                from jitprof.profiling.borrowing import borrow

                borrow(lender["folders"])
            from jitprof.profiling import process_info, server
            from jitprof.profiling.session import Session, Settings
            from jitprof.runtimes import choices
            from jitprof.sources import capture

            process_info.command_name = flags["command"]
            choices.recompiles_cached = not flags["no_recompile"]
            capture.is_enabled = not flags["no_source"]
            if flags["perf_map"] or flags["jitdump"] is not None:
                from jitprof.profiling.perf_export import export_to_perf

                export_to_perf(map=flags["perf_map"], jitdump=flags["jitdump"])
            if tasks := ["summary"] * (not flags["quiet"]) + ["open"] * flags["open"]:
                python, libraries = (lender["python"], lender["path"]) if lender else (None, [])
                self._summary = SummaryProcess(self._path, tasks, python, libraries)
            settings = Settings(
                rate=flags["rate"],
                mode=flags["mode"],
                memory=flags["memory"],
                source=capture.is_enabled,
                arguments=flags["keep_arguments"],
            )
            self._session = Session(self._path, settings, flags["duration"])
            self._session.may_be_withdrawn = flags["module"] is not None
            self._session.before_exit.append(self._commit_earlier)
            family = None
            if flags["subprocesses"]:
                from jitprof.profiling.children import Family

                pieces = flags["pieces"] if flags["output"] else [self._path]
                family = Family(self._session, pieces)
            self._session.start()
            if not flags["no_listen"]:
                # Few runs ever get a client, so a failure here is left for that to report.
                with suppress(Exception):
                    server.start_for_run(settings.arguments, settings.memory)
            if family:
                family.follow()
            unload_shadowing_modules(sys.modules.keys() - loaded_by_python, flags["folder"])
        except Exception as error:
            expected = isinstance(error, JitprofError)
            warn_once(str(error) if expected else f"cannot start recording: {error!r}")
            os._exit(ERROR_STATUS)  # `site` would report an exception and run the program anyway.

    def _finish(self) -> None:
        if self._session is None or getpid() != self._pid:
            return
        try:
            self._session.stop()
            self._summarize_or_withdraw(self._session)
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

    def _summarize_or_withdraw(self, session: "Session") -> None:
        module = self._flags["module"]
        if module is not None and _was_not_found(module):
            if not os.path.islink(session.absolute_path):
                os.remove(session.absolute_path)
            session.earlier.put_back()
        elif self._summary is not None:
            self._summary.show()


def _was_not_found(module: str) -> bool:
    """Whether `python -m module` ended because there is no such module."""
    if sys.argv[:1] != ["-m"]:  # Python replaces this once it has found the module.
        return False
    from importlib.util import find_spec

    # A package above it may have ended the program instead. Look at the first one that is not
    # loaded: finding that runs no code.
    parts = [*module.split("."), "__main__"]
    for length in range(1, len(parts) + 1):
        name = ".".join(parts[:length])
        if name not in sys.modules:
            try:
                return find_spec(name) is None
            except (ImportError, ValueError):
                return True
    return False


def _without_collections(work: "Callable[[], None]") -> None:
    """Our allocations could otherwise trigger a collection of the program's whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        work()
    finally:
        if was_enabled:
            gc.enable()
