"""What the subcommands' argument parsers share."""

import argparse
from typing import Any, NoReturn

from jitprof.errors import UsageError


class Parser(argparse.ArgumentParser):
    """A parser that refuses in one line, without the usage."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its prefix.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def add_recordings(self) -> None:
        """Add the arguments of a command that reads recordings."""
        self.add_argument("files", nargs="+", metavar="FILE", help="recordings; several are merged")
        self.add_argument(
            "--all",
            action="store_true",
            help="fold nothing away: show the insides of the interpreter, compiles and imports",
        )


def positive_count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def positive_seconds(text: str) -> float:
    try:
        if 0 < float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a duration in seconds above 0, not {text!r}")
