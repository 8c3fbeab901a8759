"""Lending what recording needs to an environment in which jitprof is not installed."""

import os
import sys

_NEEDED = ("_cffi_backend", "capstone") if sys.platform == "win32" else ("_cffi_backend",)

borrowed: dict[str, str] = {}
"""What `borrow` was given in this process, for its children."""


def own_folders() -> dict[str, str]:
    """By name, the entry of `sys.path` that has each module that recording needs."""
    from importlib.util import find_spec

    folders = {}
    for name in _NEEDED:
        if (spec := find_spec(name)) and spec.origin:
            is_package = spec.submodule_search_locations is not None
            folder = os.path.dirname(spec.origin)
            folders[name] = os.path.dirname(folder) if is_package else folder
    return folders


def borrow(folders: dict[str, str]) -> None:
    """Import each module, from its folder if this environment lacks it. Raises `ImportError`.

    The environment's own copy comes first, since its cffi works only with its own backend.
    """
    borrowed.update(folders)
    for name, folder in folders.items():
        sys.path.append(folder)
        try:
            __import__(name)
        finally:
            sys.path.pop()
