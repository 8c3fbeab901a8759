"""`jitprof run`: check what can be checked, then become the program."""

import os

from jitprof.base import host
from jitprof.base.rates import check_rate
from jitprof.commands.launch.flags import parse_flags
from jitprof.commands.launch.interpreter import become_python
from jitprof.commands.launch.program import Program, parse_program
from jitprof.errors import FileAccessError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def main(arguments: list[str]) -> "NoReturn":
    options, theirs = parse_flags(arguments)
    check_rate(options["rate"])
    program = parse_program(theirs)
    become_python(
        program.arguments,
        {
            "pieces": _path_pieces(options["output"], program),
            "is_named_by_user": options["output"] is not None,
            "subprocesses": options["subprocesses"],
            "memory": options["memory"],
            "listen": not options["no_listen"],
            "rate": options["rate"],
            "mode": options["mode"],
            "seconds": options["duration"],
            "arguments": options["keep_arguments"],
            "folder": program.folder,
            "module": program.module,
            "quiet": options["quiet"],
            "open": options["open"],
            "perf_map": options["perf_map"],
            "jitdump": options["jitdump"],
            "recompile": not options["no_recompile"],
            "source": not options["no_source"],
        },
    )


def _path_pieces(pattern: str | None, program: Program) -> list[str]:
    """The path, split at each `{pid}`. It is absolute, because the program may change directory."""
    if pattern == "":
        raise UsageError("the output path is empty")
    if pattern is None:
        pieces = [f"{program.name}.", ".jitprof"]
    else:
        pieces = pattern.replace("{host}", host.name()).split("{pid}")
    try:
        folder = "" if os.path.isabs(pieces[0]) else os.getcwd()
        return [os.path.join(folder, pieces[0]), *pieces[1:]]
    except FileNotFoundError:
        path = str(os.getpid()).join(pieces)
        raise FileAccessError(f"cannot write {path}: the working directory is gone") from None
