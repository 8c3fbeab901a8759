"""Showing the summary from a child, where the program's modules and patches cannot reach."""

import os
import sys
from os import fstat  # Functions are bound now, before the program can patch them.

if sys.platform == "win32":
    from jitprof.commands.launch.spawn_windows import run_onto_stderr
else:
    from os import POSIX_SPAWN_DUP2, posix_spawn, waitpid

    signal = __import__("_signal")  # built in, unlike `signal`, so the program cannot shadow it

    def run_onto_stderr(command: list[str], environment: dict[str, str]) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # the program's handler must not see it end
        actions = [(POSIX_SPAWN_DUP2, _STDERR, _STDOUT)]
        waitpid(posix_spawn(command[0], command, environment, file_actions=actions), 0)


_STDOUT, _STDERR = 1, 2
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
    """The command that reports on a run. Make it before the program can change the environment."""

    def __init__(
        self, path: str, tasks: list[str], python: str | None, libraries: list[str]
    ) -> None:
        """`python` and the folders `libraries` are the launcher's, if those differ from ours."""
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = os.sep
        # -S keeps the user's start-up hooks from running again; it gets their sys.path instead.
        python = python or sys.executable
        self._command = [python, "-S", "-P", _SUMMARIZE, ",".join(tasks), path, folder]
        self._sys_path = [*libraries, *sys.path]
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PYTHON") or name in _SHARED_PYTHON_VARIABLES
        }
        self._stderr = _identify_stderr()

    def show(self) -> None:
        """Run it to its end, unless the program has closed or replaced stderr."""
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
