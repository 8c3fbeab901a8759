"""On Windows, from process handles and the registry."""

import sys

assert sys.platform == "win32"

import _winapi  # noqa: E402
import ctypes  # noqa: E402
import winreg  # noqa: E402

_NS_PER_TICK = 100
_NS_FROM_1601_TO_1970 = 11_644_473_600 * 10**9
_NO_SUCH_PROCESS = 87  # ERROR_INVALID_PARAMETER
_FIRST_PROCESSOR = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"


def process_start() -> int:
    times = [ctypes.c_uint64() for _ in ("began", "ended", "kernel", "user")]
    this_process = ctypes.c_void_p(_winapi.GetCurrentProcess())
    if not ctypes.WinDLL("kernel32").GetProcessTimes(this_process, *map(ctypes.byref, times)):
        return 0
    return times[0].value * _NS_PER_TICK - _NS_FROM_1601_TO_1970


def has_ended(pid: int) -> bool:
    try:
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
    except OSError as error:
        return error.winerror == _NO_SUCH_PROCESS
    try:
        return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_OBJECT_0
    finally:
        _winapi.CloseHandle(process)


def children_cpu_ns(pid: int | None = None) -> int:
    """Windows sums it only for a job object, and the program would notice one."""
    return 0


def thread_scheduling() -> tuple[int, int] | None:
    return None


def cpu_name() -> str:
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _FIRST_PROCESSOR) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    except OSError:
        return ""
