"""The argument parser of the commands and of the IPython magic."""

import argparse
from typing import Any, NoReturn

from jitprof.errors import UsageError


class Parser(argparse.ArgumentParser):
    """Raises a one-line `UsageError` where argparse would print the usage and exit."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a later flag shares its prefix.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")
