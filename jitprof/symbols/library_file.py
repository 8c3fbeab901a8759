"""What a reader of one format of shared library has to offer."""

from collections.abc import Hashable
from mmap import mmap
from typing import Any, Protocol

from jitprof.recording.contents import Library, NativeSymbol

MOST_ALIASES = 16
"""How many names of one function are considered."""


class FunctionTable(Protocol):
    """An index that outlives its file, which is opened again and passed with each lookup."""

    def find(self, address: int, file: Any) -> NativeSymbol | None:
        """The function that holds an address of the file, if the table knows one."""


class LibraryFile(Protocol):
    """Any method, and making one, raises `ValueError` or `struct.error` if the file is damaged."""

    def __init__(self, data: bytes | mmap, library: Library) -> None: ...

    @property
    def layout(self) -> Hashable:
        """Tells apart files of one build whose tables differ, as after `strip`."""

    def identity_at(self, offset: int, size: int) -> bytes:
        """The bytes that the loader saw at this offset."""

    def tables(self) -> list[FunctionTable]:
        """Best first. Each is asked with this object, or an equal one, as its `file`."""


def alias_rank(name: str) -> tuple[int, int, str]:
    """A sort key for the names of one function: `malloc` comes before `__libc_malloc`."""
    return len(name) - len(name.lstrip("_")), len(name), name
