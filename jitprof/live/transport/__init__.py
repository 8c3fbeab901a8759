"""Exchanging bytes with another process on this system, and explaining a failure."""

import sys

from jitprof.live.errors import DisconnectedError, NotListeningError, StoppedError, UnreachableError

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
    """The id of the Python process that `pid` stands for, which is `pid` except on Windows.

    Windows has no exec, so `jitprof run` and a venv's python.exe remain as the program's parents.
    """
    if sys.platform == "win32" and not _channel.has_pipe(pid):
        return next(filter(_channel.has_pipe, _process.launched_by(pid)), pid)
    return pid


def check_running(pid: int) -> None:
    """Raises `UnreachableError` unless it is a living process of this user's, and not stopped."""
    if _process.is_stopped(pid):
        raise StoppedError(pid)


def exchange(pid: int, request: bytes) -> bytes:
    """Send a request and return the whole reply. Raises `UnreachableError`."""
    try:
        return _channel.exchange(pid, request)
    except ConnectionError:
        raise DisconnectedError(pid) from None
    except (TimeoutError, BlockingIOError):
        if _process.is_stopped(pid, or_traced=True):
            raise StoppedError(pid) from None
        raise UnreachableError(f"process {pid} does not answer") from None
    except OSError:
        _process.check_process(pid)
        raise NotListeningError(pid) from None
