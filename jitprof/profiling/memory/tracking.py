"""Turning the sampling of allocations on and off. It runs while it has any user."""

import os

from jitprof._native import ffi, lib
from jitprof.errors import StateError
from jitprof.runtimes import heaps

users: set[str] = set()


def start(user: str) -> None:
    """Track until `user` calls `stop`. Raises `StateError`. A forked child must call it again."""
    if result := lib.jp_heap_sink_start(lib.JP_FOR_PYTHON_API):
        cause = os.fsdecode(ffi.string(lib.jp_recorder_cause(result)))
        raise StateError(f"cannot track memory: {cause}")
    users.add(user)
    heaps.follow()
    lib.jp_allocators_hook()


def stop(user: str) -> None:
    users.discard(user)
    if not users:
        lib.jp_heap_sink_stop(lib.JP_FOR_PYTHON_API)
        lib.jp_allocators_unhook()
        heaps.unfollow()
