"""Replacing the launcher by a plain Python that will start the profiler."""

import marshal
import os
import sys

from jitprof.base import command_line, host
from jitprof.errors import FileAccessError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_SITE_FOLDER = os.path.join(os.path.dirname(__file__), "site")

# Under these Python never imports our sitecustomize.
_BLOCKING_FLAGS = ("-E", "-I", "-S")
# Installers put these in the #! line of the `jitprof` script, for its sake and not the program's.
_INSTALLER_FLAGS = (*_BLOCKING_FLAGS, "-P", "-s")


def become_python(arguments: list[str], settings: "dict[str, Any]") -> "NoReturn":
    """Run `python *arguments` in this very process, recorded as `settings` say.

    Signal dispositions survive the exec, so the launcher must leave them all alone.
    Windows has no exec; there the program is a child.
    """
    if os.pathsep in _SITE_FOLDER:
        raise UsageError(f"{_SITE_FOLDER} cannot go on PYTHONPATH; install jitprof elsewhere")
    arguments = [*_flags_for_the_program(), *arguments]
    environment = _initial_environment()
    python_path = environment.get("PYTHONPATH")
    package_parent = os.path.dirname(host.PACKAGE_FOLDER)
    variables = {
        # marshal is built in, so reading this costs the program no import.
        "_JITPROF_RUN": marshal.dumps((python_path, package_parent, settings)).hex(),
        "PYTHONPATH": os.pathsep.join(filter(None, [_SITE_FOLDER, python_path])),
    }
    try:
        if sys.platform == "win32":
            from jitprof.commands.launch.handover_windows import run_python

            sys.exit(run_python(arguments, variables)[1])
        else:
            os.execve(sys.executable, [sys.executable, *arguments], environment | variables)
    except OSError as error:
        raise FileAccessError(f"cannot start {sys.executable}: {error.strerror}") from error


def _initial_environment() -> dict[str, str]:
    """The environment before Python's start-up changed it, as it does in the C locale."""
    if sys.platform != "linux":
        return dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")]
    except OSError:
        return dict(os.environ)
    return {name: value for name, equals, value in entries if name and equals}


def _flags_for_the_program() -> list[str]:
    flags, _, _ = command_line.split(sys.orig_argv[1:])
    if sys.modules["__main__"].__spec__ is None:  # The `jitprof` script, not `python -m jitprof`.
        return [flag for flag in flags if flag not in _INSTALLER_FLAGS]
    for flag in _BLOCKING_FLAGS:
        if flag in flags:
            raise UsageError(
                f"`python {flag}` skips the hook that starts the profiler; "
                f"drop {flag}, or use jitprof.Profiler in the program"
            )
    return flags
