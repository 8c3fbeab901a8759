"""Why a process cannot be reached."""

import sys

from jitprof.errors import JitprofError


class UnreachableError(JitprofError):
    """A request to a running process failed. The message says why, and what to do."""


class NoSuchProcessError(UnreachableError):
    def __init__(self, pid: int) -> None:
        super().__init__(f"there is no process {pid}")


class NotListeningError(UnreachableError):
    def __init__(self, pid: int) -> None:
        super().__init__(
            f"process {pid} is not listening; start it with `jitprof run`, or have it call"
            " jitprof.listen()"
        )


class OtherUserError(UnreachableError):
    def __init__(self, pid: int) -> None:
        super().__init__(f"process {pid} is another user's; run jitprof as that user")


class StoppedError(UnreachableError):
    def __init__(self, pid: int) -> None:
        super().__init__(f"process {pid} is stopped; resume it first")


class DisconnectedError(UnreachableError):
    """The connection closed early. That may be brief: the channel closes during some forks."""

    def __init__(self, pid: int) -> None:
        remains = "" if sys.platform == "win32" else "; its socket is stale"
        super().__init__(f"process {pid} has stopped listening{remains}")


def has_exited(error: UnreachableError) -> bool:
    """Whether a process that was listening has ended. It stops listening just before it does."""
    return isinstance(error, NoSuchProcessError | NotListeningError | DisconnectedError)
