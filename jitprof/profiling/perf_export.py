"""Naming generated code for Linux's perf, and for other tools that read its files."""

import atexit
import os

from jitprof import runtimes
from jitprof._native import ffi, lib
from jitprof.base import host
from jitprof.core.native_calls import Handle, last_error
from jitprof.errors import FileAccessError, StateError, UsageError, warn_once

# The process's one export. `setdefault` claims it atomically.
_running: dict[str, "PerfExport"] = {}


class PerfExport(Handle):
    """It runs until it is closed or the process exits, even if this handle is dropped."""

    def __init__(self, map_path: str | None, jitdump_path: str | None) -> None:
        self.map_path = map_path
        self.jitdump_path = jitdump_path

    def close(self) -> None:
        """Stop writing, and warn if a write has failed. The files stay, for perf to read."""
        if _running.get("export") is not self:
            return
        if lib.jitprof_stop_perf_export():
            warn_once(last_error())
        _forget()


def export_to_perf(
    *, map: bool = True, jitdump: str | os.PathLike[str] | None = None
) -> PerfExport:
    """Write all generated code, present and future, to the files that perf reads.

    These are /tmp/perf-PID.map if `map` is true, and jit-PID.dump in the folder `jitdump`.
    """
    folder = None if jitdump is None else os.fsdecode(jitdump)
    if not map and folder is None:
        raise UsageError("there is nothing to export to; ask for a perf map, a jitdump or both")
    if folder is not None and (not folder or "\0" in folder):
        raise UsageError(f"{folder!r} cannot be the name of the jitdump's folder")
    export = PerfExport(
        f"/tmp/perf-{os.getpid()}.map" if map else None,
        None if folder is None else os.path.join(folder, f"jit-{os.getpid()}.dump"),
    )
    if _running.setdefault("export", export) is not export:
        raise StateError("this process is already exporting to perf; close that export first")
    if lib.jitprof_start_perf_export(bool(map), os.fsencode(folder) if folder else ffi.NULL):
        _running.clear()
        raise FileAccessError(last_error())
    runtimes.attach("perf")
    return export


def _forget() -> None:
    runtimes.detach("perf")
    _running.clear()


def _close_at_exit() -> None:
    for export in list(_running.values()):
        export.close()


atexit.register(_close_at_exit)
host.register_at_fork(after_in_child=_forget)
