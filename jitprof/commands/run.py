"""`jitprof run`: check the arguments, then replace this process by the program."""

import os

from jitprof.base import host
from jitprof.base.command_line import script_folder
from jitprof.base.rates import check_rate
from jitprof.commands.launch.flags import parse_flags
from jitprof.commands.launch.interpreter import become_python
from jitprof.errors import FileAccessError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def main(arguments: list[str]) -> "NoReturn":
    settings, program = parse_flags(arguments)
    check_rate(settings["rate"])
    name, folder, module = identify(program)
    pieces = _path_pieces(settings["output"], name)
    become_python(program, settings | {"pieces": pieces, "folder": folder, "module": module})


def identify(program: list[str]) -> tuple[str, str, str | None]:
    """The default name of its recording, what will be first on `sys.path`, and its `-m` module.

    Raises `JitprofError` if Python could not run it.
    """
    match program:
        case [] | ["--"]:
            raise UsageError("nothing to run; give a SCRIPT, -m MODULE or -c CODE")
        case ["-m" | "-c" as flag]:
            raise UsageError(f"{flag} needs {'a module' if flag == '-m' else 'code'} to run")
        case ["-m", module, *_]:
            return os.path.basename(module), os.curdir, module
        case ["-c", *_]:
            return "command", os.curdir, None
        case ["-", *_] | ["--", "-", *_]:
            return "stdin", os.curdir, None
        case [joined, *rest] if joined.startswith(("-m", "-c")):
            return identify([joined[:2], joined[2:], *rest])
    script = program[1] if program[0] == "--" else program[0]
    if problem := _why_python_cannot_run(script):
        raise FileAccessError(f"cannot run {script}: {problem}")
    return os.path.basename(os.path.abspath(script)), script_folder(script), None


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


def _path_pieces(pattern: str | None, name: str) -> list[str]:
    """The path, split at each `{pid}`. It is absolute, because the program may change directory."""
    if pattern == "":
        raise UsageError("the output path is empty")
    if pattern is None:
        pieces = [f"{name}.", ".jitprof"]
    else:
        pieces = pattern.replace("{host}", host.name()).split("{pid}")
    try:
        folder = "" if os.path.isabs(pieces[0]) else os.getcwd()
        return [os.path.join(folder, pieces[0]), *pieces[1:]]
    except FileNotFoundError:
        path = str(os.getpid()).join(pieces)
        raise FileAccessError(f"cannot write {path}: the working directory is gone") from None
