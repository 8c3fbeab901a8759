"""What the system says of processes and the machine. Each file here is for one system."""

import sys

if sys.platform == "win32":
    from jitprof.base.system import windows as _system
elif sys.platform == "darwin":
    from jitprof.base.system import macos as _system
else:
    from jitprof.base.system import linux as _system

process_start = _system.process_start
"""In ns since the epoch. It is 0 if unknown, and after a fork, which inherits older code."""
has_ended = _system.has_ended
"""Whether a pid is known to be gone or a zombie."""
children_cpu_ns = _system.children_cpu_ns
"""The CPU time of the descendants of a pid, or of this process; 0 if unknown."""
thread_scheduling = _system.thread_scheduling
"""The calling thread's ns in the run queue and its voluntary context switches; None if unknown."""
cpu_name = _system.cpu_name
"""The processor's model, or an empty string."""


def is_being_recorded(path: str) -> bool:
    """Whether a recorder, of any pid namespace or host, has this file locked. Raises OSError."""
    if sys.platform == "win32":
        try:
            open(path, "r+b").close()
        except PermissionError:  # the recorder shares it only for reading
            return True
    else:
        import fcntl

        with open(path, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except OSError as error:
                return isinstance(error, BlockingIOError)
    return False
