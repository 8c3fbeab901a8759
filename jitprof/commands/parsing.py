"""What the subcommands' argument parsers share."""

import argparse
import glob
import os
import re
from typing import Any

from jitprof.base.argument_parser import Parser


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
    parser.add_argument(
        "files",
        nargs="+",
        action=AddFiles,
        metavar="FILE",
        help="recordings; several are merged",
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="fold nothing away: show the insides of the interpreter, compiles and imports",
    )
    parser.add_argument(
        "--by-process", action="store_true", help="put each process at the root of its stacks"
    )
    add_selection(parser)


def add_selection(parser: Parser) -> None:
    """Add the flags that `selection_of` reads."""
    group = parser.add_argument_group("selecting samples")
    group.add_argument(
        "--from",
        dest="start",
        metavar="SECONDS",
        type=_moment,
        help="from this long after the start of the earliest recording",
    )
    group.add_argument("--to", dest="end", metavar="SECONDS", type=_moment, help="up to then")
    group.add_argument(
        "--thread", action="append", metavar="NAME_OR_ID", help="of this thread; repeatable"
    )
    group.add_argument(
        "--pid", action="append", type=positive_count, help="of this process; repeatable"
    )


def selection_of(flags: argparse.Namespace) -> dict[str, Any]:
    """As keywords for `load`."""
    return {"start": flags.start, "end": flags.end, "threads": flags.thread, "pids": flags.pid}


def _moment(text: str) -> float:
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected seconds from 0 up, not {text!r}")


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def process_id(text: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected the id of a process, not {text!r}")
    return int(text)


def positive_seconds(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a duration in seconds above 0, not {text!r}")
