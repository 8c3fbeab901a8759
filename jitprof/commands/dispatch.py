"""Choosing the subcommand, and turning whatever ends it into an exit status."""

import atexit
import gc
import sys

from jitprof.base import __version__
from jitprof.errors import ERROR_STATUS, JitprofError, UsageError, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Each is a module here with a `main(arguments)`, imported only when it is chosen.
# It may return an exit status.
_COMMANDS = {
    "run": "run a Python program and record its profile",
    "report": "show recordings in the terminal, or as JSON",
    "annotate": "show the source or machine code, with each line's share",
    "tune": "try rewrites of a program's Numba kernels, and write a patch",
    "diff": "show what got slower or faster between recordings",
    "export": "convert recordings for other tools",
    "top": "watch where a running process spends its time",
    "dump": "show a running process's stacks, or what holds its memory",
    "attach": "record a running process",
}

# What a shell reports for a death by SIGINT and by SIGPIPE.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def dispatch(arguments: list[str] | None) -> int:
    """Run the command with these arguments, or this process's, and return its exit status."""
    return status_of(lambda: _run(sys.argv[1:] if arguments is None else arguments))


def status_of(command: "Callable[[], object]") -> int:
    """Call `command`. Its result, or an error that a user can cause, gives the exit status."""
    # Nearly all that a command allocates stays alive, so collections would be wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        status = command()
    except JitprofError as error:
        warn_once(str(error))
        return ERROR_STATUS
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _BROKEN_PIPE
    return status if isinstance(status, int) else 0


def _run(arguments: list[str]) -> object:
    is_known = arguments and arguments[0] in _COMMANDS
    command = arguments[0] if is_known else _choose_command(arguments[:1])
    return __import__(f"jitprof.commands.{command}", fromlist=["main"]).main(arguments[1:])


def _choose_command(arguments: list[str]) -> str:
    import argparse

    from jitprof.base.argument_parser import Parser

    listing = "".join(f"  {name:10}{purpose}\n" for name, purpose in _COMMANDS.items())
    parser = Parser(
        prog="jitprof",
        usage="%(prog)s [--version] COMMAND ...",
        description="A sampling profiler that sees through JIT-compiled code.",
        epilog=f"commands:\n{listing}\n`jitprof COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"jitprof {__version__}")
    parser.add_argument("command", nargs="?", help=argparse.SUPPRESS)
    command: str | None = parser.parse_args(arguments).command
    if command is None or command not in _COMMANDS:
        problem = "no command given" if command is None else f"{command} is not a command"
        raise UsageError(f"{problem}; choose from {', '.join(_COMMANDS)}")
    return command
