"""How a runtime reports the blocks of its own heap."""

from jitprof._native import ffi, lib
from jitprof.core.native_calls import word
from jitprof.profiling.memory.tracking import users


def note_alloc(address: int, size: int) -> None:
    """Say that your heap has handed out this block. It does nothing unless memory is tracked."""
    if users:
        lib.jitprof_note_alloc(ffi.cast("void *", word(address, "address")), word(size, "size"))


def note_free(address: int) -> None:
    """Say that the block at this address is free, before the address is used again."""
    if users:
        lib.jitprof_note_free(ffi.cast("void *", word(address, "address")))
