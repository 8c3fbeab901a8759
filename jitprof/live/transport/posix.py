"""The client's end of native/live/channel_posix.c."""

import os
import socket
from collections.abc import Callable

from jitprof.live.errors import NotListeningError
from jitprof.live.transport.limits import LARGEST_REPLY, TIMEOUT_SECONDS

PeerOf = Callable[[socket.socket], tuple[int, int]]
"""The process and the user at a socket's other end."""


def address_of(pid: int) -> str:
    """The path of a process's socket, as that process sees it."""
    return f"/tmp/jitprof-{os.geteuid()}/{pid}"


def exchange_at(address: str, pid: int, request: bytes, peer_of: PeerOf) -> bytes:
    """One request and its reply. Nothing is sent unless the peer is `pid`, of this user."""
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(TIMEOUT_SECONDS)
        channel.connect(address)
        if peer_of(channel) != (pid, os.geteuid()):
            raise NotListeningError(pid)
        channel.sendall(request)
        with channel.makefile("rb") as reply:
            return reply.read(LARGEST_REPLY)
