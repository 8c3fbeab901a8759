"""Samples by machine instruction, for the views that look below the source line."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.stacks import Frame, Stack
from jitprof.recording.modules import Module
from jitprof.recording.registers import RegisterSample


@dataclass(frozen=True, eq=False)
class Code:
    """One sampled region of generated code: one signature of one function."""

    name: str
    file: str | None
    first_line: int | None
    symbol: str | None
    signature: str | None
    """The argument types, such as "(float64[::1], int64)"."""
    architecture: str
    address: int
    instructions: bytes
    """Empty if the recording does not carry them. Relocations are not applied."""
    references: Mapping[int, str]
    """What each relocation points to, by the offset of the bytes that it patches."""
    has_lines: bool
    frames_at: Callable[[int], tuple[Frame, ...]]
    """The frame of the instruction at any offset, and those of the calls inlined there."""
    registers: Sequence[RegisterSample] = ()
    """Of some of its samples, from the whole recording."""
    modules: Mapping[str, Module] = field(default_factory=dict)
    """All those of its recording, by symbol."""


class Place(NamedTuple):
    """An instruction in generated code."""

    code: Code
    offset: int
    """Of the interrupted instruction, or of the last byte of a call."""


class Position(NamedTuple):
    """Where a sample was in generated code. `CodeSamples` describes the fields."""

    place_node: int = ROOT
    is_interrupted: bool = False


class CodeSamples(NamedTuple):
    """The samples of a stack that share their places in generated code."""

    stack: Stack
    """For its frames, thread and state. Its time may be spread over several of these."""
    place_tree: CallTree[Place]
    place_node: int
    """The path of its places, which is never empty."""
    is_interrupted: bool
    """True if the last place was running, and false if it had made a call."""
    samples: int
    seconds: float

    @property
    def position(self) -> Position:
        return Position(self.place_node, self.is_interrupted)

    @property
    def place(self) -> Place:
        """The innermost."""
        return self.place_tree.frames[self.place_node]
