"""What an instruction does to integers and addresses, in terms that hold for every architecture."""

from collections.abc import Mapping
from typing import NamedTuple

from jitprof.base.polynomials import Polynomial


class Location(NamedTuple):
    """A general register by its DWARF number, or a word at an offset from the stack pointer."""

    number: int
    is_on_stack: bool = False


Sum = Polynomial[Location]


class Effect(NamedTuple):
    """It reads all its operands before it writes any."""

    writes: Mapping[Location, Sum | None] = {}
    """None stands for a value that is no such sum."""
    address: Sum | None = None
    """Of the memory that it uses, unless that is the stack or a constant."""
    compares: Sum | None = None
    """What it compares with zero."""
