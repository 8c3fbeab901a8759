"""The instructions and loops of one region of generated code."""

from bisect import bisect_right
from collections.abc import Sequence
from importlib import import_module
from weakref import WeakKeyDictionary

from jitprof.machine.graph import control_flow
from jitprof.machine.instruction import Instruction
from jitprof.machine.loops import Loop, find_loops
from jitprof.model.sampled_code import Code

DECODERS = ("aarch64", "x86_64")
"""Each is a folder here with a `decode(code)`. Those import Capstone, which is slow."""


class Listing:
    """A region's instructions, and its loops."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.instructions = tuple(instructions)
        """By offset, covering every byte."""
        self.loops = tuple(find_loops(instructions, control_flow(instructions)))
        """Parents come before their inner loops."""
        self._loop_at = {each.offset: loop for loop in self.loops for each in loop.instructions}

    def instruction_at(self, offset: int) -> Instruction | None:
        """The instruction that holds this byte."""
        index = bisect_right(self.instructions, offset, key=lambda each: each.offset) - 1
        is_inside = index >= 0 and offset < self.instructions[index].end
        return self.instructions[index] if is_inside else None

    def innermost_loop(self, offset: int) -> Loop | None:
        """The innermost loop that holds this byte, if any does."""
        instruction = self.instruction_at(offset)
        return self._loop_at.get(instruction.offset) if instruction else None


_listings: WeakKeyDictionary[Code, Listing] = WeakKeyDictionary()


def listing(code: Code) -> Listing:
    """Made once for each `Code`. Empty if the recording lacks the bytes, or there is no decoder."""
    if code not in _listings:
        can_decode = code.instructions and code.architecture in DECODERS
        decoder = import_module(f"{__package__}.{code.architecture}") if can_decode else None
        _listings[code] = Listing(decoder.decode(code) if decoder else ())
    return _listings[code]
