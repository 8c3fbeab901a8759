"""Seccomp filters. As a script, it sets one and becomes Python with the remaining arguments."""

import ctypes
import os
import sys

SYSTEM_CALLS = {
    "socket": 41,
    "bind": 49,
    "clone": 56,
    "ptrace": 101,
    "prctl": 157,
    "timer_create": 222,
    "get_robust_list": 274,
    "accept4": 288,
    "signalfd4": 289,
    "rt_tgsigqueueinfo": 297,
    "perf_event_open": 298,
    "process_vm_readv": 310,
    "sched_setattr": 314,
    "pidfd_open": 434,
    "close_range": 436,
    "pidfd_getfd": 438,
}


def forbid(action, calls):
    """`action` is "refuse" or "kill"."""
    native = ctypes.CDLL(os.environ["HAZARDS_LIBRARY"])
    for call in sorted(calls, key=lambda call: call == "prctl"):  # which adding a filter needs
        assert native.forbid(SYSTEM_CALLS[call], action == "kill") == 0


def under_filter(action, calls):
    """Arguments that put Python under a filter from its start, as a service manager does."""
    return [__file__, action, ",".join(calls)]


if __name__ == "__main__":
    forbid(sys.argv[1], [call for call in sys.argv[2].split(",") if call])
    os.execv(sys.executable, [sys.executable, *sys.argv[3:]])
