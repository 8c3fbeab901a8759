"""Showing the summary from a child, where the program's modules and patches cannot reach."""

import os
import sys
from os import fstat  # Bound now, before the program can patch it.

if sys.platform == "win32":
    from jitprof.commands.launch.spawn_windows import run_onto_stderr
else:
    from jitprof.commands.launch.spawn_posix import run_onto_stderr

_STDERR = 2
_SUMMARIZE = os.path.join(os.path.dirname(__file__), "summarize.py")

# The others, such as PYTHONINSPECT and PYTHONVERBOSE, were meant for the program alone.
_SHARED_PYTHON_VARIABLES = (
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONIOENCODING",
    "PYTHONPYCACHEPREFIX",
    "PYTHONUTF8",
)


class SummaryProcess:
    """A child process to be, set up from the state that the program has not yet touched."""

    def __init__(self, path: str, tasks: list[str]) -> None:
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = os.sep
        # -S keeps the user's start-up hooks from running again; it gets their sys.path instead.
        self._command = [sys.executable, "-S", "-P", _SUMMARIZE, ",".join(tasks), path, folder]
        self._sys_path = list(sys.path)
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PYTHON") or name in _SHARED_PYTHON_VARIABLES
        }
        self._stderr = _identify_stderr()

    def show(self) -> None:
        if self._stderr is None or _identify_stderr() != self._stderr:
            return  # The descriptor now belongs to a file of the program's.
        _flush_program_output()
        run_onto_stderr([*self._command, *self._sys_path], self._environment)


def _identify_stderr() -> tuple[int, int] | None:
    try:
        status = fstat(_STDERR)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _flush_program_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            continue  # Python flushes again as it exits, and reports the failure in its own way.
