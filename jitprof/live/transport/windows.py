"""The client's end of native/live/channel_windows.c."""

import _winapi
import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes

from jitprof.live.errors import NotListeningError
from jitprof.live.protocol import REPLY
from jitprof.live.transport.limits import LARGEST_REPLY, TIMEOUT_SECONDS

assert sys.platform == "win32"

# SECURITY_SQOS_PRESENT with SECURITY_ANONYMOUS: whoever has made the pipe cannot act as this user.
_ANONYMOUSLY = 0x100000
_PIPE_NOT_CONNECTED = 233
_LARGEST_READ = 2**20
_POLL_SECONDS = 0.005

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)


def address_of(pid: int) -> str:
    return rf"\\.\pipe\jitprof-{pid}"


def has_pipe(pid: int) -> bool:
    """Whether a pipe with that process's name exists, busy or not."""
    try:
        _winapi.WaitNamedPipe(address_of(pid), 1)
    except OSError as error:
        return error.winerror == _winapi.ERROR_SEM_TIMEOUT
    return True


def exchange(pid: int, request: bytes) -> bytes:
    """Send a request and return the whole reply. Raises `OSError`."""
    with connected(pid) as pipe:
        if _server_of(pipe) != pid:  # anyone may take a name that is free
            raise NotListeningError(pid)
        send(pipe, request)
        # The process waits for this end to be closed, so only the size tells that all has come.
        head = receive(pipe, REPLY.size)
        return head + receive(pipe, min(REPLY.unpack(head)[-1], LARGEST_REPLY))


@contextmanager
def connected(pid: int) -> Iterator[int]:
    pipe = _open(address_of(pid))
    try:
        yield pipe
    except OSError as error:
        if error.winerror == _PIPE_NOT_CONNECTED:
            raise ConnectionResetError from None
        raise
    finally:
        _winapi.CloseHandle(pipe)


def send(pipe: int, data: bytes) -> None:
    _finish(_winapi.WriteFile(pipe, data, overlapped=True)[0])


def receive(pipe: int, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        transfer, _ = _winapi.ReadFile(pipe, min(size - len(data), _LARGEST_READ), overlapped=True)
        _finish(transfer)
        data += transfer.getbuffer() or b""
    return bytes(data)


def _open(address: str) -> int:
    access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
    flags = _winapi.FILE_FLAG_OVERLAPPED | _ANONYMOUSLY
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            return _winapi.CreateFile(address, access, 0, 0, _winapi.OPEN_EXISTING, flags, 0)
        except OSError as error:
            if error.winerror != _winapi.ERROR_PIPE_BUSY:
                raise
        time.sleep(_POLL_SECONDS)
    raise TimeoutError


def _server_of(pipe: int) -> int:
    pid = wintypes.ULONG()
    if not _kernel.GetNamedPipeServerProcessId(wintypes.HANDLE(pipe), ctypes.byref(pid)):
        raise ctypes.WinError(ctypes.get_last_error())
    return pid.value


def _finish(transfer: _winapi.Overlapped) -> None:
    try:
        # Of the waits, this is the one that Ctrl-C ends.
        if _winapi.WaitForMultipleObjects([transfer.event], False, TIMEOUT_SECONDS * 1000):
            raise TimeoutError
    except BaseException:
        transfer.cancel()
        raise
    finally:
        _, error = transfer.GetOverlappedResult(True)
    if error:
        raise ctypes.WinError(error)
