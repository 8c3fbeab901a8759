"""How the program of a recording ended."""

from collections.abc import Mapping

from jitprof.recording.constants import STOPPED
from jitprof.recording.contents import Contents
from jitprof.recording.info import number_in

EXITED_KEY = "exited"
"""Not empty if the process left as its program meant it to, although it stopped no recording."""
BY_EXEC = "exec"
"""The value of `EXITED_KEY` if the process went on as another program."""
EXCEPTION_KEY = "exception"
"""The name of the class alone: a message may hold secrets."""
EXIT_STATUS_KEY = "exit_status"
TIME_LIMIT_KEY = "time_limit_ns"
ATTACHED_KEY = "attached"


def is_finished(contents: Contents) -> bool:
    """False if the process died while it was recorded, or still runs."""
    return bool(contents.progress.flags & STOPPED or contents.info.get(EXITED_KEY))


def failure(info: Mapping[str, str], finished: bool) -> str | None:
    """How the program failed, in words that follow "it"; None if it did not."""
    if name := info.get(EXCEPTION_KEY):
        return f"ended with {name}"
    if status := number_in(info.get(EXIT_STATUS_KEY, "")):
        return f"exited with status {status}"
    return None if finished else "ended abruptly, or still runs"
