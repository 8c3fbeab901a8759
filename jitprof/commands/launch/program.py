"""The program that `jitprof run` was asked to run."""

import os
import sys

from jitprof.errors import FileAccessError, UsageError


class Program:
    def __init__(
        self, arguments: list[str], name: str, folder: str = os.curdir, module: str | None = None
    ) -> None:
        self.arguments = arguments
        """What follows `python` on a plain command line."""
        self.name = name
        """What its recording is called by default."""
        self.folder = folder
        """What Python will put first on sys.path."""
        self.module = module


def parse_program(arguments: list[str]) -> Program:
    match arguments:
        case [] | ["--"]:
            raise UsageError("nothing to run; give a SCRIPT, -m MODULE or -c CODE")
        case ["-m" | "-c" as flag]:
            raise UsageError(f"{flag} needs {'a module' if flag == '-m' else 'code'} to run")
        case ["-m", module, *_]:
            return Program(arguments, os.path.basename(module), module=module)
        case ["-c", *_]:
            return Program(arguments, "command")
        case ["-", *_] | ["--", "-", *_]:
            return Program(arguments, "stdin")
        case [joined, *rest] if joined.startswith(("-m", "-c")):
            return parse_program([joined[:2], joined[2:], *rest])
    script = arguments[1] if arguments[0] == "--" else arguments[0]
    if problem := _why_python_cannot_run(script):
        raise FileAccessError(f"cannot run {script}: {problem}")
    folder = script if os.path.isdir(script) else os.path.dirname(os.path.realpath(script))
    return Program(arguments, os.path.basename(os.path.abspath(script)), folder)


def _why_python_cannot_run(script: str) -> str | None:
    # Nothing is opened: the script may be a pipe, which can be read only once.
    try:
        os.stat(script)
    except NotADirectoryError:
        return None  # Python also runs a folder inside a zip file.
    except OSError as error:
        return error.strerror
    if not os.access(script, os.R_OK):
        return "Permission denied"
    if os.path.isdir(script) and not {"__main__.py", "__main__.pyc"} & set(os.listdir(script)):
        return "it is a folder with no __main__.py"
    return None


def was_not_found(module: str) -> bool:
    """Whether `python -m module` ended because there is no such module."""
    if sys.argv[:1] != ["-m"]:  # Python replaces this once it has found the module.
        return False
    from importlib.util import find_spec

    # A package above it may have ended the program instead. Look at the first one that is not
    # loaded: finding that runs no code.
    parts = [*module.split("."), "__main__"]
    for length in range(1, len(parts) + 1):
        name = ".".join(parts[:length])
        if name not in sys.modules:
            try:
                return find_spec(name) is None
            except (ImportError, ValueError):
                return True
    return False
