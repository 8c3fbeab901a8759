"""Asking the system about processes and the machine. Each file here answers for one system."""

import sys

if sys.platform == "win32":
    from jitprof.base.system.windows import (
        children_cpu_ns,
        cpu_name,
        has_ended,
        is_being_recorded,
        process_start,
        thread_scheduling,
    )
elif sys.platform == "darwin":
    from jitprof.base.system.macos import (
        children_cpu_ns,
        cpu_name,
        has_ended,
        process_start,
        thread_scheduling,
    )
    from jitprof.base.system.posix import is_being_recorded
else:
    from jitprof.base.system.linux import (
        children_cpu_ns,
        cpu_name,
        has_ended,
        process_start,
        thread_scheduling,
    )
    from jitprof.base.system.posix import is_being_recorded

__all__ = [
    "children_cpu_ns",
    "cpu_name",
    "has_ended",
    "is_being_recorded",
    "process_start",
    "thread_scheduling",
]
