"""What Linux and macOS answer alike."""

import sys

assert sys.platform != "win32"


def is_being_recorded(path: str) -> bool:
    """A writer in another pid namespace, or on another host, shows only by its lock."""
    import fcntl

    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
