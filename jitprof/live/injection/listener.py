"""Listening for as long as a client holds the script's lock. It runs in the target process."""

import _thread
import atexit
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jitprof._native import lib
from jitprof.errors import StateError
from jitprof.profiling import server, threads
from jitprof.profiling.memory import tracking

_USER = "injection"
_POLL_SECONDS = 0.05

_Remover = Callable[[str, Callable[[], None]], bool]


class _state:
    script: str | None = None
    remove_if_unlocked: _Remover
    wants_memory: bytes
    tracks_memory = False
    lock = _thread.RLock()
    watchers: list[tuple[Any, _thread.LockType]] = []  # noqa: RUF012
    """The thread, if it runs, and the lock whose release ends it."""


def start(script: str, remove_if_unlocked: _Remover, wants_memory: bytes) -> None:
    """Listen until `script` is unlocked. Track memory once it contains `wants_memory`."""
    if server.is_listening():
        return
    _state.remove_if_unlocked, _state.wants_memory = remove_if_unlocked, wants_memory
    _state.script = script
    try:
        _track_memory_if_wanted(script)
        server.start()
        _start_watcher()
    except BaseException:
        _end()
        raise


def _track_memory_if_wanted(script: str) -> None:
    with _state.lock:
        if _state.script and not _state.tracks_memory:
            with open(script, "rb") as file:
                if _state.wants_memory not in file.read():
                    return
            tracking.start(_USER)
            _state.tracks_memory = True


def _end() -> None:
    with _state.lock:
        if _state.script is None:
            return
        _state.script = None
        server.stop_unless_permanent()
        if _state.tracks_memory:
            _state.tracks_memory = False
            tracking.stop(_USER)


def _start_watcher() -> None:
    if script := _state.script:
        stop_lock = _thread.allocate_lock()
        stop_lock.acquire()
        # Not from `threading`, where the program would see it, and might wait for it.
        spawn = _thread.start_joinable_thread  # type: ignore[attr-defined]
        _state.watchers.append((spawn(lambda: _watch(script, stop_lock), daemon=True), stop_lock))


def _stop_watcher() -> None:
    with suppress(IndexError):
        while True:
            thread, stop_lock = _state.watchers.pop()
            stop_lock.release()
            thread.join()


def _watch(script: str, stop_lock: _thread.LockType) -> None:
    lib.jp_sampler_exclude_thread()
    threads.set_thread_name(_thread.get_native_id(), "jitprof attach")
    while _state.script and not stop_lock.acquire(timeout=_POLL_SECONDS):
        try:
            _state.remove_if_unlocked(script, _end)
            _track_memory_if_wanted(script)
        except (FileNotFoundError, PermissionError):
            _end()
        except (OSError, StateError):  # the program may be out of descriptors for a moment
            continue


def _end_at_exit() -> None:
    _stop_watcher()
    if script := _state.script:
        _end()
        with suppress(OSError):
            os.unlink(script)


def _end_in_child() -> None:
    _state.lock = type(_state.lock)()
    _state.watchers = []
    _end()


atexit.register(_end_at_exit)
os.register_at_fork(after_in_child=_end_in_child)
threads.stop_around_forks(_stop_watcher, _start_watcher)
