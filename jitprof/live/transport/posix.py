"""The client's end of native/channel_posix.c."""

import os
import socket
from collections.abc import Callable

from jitprof.live.errors import NotListeningError
from jitprof.live.protocol import LARGEST_REPLY, PATIENCE_SECONDS

PeerOf = Callable[[socket.socket], tuple[int, int]]
"""The process and the user at a socket's other end."""


def address_of(pid: int) -> str:
    return f"/tmp/jitprof-{os.geteuid()}/{pid}"


def exchange_at(address: str, pid: int, request: bytes, peer_of: PeerOf) -> bytes:
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(PATIENCE_SECONDS)
        channel.connect(address)
        if peer_of(channel) != (pid, os.geteuid()):
            raise NotListeningError(pid)
        channel.sendall(request)
        with channel.makefile("rb") as reply:
            return reply.read(LARGEST_REPLY)
