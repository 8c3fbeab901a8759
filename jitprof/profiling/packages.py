"""Which installed packages are the program itself, and not libraries that it uses.

This runs in the profiled process, so it reads the installers' files without importlib.metadata,
json or urllib, which are slow to import.
"""

import os
import re
import stat
import sys
from contextlib import suppress
from functools import lru_cache

from jitprof.base import command_line
from jitprof.base.paths import slashed
from jitprof.sources.reading import own_attributes

_ROOTS = ("site-packages", "dist-packages")
_LARGEST_SCRIPT, _LARGEST_LAUNCHER, _LARGEST_RECORD = 2**12, 2**20, 2**24

inherited: list[str] = []
"""Those of the processes that this one descends from."""


def profiled_packages(directory: str) -> list[str]:
    """Their top-level import names, sorted. `directory` is the working directory, or empty.

    They are the program's own package, and those that were installed from `directory` or a folder
    above it. A file that cannot be read names none.
    """
    names = {_program_package(), *inherited}
    inside = os.path.join(os.path.normcase(directory), "")
    for root in list(sys.path):
        if isinstance(root, str) and root.endswith(_ROOTS):
            with suppress(OSError, ValueError):
                for project, metadata in _local_installs(root, os.stat(root).st_mtime_ns):
                    if inside.startswith(project):
                        names |= _top_level_names(metadata) - {"jitprof"}
    return sorted(filter(str.isidentifier, names))


def _program_package() -> str:
    match command_line.split(sys.orig_argv[1:])[1]:
        case ["-m", module]:
            return module.partition(".")[0]
        case [script]:
            # The program may have changed directory, and `__file__` is absolute.
            file = own_attributes(sys.modules.get("__main__")).get("__file__")
            is_absolute = os.path.isabs(script) or not isinstance(file, str)
            with suppress(OSError, ValueError):
                return _package_of_script(os.path.realpath(script if is_absolute else file))
    return ""


@lru_cache(maxsize=1)
def _package_of_script(path: str) -> str:
    parts = slashed(path).split("/")
    for at in reversed(range(len(parts) - 1)):
        if parts[at] in _ROOTS:
            return parts[at + 1].removesuffix(".py")
    is_launcher = path.lower().endswith(".exe")
    if not is_launcher and path.endswith(".py") and parts[-2] not in ("bin", "Scripts"):
        return ""
    # A launcher holds the same text as a console script, in a zip file that is not compressed.
    text = _read(path, _LARGEST_LAUNCHER if is_launcher else _LARGEST_SCRIPT)
    called = text.rpartition(b"sys.exit(")[2].partition(b"(")[0].partition(b".")[0]
    for line in text.split(b"from ")[1:]:
        module, *rest = line.split(maxsplit=3) or [b""]
        if rest[:2] == [b"import", called]:
            return module.partition(b".")[0].decode(errors="replace")
    return ""


@lru_cache(maxsize=16)
def _local_installs(root: str, changed_ns: int) -> list[tuple[str, str]]:
    """The project's folder and the metadata's, of each install from a folder that is not editable.

    `changed_ns` is only for the cache: an install changes `root`.
    """
    found = []
    for name in os.listdir(root):
        origin = f"{root}/{name}/direct_url.json"
        if name.endswith(".dist-info") and os.access(origin, os.R_OK):
            text = b"".join(_read(origin, _LARGEST_SCRIPT).split())
            url = text.partition(b'"url":"file://')[2].partition(b'"')[0]
            if url and b'"dir_info"' in text and b'"editable":true' not in text:
                with suppress(ValueError):
                    found.append((_folder_of(url), os.path.dirname(origin)))
    return found


def _folder_of(url: bytes) -> str:
    """From what follows "file://". It ends in a separator."""
    first, *escaped = url.removeprefix(b"localhost").split(b"%")
    path = os.fsdecode(first + b"".join(bytes.fromhex(x[:2].decode()) + x[2:] for x in escaped))
    if sys.platform == "win32":  # a drive, or else a server
        path = path[1:] if path.startswith("/") else f"//{path}"
    return os.path.join(os.path.normcase(os.path.realpath(path)), "")


def _top_level_names(metadata: str) -> set[str]:
    """Only setuptools writes top_level.txt, and every installer lists the files."""
    listing = _read(os.path.join(metadata, "RECORD"), _LARGEST_RECORD).decode(errors="replace")
    return set(re.findall(r"^(\w+)(?:[/.][^,\n]*)?\.(?:py|so|pyd),", listing, re.MULTILINE))


def _read(path: str, largest: int) -> bytes:
    """Empty unless it is a regular file of at most that size. Reading a pipe would empty it."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= largest:
            with open(path, "rb") as file:
                return file.read()
    return b""
