"""Reading this process's memory through a pointer that may be wrong."""

import ctypes

from jitprof._native import lib

_PAGE = 4096


def read(address: int, size: int) -> bytes:
    """Empty unless all of it can be read."""
    if not 0 < address <= address + size < 2**63:
        return b""
    pages = range(address - address % _PAGE, address + size, _PAGE)
    return ctypes.string_at(address, size) if all(map(lib.jp_os_is_readable, pages)) else b""
