"""Whether the Python that a command asks for is this one and, if not, can load this jitprof."""

import os
import sys

from jitprof.base import host
from jitprof.errors import FileAccessError, UsageError
from jitprof.profiling import borrowing

# Any Python may get this, even 2. Its start-up hooks may print too, so the answer has a mark.
_MARK = b"\0jitprof\0"
_PROBE = """
import os, sys
sys.path[:] = [entry for entry in sys.path if entry]
problem = ""
try:
    sys.path.insert(0, sys.argv[1])
    import jitprof
    del sys.path[0]
    from jitprof.profiling.borrowing import borrow
    borrow(dict(zip(sys.argv[2::2], sys.argv[3::2])))
    import jitprof._native
except Exception as error:
    problem = str(error) or repr(error)
version = "%d.%d" % sys.version_info[:2] + getattr(sys, "abiflags", "")
answer = "\\0".join(["", "jitprof", sys.executable, version, problem, ""])
os.write(1, getattr(os, "fsencode", str)(answer))
"""


def is_own(python: str) -> bool:
    """Whether it is this process's interpreter, in the same environment."""
    # The Python of every virtual environment is a link to the same file, so the folder decides.
    folders = (os.path.dirname(os.path.abspath(each)) for each in (python, sys.executable))
    return os.path.samefile(*folders) and os.path.samefile(python, sys.executable)


def checked(python: str, command: str) -> str:
    """The `sys.executable` of the `python` that `command` asks for, which may be a shim.

    Raises `JitprofError` unless it can record with this copy of jitprof.
    """
    import subprocess

    lent = [word for pair in borrowing.own_folders().items() for word in pair]
    try:
        probe = subprocess.run(
            [python, "-E", "-c", _PROBE, os.path.dirname(host.PACKAGE_FOLDER), *lent],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise FileAccessError(f"cannot run {command}: {python}: {error.strerror}") from None
    answer = os.fsdecode(probe.stdout.partition(_MARK)[2]).split("\0")
    if len(answer) < 4:
        raise UsageError(
            f"cannot run {command}: its interpreter {python} does not start; "
            f"run {command} alone to see why"
        )
    executable, version, problem = answer[:3]
    if not problem:
        return executable
    own = f"{sys.version_info.major}.{sys.version_info.minor}{getattr(sys, 'abiflags', '')}"
    cause = problem if version == own else f"it is Python {version}, and jitprof's is {own}"
    raise UsageError(
        f"cannot record {command}: {executable} cannot load this jitprof ({cause}); "
        "install jitprof in that environment, and run it from there"
    )
