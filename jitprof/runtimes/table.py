"""What a runtime says of itself: which frames are its own, and what each of them is for.

A table is plain data, and is read with any recording. So it imports neither its runtime nor its
adapter, and it goes on matching what earlier releases of either have recorded.
"""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple


class FrameRole(enum.Enum):
    """What a frame is for. The value says how readers treat it."""

    PLUMBING = "a library, given with no name, that only carries calls; folded into its caller"
    ENTRY = "native code on the way to generated code; folded if that is further in"
    BUILTIN = "the runtime's own version of an operation; its time goes to the calling line"
    FORWARDING = "native code that many operations share, so its callee is their entry point"
    LIBRARY_CODE = "never charged for memory, even in a program that is itself installed"

    COMPILER = "the thread's state is 'compiler' under it"
    COLLECTOR = "the thread's state is 'gc' under it"
    COMPILE_CALL = "as COMPILER, and also folded as a compile while it waits or allocates"
    COMPILER_FRONT = "Python code that leads to a compile, and is folded with it"

    POOL_SPIN = "a thread pool that waits in a busy loop"
    POOL_SCHEDULER = "a thread pool that hands out work"
    POOL_IDLE = "where a pool's thread sleeps until there is work"
    POOL_QUERY = "a pool's function that the work itself calls"
    PARALLEL_LOOP = "the body of a parallel loop"

    ALLOCATE = "allocates for generated code"
    FREE = "frees for generated code"
    UNNAMED_ALLOCATOR = "allocates if it is under an ALLOCATE_WRAPPER, and otherwise frees"
    ALLOCATE_WRAPPER = "generated code that only allocates"
    REFCOUNT = "counts references"
    CONTAINER = "implements a list, a dictionary or a set for generated code"

    DISPATCH = "passes a call from Python to generated code, and converts its values"
    OBJECT_MODE = "generated code that works on Python objects"
    OBJECT_WORK = "a helper that only such code calls"

    ADAPTER_WRAPPER = "an adapter's function whose callees are the program's work"
    OWN_RECOMPILE = "an adapter's compile, which the program did not ask for"

    # Caches are asked by role for every frame, and an enum's own hash is written in Python.
    __hash__ = object.__hash__


class Frames(NamedTuple):
    """The frames that meet all of these conditions. Paths have forward slashes on any system."""

    name: str | None = None
    """A pattern for the start of the function's name."""
    file: str | None = None
    """A pattern for any part of the source file's path, which is empty if there is none."""
    library: str | None = None
    """A pattern for the start of the library's file name. On Windows that is in lower case."""
    library_path: str | None = None
    """A pattern for any part of the library's path."""
    kind: str | None = None


class BytecodeMap(NamedTuple):
    """A section of recorded object files whose DWARF describes bytecode, and not machine code."""

    section: str
    rows: Callable[[bytes], Iterable[tuple[int, int | None]]]
    """Parses it into rising offsets in the code, each with the offset of its bytecode, if any."""
    address_size: int


class IrEdit(NamedTuple):
    """A replacement within one line of LLVM IR."""

    relaxation: str
    """What it is part of. With an empty name it is always made."""
    line_index: int
    old: str
    new: str


class Runtime(NamedTuple):
    """The `RUNTIME` of a runtime's file or folder."""

    name: str
    frames: Mapping[FrameRole, Sequence[Frames]] = {}
    platform: str | None = None
    """"Linux" or "Linux x86-64", if its adapter works only there."""
    compiler_package: str | None = None
    """Recordings note this package's version under its name, and carry none of its source."""
    heap: str | None = None
    """What recordings call its heap, if Python code allocates from that."""
    advice: Mapping[str, str] = {}
    """Sentences for findings and notes, by topic, where those name the runtime's options.

    Those for findings have fields, in braces, for the user's own names.
    """

    symbol: str | None = None
    """A pattern for any part of the symbols of the functions that it compiles."""
    entry_symbol: str | None = None
    """The prefix of the symbols through which Python calls those."""
    readable_symbol: Callable[[str], str | None] | None = None
    """Gives a name for one of its symbols, and None for any other."""
    bytecode_map: BytecodeMap | None = None
    ir_edits: Callable[[Sequence[str]], Iterable[IrEdit]] | None = None
    """Given the lines of a module that it made, how to remove each obstacle to vectorizing."""
    watch_compiles: Callable[[ExitStack], list[object] | None] | None = None
    """Gives a list that grows at each compile until the stack closes; None if not yet imported."""
