"""Windows has no exec, so the launcher stays, and stands in for the program until it ends."""

import ctypes
import os
import signal
import subprocess
import sys
from ctypes import wintypes

assert sys.platform == "win32"

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE, _SILENT_BREAKAWAY_OK = 0x2000, 0x1000


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("other_limits", ctypes.c_uint64 * 15),
    )


def run_python(
    arguments: list[str], variables: dict[str, str], python: str | None = None
) -> tuple[int, int]:
    """The pid of `python *arguments` and its exit status, once it has ended.

    `python` is this process's interpreter unless another is given.
    """
    # The console sends these to all its processes, and the program decides what they do.
    # Unlike on POSIX, a child does not inherit this.
    for key in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(key, signal.SIG_IGN)
    os.environ.update(variables)  # A copy of `os.environ` would have its names in capitals.
    program = subprocess.Popen([python or _skip_redirector(), *arguments], close_fds=False)
    _end_with_this_process(vars(program)["_handle"])
    return program.pid, ctypes.c_int32(program.wait()).value  # `sys.exit` takes a signed one


def _skip_redirector() -> str:
    """A venv's python.exe only starts the real one, which would have a pid that we do not know."""
    real: str = getattr(sys, "_base_executable", sys.executable)
    if os.path.normcase(real) == os.path.normcase(sys.executable) or not os.path.isfile(real):
        return sys.executable
    os.environ["__PYVENV_LAUNCHER__"] = sys.executable  # Python removes it as it starts.
    return real


def _end_with_this_process(process: int) -> None:
    """Have a kill of the launcher end the program too, but not the program's children."""
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = wintypes.HANDLE
    job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
    limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE | _SILENT_BREAKAWAY_OK)
    size = ctypes.sizeof(limits)
    if kernel.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), size):
        kernel.AssignProcessToJobObject(job, wintypes.HANDLE(process))
