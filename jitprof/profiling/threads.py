"""Recording the names of Python's threads, and having each sampled from its start."""

import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from jitprof._native import lib
from jitprof.base import host
from jitprof.core.hooks import Patch
from jitprof.recording.constants import THREAD_NAMED_BY_PROGRAM, Tag
from jitprof.recording.format import pack_text

_Method = Callable[[threading.Thread], None]
_users: set[str] = set()
_names: dict[int, str] = {}
"""By native id, as they were last recorded."""
_ended: list[int] = []
"""Threads whose names later streams no longer need. The next thread to start removes those."""
_kept_for_forks: list[object] = []


def follow(user: str) -> None:
    """Patch `threading.Thread` until every `user` has called `unfollow`."""
    _users.add(user)
    name_all()
    for patch in _patches:
        patch.apply()


def unfollow(user: str) -> None:
    _users.discard(user)
    for patch in _patches:
        if not _users:  # another thread may call `follow` meanwhile
            patch.undo()
            _forget_ended()
            _names.clear()


def name_all() -> None:
    """Record the name of each thread that `threading` knows."""
    for thread in threading.enumerate():
        _record_name(thread)


def _followed_by(hook: _Method, original: _Method) -> _Method:
    def method(thread: threading.Thread) -> None:
        original(thread)
        hook(thread)

    return method


def _on_start(thread: threading.Thread) -> None:
    lib.jp_recorder_notice_thread()
    _forget_ended()
    _record_name(thread)


def _forget_ended() -> None:
    with suppress(IndexError):  # another thread may take the last one
        while _ended:
            if (native_id := _ended.pop()) not in _names:  # a new thread may have that id
                forget_thread_name(native_id)


def _on_end(thread: threading.Thread) -> None:
    """It seldom calls the core, since that would hand the GIL to the joining thread and back."""
    native_id = threading.get_native_id()
    if _names.get(native_id) != vars(thread).get("_name"):
        _record_name(thread)
    _names.pop(native_id, None)
    _ended.append(native_id)


def _renaming(original: Any) -> Any:
    def rename(thread: threading.Thread, name: str) -> None:
        original.__set__(thread, name)
        if any(each is thread for each in threading.enumerate()):  # a dead one's id may be reused
            _record_name(thread)

    return original.setter(rename) if isinstance(original, property) else original


def _record_name(thread: threading.Thread) -> None:
    # Not the properties: a subclass may override them, and a dummy thread is half-made here.
    native_id, name = vars(thread).get("_native_id"), vars(thread).get("_name")
    if vars(thread).get("_ident") == threading.get_ident():
        native_id = threading.get_native_id()  # after a fork, older Pythons keep the parent's
    if isinstance(native_id, int) and isinstance(name, str):
        _names[native_id] = name
        set_thread_name(native_id, name)


def set_thread_name(native_id: int, name: str) -> None:
    """Name a thread in the running recording, and in each later stream."""
    payload = struct.pack("<II", native_id, THREAD_NAMED_BY_PROGRAM) + pack_text(name)
    lib.jp_recorder_add(Tag.THREAD, payload, len(payload))
    if "listener" in _users:
        lib.jp_streams_set_record(native_id, Tag.THREAD, payload, len(payload))


def forget_thread_name(native_id: int) -> None:
    """Later streams will not have the name of this thread, which has ended."""
    lib.jp_streams_set_record(native_id, Tag.THREAD, b"", 0)


def stop_around_forks(stop: Callable[[], None], restart: Callable[[], None]) -> None:
    """From 3.12, `os.fork` warns of threads. Have `stop` end one of ours before they are counted.

    `restart` is then called in the parent. The `stop` of a later registration is called first.
    """
    if sys.version_info >= (3, 12):
        _kept_for_forks.append(restart)
        after = partial(lib.jp_cpython_call_after_fork, id(restart))
        host.register_at_fork(before=stop, after_in_parent=after)


# A thread calls the two methods on itself, first and last. Neither is on the stack while the
# thread's target runs, so wrapping them shows in no traceback.
_WRAPPERS: dict[str, Callable[[Any], Any]] = {
    "_set_native_id": partial(_followed_by, _on_start),
    "_delete": partial(_followed_by, _on_end),
    "name": _renaming,
}
_patches = [
    Patch(threading.Thread, name, wrap)
    for name, wrap in _WRAPPERS.items()
    if name in vars(threading.Thread)
]

stop_around_forks(lib.jp_cpython_before_fork, lib.jp_background_resume)
