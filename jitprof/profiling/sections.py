"""Sections that a runtime adds to `jitprof dump`."""

import _thread
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jitprof._native import ffi, lib
from jitprof.base import host
from jitprof.core.native_calls import Handle, c_string, check, name_of
from jitprof.errors import UsageError
from jitprof.profiling import threads

_THREAD_NAME = "jitprof sections"
_EXIT_TIMEOUT_SECONDS = 1.0


class _shared:
    # Reentrant, because a finalizer may close a section at any moment.
    lock = _thread.RLock()
    sections: "dict[DumpSection, Any]" = {}  # noqa: RUF012
    has_thread = False
    thread_id = last_request = 0
    is_answering = is_forking = False


class DumpSection(Handle):
    """A section of each dump, until it is closed. Dropping the handle removes nothing."""

    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback = callback

    def close(self) -> None:
        with _shared.lock:
            if handle := _shared.sections.pop(self, None):
                lib.jitprof_remove_section(handle)
            if not _shared.sections:
                lib.jp_sections_ask()  # wakes the thread, which then ends


def dump_section(name: str, callback: Callable[[], object]) -> DumpSection:
    """Show `str(callback())` under `name` in each `jitprof dump` of this process.

    A thread of jitprof's makes the call, once it gets the GIL. The dump waits a second for it.
    """
    title = c_string(name_of(name, "a section"))
    if not callable(callback):
        raise UsageError(f"a section needs a function, not {callback!r}")
    section = DumpSection(callback)
    with _shared.lock:
        _shared.sections[section] = check(lib.jp_section_add(title, ffi.NULL, ffi.NULL))
        _start_thread()
    return section


def _start_thread(is_after_fork: bool = False) -> None:
    if _shared.sections and not _shared.has_thread:
        request = lib.jp_sections_ask()
        # This request and the one that ended the thread are ours. Any other awaits an answer.
        if is_after_fork and request > _shared.last_request + 2:
            request -= 1
        _shared.last_request = request
        _thread.start_new_thread(_answer_requests, (request,))
        _shared.has_thread = True


def _answer_requests(request: int) -> None:
    lib.jp_sampler_exclude_thread()
    _shared.thread_id = _thread.get_native_id()
    threads.set_thread_name(_shared.thread_id, _THREAD_NAME)
    while True:
        _shared.is_answering = False
        request = lib.jp_sections_await(request)
        with _shared.lock:
            sections = list(_shared.sections)
            if not sections or _shared.is_forking:
                _shared.has_thread = False
                threads.forget_thread_name(_shared.thread_id)
                return
            _shared.is_answering, _shared.last_request = True, request
        for section in sections:
            text = c_string(_text_of(section))
            with _shared.lock:
                if handle := _shared.sections.get(section):
                    lib.jp_section_give(handle, request, text)


def _text_of(section: DumpSection) -> str:
    try:
        return str(section._callback())
    except BaseException as error:
        with suppress(BaseException):
            return f"its callback raised {error!r}"
        return f"its callback raised {type(error).__name__}"


def _end_thread_for_fork() -> None:
    """From 3.12, CPython warns of a fork among threads. End ours, unless it is in a callback."""
    with _shared.lock:
        if not _shared.has_thread or _shared.is_answering or threading.active_count() > 1:
            return
        _shared.is_forking = True
        lib.jp_sections_ask()
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while time.monotonic() < deadline and (
        _shared.has_thread or os.path.exists(f"/proc/self/task/{_shared.thread_id}")
    ):
        time.sleep(0)


def _restart_after_fork(is_parent: bool = True) -> None:
    with _shared.lock:
        _shared.is_forking = False
        _start_thread(is_after_fork=is_parent)


def _restart_in_child() -> None:
    _shared.lock = type(_shared.lock)()
    _shared.has_thread = _shared.is_answering = False
    _restart_after_fork(is_parent=False)


host.register_at_fork(after_in_child=_restart_in_child)
threads.stop_around_forks(_end_thread_for_fork, _restart_after_fork)
