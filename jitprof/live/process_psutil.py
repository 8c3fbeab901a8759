"""What psutil says of another process, on the systems that have no /proc."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from jitprof.live.errors import NoSuchProcessError, OtherUserError
from jitprof.live.origin import Origin

# Clocks may move in ticks, and Python takes longer than one to reach the program's first file.
_TICK_NS = 10**7


def check_process(pid: int) -> None:
    """Raises unless it is a living process of this user's."""
    is_stopped(pid)


def is_stopped(pid: int, or_traced: bool = False) -> bool:
    """Whether a signal or a debugger has stopped it. Raises like `check_process`."""
    with _translating_errors(pid):
        process = psutil.Process(pid)
        status: str = process.status()
        if status == psutil.STATUS_ZOMBIE:
            raise NoSuchProcessError(pid)
        if _user_of(process) != _user_of(psutil.Process()):
            raise OtherUserError(pid)
        return bool(status == psutil.STATUS_STOPPED)


def origin_of(pid: int) -> Origin:
    """As much as can be read; it never raises."""
    with suppress(psutil.Error, OSError):
        first = process = psutil.Process(pid)
        command = process.cmdline()
        with suppress(psutil.Error, OSError):  # a fork has its parent's command
            while (parent := first.parent()) and parent.cmdline() == command:
                first = parent
        return Origin(int(first.create_time() * 1e9) + _TICK_NS, command, process.cwd())
    return Origin()


def launched_by(pid: int) -> Iterator[int]:
    """If it is only a launcher, the child that got its arguments; then that one's, and so on."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        while (
            len(children := [x for x in process.children() if _has_same_arguments(process, x)]) == 1
        ):
            (process,) = children
            yield process.pid


def _has_same_arguments(parent: psutil.Process, child: psutil.Process) -> bool:
    """Launchers add and remove arguments at the front."""
    with suppress(psutil.Error, OSError):
        return bool(parent.cmdline()[1:][-1:] == child.cmdline()[1:][-1:])
    return False


def _user_of(process: psutil.Process) -> object:
    return process.username() if sys.platform == "win32" else process.uids().effective


@contextmanager
def _translating_errors(pid: int) -> Iterator[None]:
    try:
        yield
    except (psutil.NoSuchProcess, OverflowError):
        raise NoSuchProcessError(pid) from None
    except psutil.AccessDenied:
        raise OtherUserError(pid) from None
