"""The ways out of a process that skip its exit handlers: `os._exit`, `os.exec*` and `os.kill`.

The built-in functions themselves are redirected, so the program sees the same objects as ever.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from jitprof._native import lib

Undo = Callable[[], None]

terminated: set[int] = set()
"""The processes that this one has terminated, between `watch_kills` and its undoing."""

# Not `os`, where another tool may have put wrappers. The other `exec` functions call these two.
_system = sys.modules[os.name]
_EXITS = _system._exit, _system.execv, _system.execve
_KILL = _system.kill
_TERMINATE = __import__("_winapi").TerminateProcess if os.name == "nt" else None


def watch(finish: Callable[[], Undo | None], waits_for_threads: bool) -> None:
    """Before each exit, have the recorder write out all that it has, and then call `finish`.

    What that returns is called if an exec fails. While other Python threads exist,
    `finish` is called only with `waits_for_threads`: they would keep running in a process that
    should have exited.
    """
    before = partial(_finish_if_leaving, finish)
    with _rehashing():
        exit, execv, execve = map(id, _EXITS)
        lib.jp_exits_watch(exit, execv, execve, id(before), waits_for_threads)


def unwatch() -> None:
    """Undo `watch`."""
    with _rehashing():
        lib.jp_exits_unwatch()


def watch_kills() -> Undo:
    """Begin to fill `terminated`."""
    lib.jp_kills_watch(id(_KILL), id(_TERMINATE), id(terminated))
    return lambda: lib.jp_kills_watch(id(_KILL), id(_TERMINATE), 0)


def _finish_if_leaving(
    finish: Callable[[], Undo | None], first: Any = None, *_: object, **__: object
) -> Undo | None:
    is_path = isinstance(first, str | bytes | os.PathLike)
    # `execvp` tries each folder of PATH in turn.
    return None if is_path and not os.path.isfile(first) else finish()


@contextmanager
def _rehashing() -> Iterator[None]:
    """Keep `os.supports_fd` valid: a built-in's hash depends on the C function that it calls."""
    members = [each for each in _EXITS if each in os.supports_fd]
    os.supports_fd.difference_update(members)
    try:
        yield
    finally:
        os.supports_fd.update(members)
