"""Telling the profiler what a thread is doing."""

import threading
from typing import Self

from jitprof._native import lib
from jitprof.core.native_calls import c_string, check, name_of


class _Blocks:
    """The `with` blocks that one thread has open, and its state before the first of them."""

    def __init__(self) -> None:
        self.thread_number = lib.jp_guest_thread_number()
        self.open: list[State] = []  # the newest first
        self.before = 0

    def state(self) -> int:
        newest = self.open[:1]  # another thread may be removing it
        return newest[0]._number if newest else self.before


_local = threading.local()
_numbers: dict[str, int] = {}


def _own_blocks() -> _Blocks:
    if not hasattr(_local, "blocks"):
        _local.blocks = _Blocks()
    blocks: _Blocks = _local.blocks
    return blocks


class State:
    """What `state` returns. It is reentrant, and may be left on another thread."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._entered_in: list[_Blocks] = []

    def __enter__(self) -> Self:
        blocks = _own_blocks()
        before = lib.jitprof_set_state(self._number)
        if not blocks.open:
            blocks.before = before
        blocks.open.insert(0, self)
        self._entered_in.append(blocks)
        return self

    def __exit__(self, *exception: object) -> None:
        own = _own_blocks()
        if own in self._entered_in:
            self._leave(own)
            lib.jitprof_set_state(own.state())
        elif self._entered_in:  # a generator may go on, or be collected, on another thread
            blocks = self._entered_in[-1]
            old_state = blocks.state()
            self._leave(blocks)
            lib.jp_guest_replace_state(blocks.thread_number, old_state, blocks.state())

    def _leave(self, blocks: _Blocks) -> None:
        self._entered_in.remove(blocks)
        blocks.open.remove(self)  # coroutines may leave their blocks in any order


def state(name: str) -> State:
    """A context manager: inside it, this thread's samples have this state."""
    if name_of(name, "a state") not in _numbers:
        number = lib.jitprof_state_named(c_string(name))
        _numbers[name] = check(number or -1, f"cannot add the state {name!r}")
    return State(_numbers[name])
