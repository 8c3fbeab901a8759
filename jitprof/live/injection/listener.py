"""Listening for as long as a client holds the script's lock. It runs in the visited process."""

import _thread
import atexit
import os
from contextlib import suppress
from typing import Any

from jitprof._native import lib
from jitprof.errors import StateError
from jitprof.live.injection.script import WANTS_MEMORY, remove_if_unwanted
from jitprof.profiling import server, threads
from jitprof.profiling.memory import tracking

_USER = "visit"
_POLL_SECONDS = 0.05


class _visit:
    script: str | None = None
    tracks_memory = False
    lock = _thread.RLock()
    watchers: list[tuple[Any, _thread.LockType]] = []  # noqa: RUF012
    """The thread, if it runs, and the lock whose release ends it."""


def begin(script: str) -> None:
    if server.is_listening():
        return
    _visit.script = script
    try:
        _track_memory_if_wanted(script)
        server.start()
        _start_watcher()
    except BaseException:
        _end()
        raise


def _track_memory_if_wanted(script: str) -> None:
    with _visit.lock:
        if _visit.script and not _visit.tracks_memory:
            with open(script, "rb") as file:
                if WANTS_MEMORY not in file.read():
                    return
            tracking.start(_USER)
            _visit.tracks_memory = True


def _end() -> None:
    with _visit.lock:
        if _visit.script is None:
            return
        _visit.script = None
        server.stop_unless_for_good()
        if _visit.tracks_memory:
            _visit.tracks_memory = False
            tracking.stop(_USER)


def _start_watcher() -> None:
    if script := _visit.script:
        dismissal = _thread.allocate_lock()
        dismissal.acquire()
        # Not from `threading`, where the program would see it, and might wait for it.
        start = _thread.start_joinable_thread  # type: ignore[attr-defined]
        _visit.watchers.append((start(lambda: _watch(script, dismissal), daemon=True), dismissal))


def _stop_watcher() -> None:
    with suppress(IndexError):
        while True:
            thread, dismissal = _visit.watchers.pop()
            dismissal.release()
            thread.join()


def _watch(script: str, dismissal: _thread.LockType) -> None:
    lib.jp_sampler_exclude_thread()
    threads.give_name(_thread.get_native_id(), "jitprof visit")
    while _visit.script and not dismissal.acquire(timeout=_POLL_SECONDS):
        try:
            remove_if_unwanted(script, _end)
            _track_memory_if_wanted(script)
        except (FileNotFoundError, PermissionError):
            _end()
        except (OSError, StateError):  # the program may be out of descriptors for a moment
            continue


def _end_at_exit() -> None:
    _stop_watcher()
    if script := _visit.script:
        _end()
        with suppress(OSError):
            os.unlink(script)


def _end_in_child() -> None:
    _visit.lock = type(_visit.lock)()
    _visit.watchers = []
    _end()


atexit.register(_end_at_exit)
os.register_at_fork(after_in_child=_end_in_child)
threads.step_aside_for_forks(_stop_watcher, _start_watcher)
