"""What the words after `jitprof run` name. It imports little for a script, a module or code."""

import os

from jitprof.base.command_line import script_folder
from jitprof.errors import FileAccessError, UsageError


class Program:
    """A program, as `python *flags *words` would run it."""

    def __init__(self, words: list[str], name: str, folder: str, module: str | None = None) -> None:
        self.words = words
        self.name = name
        """The default name of its recording."""
        self.folder = folder
        """What will be first on `sys.path`."""
        self.module = module
        """What follows `-m`."""
        self.python: str | None = None
        """The interpreter that a command on PATH asks for. None for any other program."""
        self.flags: list[str] = []
        """Those that it gives that interpreter, unclustered."""
        self.is_foreign = False
        """Whether that interpreter is of another environment than this process's."""


def identify(words: list[str]) -> Program:
    """A bare word that Python cannot run is a command on PATH.

    Raises `JitprofError` if there is no such program, or if it could not be recorded.
    """
    match words:
        case [] | ["--"]:
            raise UsageError("nothing to run; give a SCRIPT, a COMMAND, -m MODULE or -c CODE")
        case ["-m" | "-c" as flag]:
            raise UsageError(f"{flag} needs {'a module' if flag == '-m' else 'code'} to run")
        case ["-m", module, *_]:
            return Program(words, os.path.basename(module), os.curdir, module)
        case ["-c", *_]:
            return Program(words, "command", os.curdir)
        case ["-", *_] | ["--", "-", *_]:
            return Program(words, "stdin", os.curdir)
        case [joined, *rest] if joined.startswith(("-m", "-c")):
            program = identify([joined[:2], joined[2:], *rest])
            program.words = words
            return program
    script, *arguments = words[1:] if words[0] == "--" else words
    problem = _why_python_cannot_run(script)
    if problem is None:
        return Program(words, os.path.basename(os.path.abspath(script)), script_folder(script))
    if script in ("", os.curdir, os.pardir) or os.path.dirname(script):
        raise FileAccessError(f"cannot run {script}: {problem}")
    return _command(script, arguments, problem)


def _command(name: str, arguments: list[str], problem: str) -> Program:
    from jitprof.commands.launch import console_script, environments

    found = console_script.find(name)
    if found is None:
        raise FileAccessError(f"cannot run {name}: {problem}, and PATH has no such command")
    program = Program([found.path, *arguments], name, script_folder(found.path))
    program.flags, program.is_foreign = found.flags, not environments.is_own(found.python)
    program.python = (
        environments.checked(found.python, name) if program.is_foreign else found.python
    )
    return program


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
