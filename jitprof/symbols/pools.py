"""Thread pools in a stack: where a launch hands over, and what a pool does besides the work."""

import enum
import re
from collections.abc import Iterable, Sequence
from functools import cache

from jitprof.base.paths import library_name
from jitprof.model.profile import WAITING_STATES, Frame

_LAUNCH = re.compile(r"<parallel region, (\d+) threads?>")

# Runtimes that wait for work, and for each other, in a busy loop.
_SPINNING_LIBRARY = re.compile(r"lib(gomp|omp|iomp5|tbb)[-.]|(vcomp\d+|libiomp5md|tbb\d*)\.dll")
_SPINNING_FUNCTIONS = frozenset({"blas_thread_server", "exec_blas_async_wait"})
_NUMBA_POOL = re.compile(r"(omppool|tbbpool|workqueue)\.")
_SYSTEM_LIBRARY = re.compile(
    r"(libc|libpthread|ld-linux|linux-vdso|libjitprof)[-.]|\[vdso\]"
    r"|(ntdll|kernel32|kernelbase|ucrtbase|msvcp140|jitprof)\.dll"
    r"|libsystem_(kernel|pthread|platform|c|malloc)\.|libdyld\.|dyld$"
)
# Where the threads of wasmtime and XLA sleep until there is work.
_AWAITS_WORK = re.compile(
    r"<?rayon_core::sleep::Sleep>?::sleep|Eigen::ThreadPoolTempl<.*>::WaitForWork"
    r"|xla::SlowOperationAlarm::AlarmLoop"
)
# Its DLL does not export the function in which its threads do.
_OPENBLAS_DLL = re.compile(r".*openblas.*\.dll")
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
    """It stands between a launcher's frames and those of the work."""
    name = f"<parallel region, {thread_count} thread{'' if thread_count == 1 else 's'}>"
    return Frame(name, "native", plumbing=True)


def launched_threads(frame: Frame) -> int | None:
    """How many threads a launch frame asked for; None for any other frame."""
    found = frame.kind == "native" and frame.library is None and _LAUNCH.fullmatch(frame.name)
    return int(found[1]) if found else None


def innermost_launch(frames: Sequence[Frame]) -> int | None:
    return next((at for at in reversed(range(len(frames))) if launched_threads(frames[at])), None)


def is_pools(frame: Frame) -> bool:
    return frame.library is not None and (
        frame.name in _SPINNING_FUNCTIONS or _is_pool_library(frame.library)
    )


@cache
def _is_pool_library(path: str) -> bool:
    name = _library_name(path)
    return bool(_SPINNING_LIBRARY.match(name) or _NUMBA_POOL.match(name))


def is_systems(frame: Frame) -> bool:
    return bool(_SYSTEM_LIBRARY.match(_library_name(frame.library)))


def is_idle_worker(frames: Sequence[Frame], state: str) -> bool:
    """Whether a thread sleeps in a pool that is linked into a runtime's library."""
    return (
        state in WAITING_STATES
        and all(frame.kind == "native" for frame in frames)
        and any(map(_awaits_work, frames))
    )


def _awaits_work(frame: Frame) -> bool:
    return bool(_AWAITS_WORK.match(frame.name) or _OPENBLAS_DLL.match(_library_name(frame.library)))


def chore_of(leaf_first: Iterable[Frame], state: str = "") -> Chore | None:
    """None unless the stack ends in a pool's own code, or in a call of that to the system."""
    is_blocked = state in WAITING_STATES
    for frame in leaf_first:
        name = _library_name(frame.library)
        if is_systems(frame):
            is_blocked |= bool(_BLOCKING.search(frame.name))
        elif frame.name.startswith("omp_"):  # the work asks which thread it is on
            break
        elif _spins(frame):
            return Chore.WAITING if is_blocked else Chore.SPINNING
        elif _NUMBA_POOL.match(name):
            return Chore.WAITING if is_blocked else Chore.SCHEDULING
        else:
            break
    return None


def _spins(frame: Frame) -> bool:
    name = _library_name(frame.library)
    return bool(name) and (frame.name in _SPINNING_FUNCTIONS or bool(_SPINNING_LIBRARY.match(name)))


@cache
def _library_name(path: str | None) -> str:
    return library_name(path or "")
