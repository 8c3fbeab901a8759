"""Names from this machine's libraries, for a recording whose process could not add them."""

import os
import re
import stat
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache

from jitprof.base import host
from jitprof.recording.constants import LIBRARY_HAS_BUILD_ID
from jitprof.recording.contents import Contents, Library
from jitprof.symbols.libraries import NativeNames, cached_by_dyld, unnamed_offsets

# Files in these look regular, but opening or mapping one can block or have effects.
_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")
_SHARED_MEMORY = "/dev/shm/"
# Any other path on Windows may be a device's, or make it sign in to another machine's share.
_ON_A_DRIVE = re.compile(r"(\\\\\?\\)?[A-Za-z]:[/\\]")
_MOST_READS_OF_A_FILE = 8
_LIBRARIES_KEPT = 64


class LocalSymbols:
    """A recording's ids and paths are untrusted.

    They decide neither how much is read, nor the names in another recording.
    """

    def __init__(self) -> None:
        self._names_for = lru_cache(_LIBRARIES_KEPT)(lambda _description: NativeNames())

    def add_to(self, contents: Contents) -> None:
        """Name the native frames that `contents` lacks names for, where this machine can."""
        reads: Counter[Hashable] = Counter()
        is_foreign = _is_from_another_platform(contents)
        for (code, library), offsets in unnamed_offsets(contents).items():
            if is_foreign and not library.image:
                continue
            path = os.path.join(contents.info.get("directory", ""), library.path)
            file = contents.images.get(library.image) if library.image else _file_at(path, library)
            reads[file] += 1
            if file is None or reads[file] > _MOST_READS_OF_A_FILE:
                continue
            if library.flags & LIBRARY_HAS_BUILD_ID:
                library = library._replace(seen_ns=0)
            names = self._names_for((code, library, file))
            contents.add_symbols({code: names.find(code, library, offsets, contents)})


def _is_from_another_platform(contents: Contents) -> bool:
    architecture = contents.start.architecture if contents.start else host.MACHINE
    return (contents.info.get("system", host.SYSTEM), architecture) != (host.SYSTEM, host.MACHINE)


def _file_at(path: str, library: Library) -> Hashable | None:
    """What tells a file from all others, if it is one that may be opened."""
    if cached_by_dyld(library):
        return library.identity
    if host.SYSTEM == "windows" and not _ON_A_DRIVE.match(path):
        return None
    try:
        status = os.stat(path)
        real_path = os.path.realpath(path)
    except (OSError, ValueError):
        return None
    is_kernel_file = real_path.startswith(_KERNEL_FOLDERS) and not real_path.startswith(
        _SHARED_MEMORY
    )
    if is_kernel_file or not stat.S_ISREG(status.st_mode) or not library.identity:
        return None
    return status.st_dev, status.st_ino
