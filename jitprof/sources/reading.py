"""A file's text as the compiler saw it, with each line ended by a line feed."""

import io
import os
import stat
import sys
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jitprof.base import host
from jitprof.base.command_line import code_of
from jitprof.recording.source import LARGEST_SOURCE

COMMAND_FILE = "<string>"
"""The file name of `-c` code, and of whatever else `exec` is given as text."""

_SHARED_NAMES = (COMMAND_FILE, "<stdin>")


def change_time(file: str) -> int | None:
    """When a regular file last changed, in ns since the epoch. None for anything else."""
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return host.changed_ns(status) if stat.S_ISREG(status.st_mode) else None


def read(file: str) -> str | None:
    """A file's text, from the disk or its module's zip file. None if unreadable, binary or huge."""
    if change_time(file) is None:  # opening a pipe would block, and reading it would empty it
        return _from_zip(file)
    try:
        with open(file, "rb") as stream:
            data = stream.read(LARGEST_SOURCE + 1)
    except OSError:
        return None
    return None if len(data) > LARGEST_SOURCE or b"\0" in data else _decode(data)


def interactive_text(file: str) -> str | None:
    """What a shell or notebook left with `linecache`, under a name that no other text has."""
    linecache = sys.modules.get("linecache")
    if linecache is None or file in _SHARED_NAMES:
        return None
    # From 3.13, Python's own shell keeps its entries apart, by file name and function.
    typed = list(getattr(linecache, "_interactive_cache", {}).items())
    entry = linecache.cache.get(file) or next((each for key, each in typed if key[0] == file), None)
    match entry:
        case (_, None, list(lines), _) if change_time(file) is None and not _is_zipped(file):
            # A shell may have split at form feeds too, and then added a line feed.
            return _with_line_feeds("".join(line.replace("\f\n", "\f") for line in lines))
    return None


def interactive_files() -> list[str]:
    """The names that `interactive_text` may have a text for, the oldest first."""
    linecache = sys.modules.get("linecache")
    typed = [key[0] for key in list(getattr(linecache, "_interactive_cache", ()))]
    return [*list(getattr(linecache, "cache", ())), *typed]


def command_code(command: list[str] | None = None) -> str | None:
    """What followed `python -c`, in this process's command unless another is given."""
    code = code_of((sys.orig_argv if command is None else command)[1:])
    return code and _with_line_feeds(code)


def namespaces_of(file: str) -> Iterator[dict[str, Any]]:
    """The globals of the modules that were loaded from a file."""
    for module in list(sys.modules.values()):
        namespace = own_attributes(module)
        if type(name := namespace.get("__file__")) is str and name == file:
            yield namespace


def own_attributes(value: object) -> Any:
    """Like `vars`, but it triggers no lazy module or proxy."""
    try:
        return object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}


def _is_zipped(file: str) -> bool:
    return any(hasattr(each.get("__loader__"), "archive") for each in namespaces_of(file))


def _from_zip(file: str) -> str | None:
    for namespace in namespaces_of(file):
        loader = namespace.get("__loader__")
        if loader is not None and hasattr(loader, "archive"):  # a zip file's
            with suppress(OSError, ImportError, EOFError):
                data = loader.get_data(file)
                return None if b"\0" in data else _decode(data)
    return None


def _decode(data: bytes) -> str:
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return _with_line_feeds(data.decode(encoding))
    except (SyntaxError, LookupError, UnicodeError):  # it may be in another language
        return _with_line_feeds(data.decode("utf-8-sig", errors="replace"))


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
