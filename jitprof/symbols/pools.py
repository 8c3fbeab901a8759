"""Thread pools in a stack: where a launch hands over, and what a pool does besides the work."""

import enum
import re
from collections.abc import Iterable, Sequence
from functools import cache

from jitprof.base.paths import library_name
from jitprof.model.profile import WAITING_STATES, Frame
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole

_LAUNCH = re.compile(r"<parallel region, (\d+) threads?>")

_SYSTEM_LIBRARY = re.compile(
    r"(libc|libpthread|ld-linux|linux-vdso|libjitprof)[-.]|\[vdso\]"
    r"|(ntdll|kernel32|kernelbase|ucrtbase|msvcp140|jitprof)\.dll"
    r"|libsystem_(kernel|pthread|platform|c|malloc)\.|libdyld\.|dyld$"
)
_BLOCKING = re.compile(
    r"futex|cond_(timed|clock)?wait|sem_(timed)?wait|sleep|^syscall$"
    r"|^(Nt|Zw)(WaitFor|DelayExecution)|psynch_(cv|mutex)wait|ulock_wait|semaphore_(timed)?wait"
)


class Chore(enum.Enum):
    """What a pool's own code is doing."""

    SPINNING = "[thread pool spinning]"
    WAITING = "[thread pool waiting]"
    SCHEDULING = "[thread pool scheduling]"


def launch_frame(thread_count: int) -> Frame:
    """The frame between those of the thread that launched parallel work, and those of the work."""
    name = f"<parallel region, {thread_count} thread{'' if thread_count == 1 else 's'}>"
    return Frame(name, "native", plumbing=True)


def launched_threads(frame: Frame) -> int | None:
    """How many threads a launch frame asked for; None for any other frame."""
    found = frame.kind == "native" and frame.library is None and _LAUNCH.fullmatch(frame.name)
    return int(found[1]) if found else None


def innermost_launch(frames: Sequence[Frame]) -> int | None:
    return next((at for at in reversed(range(len(frames))) if launched_threads(frames[at])), None)


def is_pool_code(frame: Frame) -> bool:
    """Whether a frame is a thread pool's own."""
    return has_role(frame, FrameRole.POOL_SPIN) or has_role(frame, FrameRole.POOL_SCHEDULER)


def is_system_code(frame: Frame) -> bool:
    """Whether a frame is in the C library, the system's other libraries, or libjitprof."""
    return bool(_SYSTEM_LIBRARY.match(_library_name(frame.library)))


def is_blocking_call(frame: Frame) -> bool:
    """Whether a frame is a function of the system in which a thread sleeps."""
    return is_system_code(frame) and bool(_BLOCKING.search(frame.name))


def chore_of(leaf_first: Iterable[Frame], state: str = "") -> Chore | None:
    """None unless the stack ends in a pool's own code, or in a call of that to the system."""
    is_blocked = state in WAITING_STATES
    for frame in leaf_first:
        if is_system_code(frame):
            is_blocked |= bool(_BLOCKING.search(frame.name))
        elif has_role(frame, FrameRole.POOL_QUERY):
            break
        elif has_role(frame, FrameRole.POOL_SPIN):
            return Chore.WAITING if is_blocked else Chore.SPINNING
        elif has_role(frame, FrameRole.POOL_SCHEDULER):
            return Chore.WAITING if is_blocked else Chore.SCHEDULING
        else:
            break
    return None


@cache
def _library_name(path: str | None) -> str:
    return library_name(path or "")
