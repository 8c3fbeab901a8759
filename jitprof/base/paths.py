"""Paths in a recording. They are only text, and may be of another system than the reader's."""

import ntpath
import posixpath
import re

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[/\\]|\\\\")


def is_windows_path(path: str) -> bool:
    """Whether a path starts at a drive or a network share."""
    return _WINDOWS_ROOT.match(path) is not None


def slashed(path: str | None) -> str:
    """With forward slashes, for matching and display. A frame keeps its original spelling."""
    return (path or "").replace("\\", "/")


def base_name(path: str) -> str:
    """The last component, after either kind of slash."""
    return slashed(path).rpartition("/")[2]


def library_name(path: str) -> str:
    """The base name, in lower case for Windows, where a DLL's spelling varies by loader."""
    name = base_name(path)
    return name.lower() if is_windows_path(path) else name


def normal(path: str) -> str:
    """`normpath`, by the rules of the path's own system."""
    return ntpath.normpath(path) if is_windows_path(path) else posixpath.normpath(path)


def joined(*parts: str) -> str:
    """`join`, by the rules of the paths' own system."""
    return ntpath.join(*parts) if any(map(is_windows_path, parts)) else posixpath.join(*parts)


def is_same_file(full: str, other: str) -> bool:
    """Whether two paths can name one file. `other` may be relative to an unknown folder."""
    if is_windows_path(full):
        full, other = (slashed(ntpath.normpath(path)).lower() for path in (full, other))
    else:
        full, other = posixpath.normpath(full), posixpath.normpath(other)
    return full == other or (not other.startswith("/") and full.endswith(f"/{other}"))
