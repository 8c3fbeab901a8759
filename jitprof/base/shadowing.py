"""Keeping our imports out of the way of the program's own modules."""

import os
import sys


def make_way(our_imports: set[str], folder: str) -> None:
    """Let the program's own types.py or struct.py load, although we use the standard ones."""
    if sys.flags.safe_path:
        return
    for name in our_imports:
        package = name.partition(".")[0]
        stem = os.path.join(folder, package)
        has_namesake = os.path.isfile(f"{stem}.py") or os.path.isfile(f"{stem}/__init__.py")
        if has_namesake and package in our_imports:
            del sys.modules[name]
