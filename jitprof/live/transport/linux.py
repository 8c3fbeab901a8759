"""The client's end of native/live/channel_linux.c."""

import os
import socket
import struct

from jitprof.live.process_linux import namespace_pid
from jitprof.live.transport.posix import address_of, exchange_at

_CREDENTIALS = struct.Struct("iII")


def exchange(pid: int, request: bytes) -> bytes:
    """Send a request and return the whole reply. Raises `OSError`."""
    # A container or a service may have a /tmp of its own.
    inside = f"/proc/{pid}/root{address_of(namespace_pid(pid))}"
    return exchange_at(
        inside if os.path.exists(inside) else address_of(pid), pid, request, _peer_of
    )


def _peer_of(channel: socket.socket) -> tuple[int, int]:
    peer = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, user, _ = _CREDENTIALS.unpack(peer)
    return pid, user
