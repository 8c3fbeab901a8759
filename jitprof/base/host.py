"""What differs between the systems that jitprof runs on, for modules that need only a little."""

import os
import sys

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
SYSTEM = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)

if sys.platform == "win32":
    MACHINE, LIBRARY = "x86_64", "jitprof.dll"

    def register_at_fork(**hooks: object) -> None:
        """Windows has no fork."""

else:
    MACHINE = os.uname().machine.replace("arm64", "aarch64")
    LIBRARY = "libjitprof.dylib" if sys.platform == "darwin" else "libjitprof.so"
    register_at_fork = os.register_at_fork


def name() -> str:
    """This machine's host name."""
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME", "localhost")
    return os.uname().nodename


def forking_module() -> object:
    """The name of the module that has called `os.fork`. Only a fork hook itself may call this."""
    caller = sys._getframe(1).f_back
    return caller and caller.f_globals.get("__name__")


def changed_ns(status: os.stat_result) -> int:
    """When a file last changed. On Windows, `st_ctime` is when it was made."""
    return max(status.st_ctime_ns, status.st_mtime_ns if SYSTEM == "windows" else 0)
