"""Thread pools in a stack: where a launch hands over, and what a pool does besides the work."""

import enum
import re
from functools import cache

from jitprof.base.paths import library_name
from jitprof.model.call_tree import CallTree
from jitprof.model.stacks import WAITING_STATES, Frame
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


class PoolOverhead(enum.Enum):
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


def is_pool_code(frame: Frame) -> bool:
    """Whether a frame is a thread pool's own."""
    return has_role(frame, FrameRole.POOL_SPIN) or has_role(frame, FrameRole.POOL_SCHEDULER)


def is_system_code(frame: Frame) -> bool:
    """Whether a frame is in the C library, the system's other libraries, or libjitprof."""
    return _is_system_library(frame.library)


@cache
def _is_system_library(path: str | None) -> bool:
    return bool(_SYSTEM_LIBRARY.match(library_name(path or "")))


def is_blocking_call(frame: Frame) -> bool:
    """Whether a frame is a function of the system in which a thread sleeps."""
    return is_system_code(frame) and bool(_BLOCKING.search(frame.name))


def _overhead_of(frame: Frame) -> PoolOverhead | None:
    if has_role(frame, FrameRole.POOL_QUERY) or not is_pool_code(frame):
        return None
    return (
        PoolOverhead.SPINNING if has_role(frame, FrameRole.POOL_SPIN) else PoolOverhead.SCHEDULING
    )


class PoolActivity:
    """Tells a thread pool's overhead from its work, for any node of one tree."""

    def __init__(self, tree: CallTree[Frame]) -> None:
        self._overhead_at = tree.by_frame(_overhead_of)
        self.outside_system = tree.innermost(lambda frame: not is_system_code(frame))
        """Each stack without the system's frames at its end."""
        self._blocking_calls = tree.innermost(is_blocking_call)
        self._not_native = tree.innermost(lambda frame: frame.kind != "native")
        self._idle_loops = tree.innermost(lambda frame: has_role(frame, FrameRole.POOL_IDLE))

    def overhead(self, node: int, state: str = "") -> PoolOverhead | None:
        """None unless the stack ends in a pool's own code, or in a call of that to the system."""
        caller = self.outside_system[node]
        busy = self._overhead_at(caller) if caller else None
        if busy and (state in WAITING_STATES or self._blocking_calls[node] > caller):
            return PoolOverhead.WAITING
        return busy

    def is_idle_worker(self, node: int, state: str) -> bool:
        """Whether a thread sleeps in a pool that is linked into a runtime's library."""
        is_all_native = state in WAITING_STATES and not self._not_native[node]
        return is_all_native and bool(self._idle_loops[node])


def pool_activity(tree: CallTree[Frame]) -> PoolActivity:
    """The one that is kept with `tree`."""
    return tree.derived(PoolActivity)
