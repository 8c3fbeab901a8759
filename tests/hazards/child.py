"""What each program of these tests begins with."""

import ctypes
import json
import os
import signal  # noqa: F401
import sys  # noqa: F401
import threading
import time

from hazards.filters import forbid

import jitprof

MODE = os.environ["HAZARDS_MODE"]

native = ctypes.CDLL(os.environ["HAZARDS_LIBRARY"])
native.burn.argtypes = [ctypes.c_double]


def profiler(path="out.jitprof", rate=10_000):
    return jitprof.Profiler(path, rate=rate, mode=MODE)


def block_by_system_call(is_blocked):
    rt_sigprocmask, set_mask = 14, 2
    assert not ctypes.CDLL(None).syscall(
        rt_sigprocmask, set_mask, bytes([255 * is_blocked] * 8), None, 8
    )


def tell(value):
    print(json.dumps(value), flush=True)


def busy(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        for _ in range(5000):
            pass


def started(target, *arguments):
    thread = threading.Thread(target=target, args=arguments)
    thread.start()
    return thread


def deny(*calls):
    forbid("refuse", calls)


if os.environ.get("HAZARDS_CLOCK") == "sampler_thread":
    deny("perf_event_open")


def kilobytes(field="VmRSS"):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field))
