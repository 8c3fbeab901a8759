"""Replacing the launcher by a plain Python that will start the profiler."""

import marshal
import os
import sys

from jitprof.base import command_line, host
from jitprof.errors import FileAccessError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

    from jitprof.commands.launch.program import Program

_SITE_FOLDER = os.path.join(os.path.dirname(__file__), "site")

# Under these Python never imports our sitecustomize.
_BLOCKING_FLAGS = ("-E", "-I", "-S")
# Installers put these in the #! line of the `jitprof` script, for its sake and not the program's.
_INSTALLER_FLAGS = (*_BLOCKING_FLAGS, "-P", "-s")


def become_python(program: "Program", settings: "dict[str, Any]") -> "NoReturn":
    """Run `program` in this very process, recorded as `settings` say.

    Signal dispositions survive the exec, so the launcher must leave them all alone.
    Windows has no exec; there the program is a child.
    """
    if os.pathsep in _SITE_FOLDER:
        raise UsageError(f"{_SITE_FOLDER} cannot go on PYTHONPATH; install jitprof elsewhere")
    python = program.python or sys.executable
    arguments = [*_flags_for_the_program(), *_flags_of_its_own(program), *program.words]
    environment = _initial_environment()
    # In place of -E, Python starts without the variables, and our hook then puts them back.
    ignores_variables = "-E" in program.flags or "-I" in program.flags
    hidden = [name for name in environment if ignores_variables and name.startswith("PYTHON")]
    restored = {name: environment.get(name) for name in ("PYTHONPATH", *hidden)}
    for name in hidden:
        del environment[name]
    package_parent = os.path.dirname(host.PACKAGE_FOLDER)
    settings = settings | {"lender": _lender() if program.is_foreign else None}
    variables = {
        # marshal is built in, so reading this costs the program no import.
        "_JITPROF_RUN": marshal.dumps((restored, package_parent, settings)).hex(),
        "PYTHONPATH": os.pathsep.join(filter(None, [_SITE_FOLDER, environment.get("PYTHONPATH")])),
    }
    try:
        if sys.platform == "win32":
            from jitprof.commands.launch.handover_windows import run_python

            for name in hidden:
                del os.environ[name]
            sys.exit(run_python(arguments, variables, python if program.is_foreign else None)[1])
        else:
            os.execve(python, [python, *arguments], environment | variables)
    except OSError as error:
        raise FileAccessError(f"cannot start {python}: {error.strerror}") from error


def _lender() -> "dict[str, Any]":
    """What a program in another environment needs of this one, to record and to summarize."""
    from jitprof.profiling.borrowing import own_folders

    path = [os.path.abspath(entry) for entry in sys.path]
    return {"folders": own_folders(), "python": sys.executable, "path": path}


def _flags_of_its_own(program: "Program") -> list[str]:
    """Those of a command's #! line, but for the parts that would skip our hook."""
    if "-S" in program.flags:
        raise UsageError(
            f"the -S in the #! line of {program.name} skips the hook that starts the profiler; "
            f"give its path, {program.words[0]}, to run it without that flag"
        )
    substitutes = {"-E": [], "-I": ["-s", "-P"]}
    return [each for flag in program.flags for each in substitutes.get(flag, [flag])]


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
