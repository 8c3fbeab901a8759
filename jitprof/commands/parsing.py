"""What the subcommands' argument parsers share."""

import argparse
import glob
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jitprof.base.argument_parser import Parser

ALL_HELP = "fold nothing away: show the insides of libraries, the interpreter, compiles and imports"


class AddFiles(argparse.Action):
    """Like "extend". On Windows it expands wildcards, which shells there leave to the program."""

    def __call__(self, parser: object, flags: object, words: Any, option: object = None) -> None:
        files = getattr(flags, self.dest, None) or []
        for word in words:
            is_pattern = os.name == "nt" and not os.path.exists(word)
            files += (is_pattern and sorted(glob.glob(word))) or [word]
        setattr(flags, self.dest, files)


def add_recordings(parser: Parser) -> None:
    """Add the arguments of a command that reads recordings."""
    purpose = "recordings; several are merged"
    parser.add_argument("files", nargs="+", action=AddFiles, metavar="FILE", help=purpose)
    parser.add_argument("--all", action="store_true", help=ALL_HELP)
    parser.add_argument(
        "--by-process", action="store_true", help="put each process at the root of its stacks"
    )
    add_packages(parser)
    add_selection(parser)


def add_packages(parser: Parser) -> None:
    """Add the flag whose value is `packages` of `Options`."""
    purpose = "show this library like your own code; repeatable, and '*' is every one"
    parser.add_argument(
        "--show", dest="packages", action="append", default=[], metavar="PACKAGE", help=purpose
    )


def add_selection(parser: Parser) -> None:
    """Add the flags that `selection_of` reads."""
    add = parser.add_argument_group("selecting samples").add_argument
    seconds = real_number("seconds from 0 up")
    purpose = "from this long after the start of the earliest recording"
    add("--from", dest="start", metavar="SECONDS", type=seconds, help=purpose)
    add("--to", dest="end", metavar="SECONDS", type=seconds, help="up to then")
    add("--thread", action="append", metavar="NAME_OR_ID", help="of this thread; repeatable")
    add("--pid", action="append", type=positive_count, help="of this process; repeatable")
    add("--state", action="append", help="in this state, such as jit or idle; repeatable")


def selection_of(flags: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_selection`, as keywords for `load`."""
    chosen = {"threads": flags.thread, "pids": flags.pid, "states": flags.state}
    return {"start": flags.start, "end": flags.end, **chosen}


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def process_id(text: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected the id of a process, not {text!r}")
    return int(text)


def real_number(expected: str, may_be_zero: bool = True, unit: str = "") -> Callable[[str], float]:
    """An argument type for a finite number that is not negative, and may end with `unit`."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            number = float(text.removesuffix(unit))
            if 0 < number < math.inf or (number == 0 and may_be_zero):
                return number
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")

    return parse


positive_seconds = real_number("a duration in seconds above 0", may_be_zero=False)
