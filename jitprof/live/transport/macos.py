"""The client's end of native/live/channel_macos.c."""

import errno
import socket
import struct

from jitprof.live.process_psutil import check_process
from jitprof.live.transport.posix import address_of, exchange_at

# From <sys/un.h>, and `struct xucred`: a version, the user, and up to 16 groups.
_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2
_CREDENTIALS = struct.Struct("IIh16I")


def exchange(pid: int, request: bytes) -> bytes:
    """Send a request and return the whole reply. Raises `OSError`."""
    check_process(pid)  # one that was killed leaves its socket
    try:
        return exchange_at(address_of(pid), pid, request, _peer_of)
    except OSError as error:
        if error.errno == errno.ENOTCONN:  # it has hung up already
            raise ConnectionResetError from None
        raise


def _peer_of(channel: socket.socket) -> tuple[int, int]:
    credentials = channel.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _CREDENTIALS.size)
    return channel.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), _CREDENTIALS.unpack(credentials)[1]
