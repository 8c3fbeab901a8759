"""Reaching another process on this system, and saying why that has failed."""

import sys

from jitprof.live.errors import CutOffError, NotListeningError, StoppedError, UnreachableError

if sys.platform == "win32":
    from jitprof.live import process_psutil as _process
    from jitprof.live.transport import windows as _channel
elif sys.platform == "darwin":
    from jitprof.live import process_psutil as _process
    from jitprof.live.transport import macos as _channel
else:
    from jitprof.live import process_linux as _process
    from jitprof.live.transport import linux as _channel

origin_of = _process.origin_of


def program_behind(pid: int) -> int:
    """Windows has no exec, so `jitprof run` and a venv's python.exe stay as its parents."""
    if sys.platform == "win32" and not _channel.has_pipe(pid):
        return next(filter(_channel.has_pipe, _process.stood_in_for(pid)), pid)
    return pid


def check_running(pid: int) -> None:
    if _process.is_stopped(pid):
        raise StoppedError(pid)


def exchange(pid: int, request: bytes) -> bytes:
    """All that the process sends in reply."""
    try:
        return _channel.exchange(pid, request)
    except ConnectionError:
        raise CutOffError(pid) from None
    except (TimeoutError, BlockingIOError):
        if _process.is_stopped(pid, or_traced=True):
            raise StoppedError(pid) from None
        raise UnreachableError(f"process {pid} does not answer") from None
    except OSError:
        _process.check_process(pid)
        raise NotListeningError(pid) from None
