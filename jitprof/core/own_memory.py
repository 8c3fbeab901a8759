"""Reading this process's memory through a pointer that may be wrong."""

from jitprof._native import ffi, lib


def read(address: int, size: int) -> bytes:
    """Empty unless all of it can be read. It never faults, even on memory unmapped meanwhile.

    On Linux it needs two free descriptors, and raises OSError without them.
    """
    if not 0 < address < address + size < 2**63:
        return b""
    try:
        copy = ffi.new("char[]", size)
    except MemoryError:  # the size was read through a wrong pointer
        return b""
    if lib.jp_os_copy(address, size, copy):
        return bytes(ffi.buffer(copy))
    if not lib.jp_os_copy(id(copy), 1, copy):
        raise OSError("too many open files to check a read of memory")
    return b""
