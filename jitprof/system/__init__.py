"""Asking the system about processes and the machine. Each file here answers for one system."""

import sys

if sys.platform == "win32":
    from jitprof.system.windows import (
        children_cpu_ns,
        cpu_name,
        has_ended,
        is_being_recorded,
        process_start,
        thread_scheduling,
    )
elif sys.platform == "darwin":
    from jitprof.system.macos import (
        children_cpu_ns,
        cpu_name,
        has_ended,
        process_start,
        thread_scheduling,
    )
    from jitprof.system.posix import is_being_recorded
else:
    from jitprof.system.linux import (
        children_cpu_ns,
        cpu_name,
        has_ended,
        process_start,
        thread_scheduling,
    )
    from jitprof.system.posix import is_being_recorded

__all__ = [
    "children_cpu_ns",
    "cpu_name",
    "has_ended",
    "is_being_recorded",
    "process_start",
    "thread_scheduling",
]
