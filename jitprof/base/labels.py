"""The name and source location of a region of generated code."""

from typing import NamedTuple


class Label(NamedTuple):
    """What a region is registered with, and what a recording keeps of it."""

    name: str
    file: str | None = None
    first_line: int | None = None
    plumbing: bool = False
    """True for glue, such as a call wrapper, that default views fold into its caller."""
    symbol: str | None = None
    """The linker's name for the code, which tells one signature of a function from another."""
    signature: str | None = None
    """The argument types that it was compiled for."""
