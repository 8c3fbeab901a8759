"""`jitprof run`: check the arguments, then replace this process by the program."""

import os

from jitprof.base import host
from jitprof.base.rates import check_rate
from jitprof.commands.launch.flags import parse_flags
from jitprof.commands.launch.interpreter import become_python
from jitprof.commands.launch.program import identify
from jitprof.errors import FileAccessError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def main(arguments: list[str]) -> "NoReturn":
    settings, words = parse_flags(arguments)
    check_rate(settings["rate"])
    program = identify(words)
    settings |= {
        "pieces": _path_pieces(settings["output"], program.name),
        "folder": program.folder,
        "module": program.module,
        "command": program.python and program.name,
    }
    become_python(program, settings)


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
