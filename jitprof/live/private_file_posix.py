"""A file that only its owner can read, and that one process at a time records to."""

import errno
import fcntl
import os
from contextlib import suppress

_OWNER_ONLY = 0o600


def claim(path: str) -> int:
    """A descriptor that reads and appends. Raises BlockingIOError if another process has one."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, _OWNER_ONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # some file systems have no locks
        if error.errno == errno.EWOULDBLOCK:
            os.close(descriptor)
            raise
    return descriptor


def restrict_to_owner(descriptor: int, path: str) -> None:
    """Make an existing file private. `claim` does so only for one that it creates."""
    with suppress(PermissionError):  # a file system that keeps no modes
        os.fchmod(descriptor, _OWNER_ONLY)
