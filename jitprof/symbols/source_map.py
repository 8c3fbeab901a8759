"""Where the instructions of a compile unit come from, as its debug information has it."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

_Value = TypeVar("_Value")


class SourceLine(NamedTuple):
    """A row of a line table."""

    file: str | None
    line: int
    """0 for an instruction that the compiler gave no line."""


class SourceFunction(NamedTuple):
    """A function's declaration. Debug information may leave out any part."""

    name: str | None
    symbol: str | None
    file: str | None
    first_line: int | None


@dataclass(eq=False, slots=True)
class Scope:
    """A function's body: its own, or one copy that was inlined in `caller` at `call`."""

    function: SourceFunction
    caller: "Scope | None"
    call: SourceLine


class Ranges(Generic[_Value]):
    """Values by address. Where ranges nest, the inner one counts, and of equal ones the later."""

    def __init__(self, ranges: Iterable[tuple[int, int, _Value]]) -> None:
        self.starts: list[int] = []
        """Each address at which the value may change, in order."""
        self._values: list[_Value | None] = []
        self._open: list[tuple[int, _Value]] = []
        for start, end, value in sorted(ranges, key=lambda each: (each[0], -each[1])):
            if start < end:
                self._close_up_to(start)
                self._open.append((min(end, self._open[-1][0]) if self._open else end, value))
                self._set(start, value)
        self._close_up_to(float("inf"))

    def at(self, address: int) -> _Value | None:
        """The value of the innermost range that holds `address`, if any does."""
        after = bisect_right(self.starts, address)
        return self._values[after - 1] if after else None

    def _close_up_to(self, address: float) -> None:
        while self._open and self._open[-1][0] <= address:
            end, _ = self._open.pop()
            self._set(end, self._open[-1][1] if self._open else None)

    def _set(self, address: int, value: _Value | None) -> None:
        if self.starts and self.starts[-1] == address:
            self._values[-1] = value
        else:
            self.starts.append(address)
            self._values.append(value)


class SourceMap(NamedTuple):
    """Lines and scopes, by address."""

    lines: Ranges[SourceLine]
    scopes: Ranges[Scope]
    """The innermost. A compiler may leave out a function that has nothing inlined."""
