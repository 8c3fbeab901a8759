"""On Linux, from /proc."""

import os
import sys
import time
from contextlib import suppress

from jitprof.base.command_line import is_resource_tracker

assert sys.platform == "linux"

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC


def process_start(pid: int | str = "self") -> int:
    try:
        is_fork = int(_stat(pid)[6]) & _FORKED_WITHOUT_EXEC
    except (OSError, ValueError, IndexError):
        return 0
    return 0 if is_fork else creation_time(pid)


def creation_time(pid: int | str) -> int:
    """When a process was forked, in ns since the epoch; 0 if unknown."""
    try:
        ticks = int(_stat(pid)[19])
    except (OSError, ValueError, IndexError):
        return 0
    # A delay between the two readings makes it too early.
    booted = max(time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) for _ in range(3))
    # The count is rounded down, and Python takes about a tick to reach the program's first file.
    return booted + (ticks + 1) * 10**9 // os.sysconf("SC_CLK_TCK")


def has_ended(pid: int) -> bool:
    try:
        return _stat(pid)[:1] == [b"Z"]
    except (FileNotFoundError, ProcessLookupError):
        return True


def children_cpu_ns(pid: int | str = "self") -> int:
    """It counts living and reaped descendants, less living resource trackers (never recorded)."""
    ticks, seen, waiting = 0, {pid}, [pid]
    while waiting:
        process = waiting.pop()
        # A parent is read first, so a child that it waits for meanwhile does not count twice.
        with suppress(OSError, ValueError):
            user, system, *of_waited_for = map(int, _stat(process)[11:15])
            is_counted = process != pid and not is_resource_tracker(_command(process)[1:])
            ticks += sum(of_waited_for) + (user + system if is_counted else 0)
            children = _children(process) - seen
            seen |= children
            waiting += children
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def _command(pid: int | str) -> list[str]:
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        return os.fsdecode(file.read()).split("\0")


def _children(pid: int | str) -> set[int | str]:
    found: set[int | str] = set()
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb") as file:
            found.update(map(int, file.read().split()))
    return found


def thread_scheduling() -> tuple[int, int] | None:
    try:
        with open("/proc/thread-self/schedstat", "rb") as file:
            queued_ns = int(file.read().split()[1])
        with open("/proc/thread-self/status", "rb") as file:
            switches = file.read().partition(b"\nvoluntary_ctxt_switches:")[2]
        return queued_ns, int(switches.split()[0])
    except (OSError, ValueError, IndexError):
        return None


def cpu_name() -> str:
    try:
        with open("/proc/cpuinfo", "rb") as lines:
            model = next((line for line in lines if line.startswith(b"model name")), b"")
    except OSError:
        return ""
    return os.fsdecode(model.partition(b":")[2].strip())


def _stat(pid: int | str) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()
