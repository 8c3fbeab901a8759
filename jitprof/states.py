"""Telling the profiler what a thread is doing."""

import threading
from typing import Self

from jitprof._native import lib
from jitprof.native_calls import c_string, check, name_of


class _Open(threading.local):
    """The `with` blocks that are open on this thread, and its state before the first of them."""

    def __init__(self) -> None:
        self.blocks: list[State] = []
        self.before = 0


_open = _Open()
_numbers: dict[str, int] = {}


class State:
    def __init__(self, number: int) -> None:
        self._number = number

    def __enter__(self) -> Self:
        before = lib.jitprof_set_state(self._number)
        if not _open.blocks:
            _open.before = before
        _open.blocks.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        # Coroutines may leave their blocks in any order, and a generator on another thread.
        blocks = _open.blocks
        if self in blocks:
            del blocks[-1 - blocks[::-1].index(self)]
            lib.jitprof_set_state(blocks[-1]._number if blocks else _open.before)


def state(name: str) -> State:
    """A context manager: inside it, this thread's samples have this state."""
    if name_of(name, "a state") not in _numbers:
        number = lib.jitprof_state_named(c_string(name))
        _numbers[name] = check(number or -1, f"cannot add the state {name!r}")
    return State(_numbers[name])
