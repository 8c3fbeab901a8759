"""On macOS, from libSystem."""

import ctypes
import errno
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

# Of `struct proc_bsdinfo`: the flags, and the seconds and microseconds of the start.
_BSD_INFO, _PROC_PIDTBSDINFO = struct.Struct("=I116xQQ"), 3
_HAS_CALLED_EXEC = 0x4000  # PROC_FLAG_EXEC
_LONGEST_CPU_NAME = 256


def process_start() -> int:
    flags, seconds, microseconds = _info(os.getpid()) or (0, 0, 0)
    return seconds * 10**9 + microseconds * 1000 if flags & _HAS_CALLED_EXEC else 0


def has_ended(pid: int) -> bool:
    return _info(pid) is None and ctypes.get_errno() == errno.ESRCH


def children_cpu_ns(pid: int | None = None) -> int:
    """It is known only for the children that this process has waited for."""
    times = os.times()
    return 0 if pid else round((times.children_user + times.children_system) * 1e9)


def thread_scheduling() -> tuple[int, int] | None:
    return None


def cpu_name() -> str:
    name = ctypes.create_string_buffer(_LONGEST_CPU_NAME)
    size = ctypes.byref(ctypes.c_size_t(len(name)))
    _libc.sysctlbyname(b"machdep.cpu.brand_string", name, size, None, ctypes.c_size_t(0))
    return os.fsdecode(name.value)


def _info(pid: int) -> tuple[int, ...] | None:
    info = ctypes.create_string_buffer(_BSD_INFO.size)
    size = _libc.proc_pidinfo(pid, _PROC_PIDTBSDINFO, ctypes.c_uint64(0), info, len(info))
    return _BSD_INFO.unpack(info.raw) if size == len(info) else None
