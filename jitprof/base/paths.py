"""Paths in a recording. They are only text, and may be of another system than the reader's."""

import ntpath
import posixpath
import re

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[/\\]|\\\\")


def is_of_windows(path: str) -> bool:
    """Whether it starts at a drive or a share."""
    return _WINDOWS_ROOT.match(path) is not None


def slashed(path: str | None) -> str:
    """For matching and for short forms. A frame keeps its path as its program spelled it."""
    return (path or "").replace("\\", "/")


def base_name(path: str) -> str:
    return slashed(path).rpartition("/")[2]


def library_name(path: str) -> str:
    """A name to match against. Windows spells a DLL as whoever loaded it first did."""
    name = base_name(path)
    return name.lower() if is_of_windows(path) else name


def normal(path: str) -> str:
    return ntpath.normpath(path) if is_of_windows(path) else posixpath.normpath(path)


def joined(*parts: str) -> str:
    return ntpath.join(*parts) if any(map(is_of_windows, parts)) else posixpath.join(*parts)


def is_same_file(full: str, other: str) -> bool:
    """`other` may be relative, to a folder that is not known."""
    if is_of_windows(full):
        full, other = (slashed(ntpath.normpath(path)).lower() for path in (full, other))
    else:
        full, other = posixpath.normpath(full), posixpath.normpath(other)
    return full == other or (not other.startswith("/") and full.endswith(f"/{other}"))
