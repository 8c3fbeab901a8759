"""Keeping jitprof's imports from shadowing the program's own modules."""

import os
import sys


def make_way(our_imports: set[str], folder: str) -> None:
    """Drop from `sys.modules` those of `our_imports` that also exist in the script's `folder`.

    Then the program's own types.py or struct.py loads, while jitprof keeps the standard ones.
    """
    if sys.flags.safe_path:
        return
    for name in our_imports:
        package = name.partition(".")[0]
        stem = os.path.join(folder, package)
        is_shadowing = os.path.isfile(f"{stem}.py") or os.path.isfile(f"{stem}/__init__.py")
        if is_shadowing and package in our_imports:
            del sys.modules[name]
