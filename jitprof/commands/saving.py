"""Saving what was made from recordings: whole or not at all, and as private as they are."""

import errno
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from jitprof.errors import RecordingError, writing
from jitprof.loading.foreign.formats import is_vmprof_file
from jitprof.recording.constants import MAGIC
from jitprof.reports.exports import marks

_READ_WRITE, _OWNERS, _GROUPS = 0o666, 0o600, 0o060
_OWN_DESCRIPTOR = r"(?:/dev|/proc/{pid}(?:/task/\d+)?)/fd/(\d{{1,9}})"
_MOST_LINKS = 40
# An export with no room for a mark gets a checksum in the low digits of its modification time,
# so a file that has been written since no longer counts as one. NTFS keeps times in 100 ns.
_STAMP_SPAN_NS, _STAMP_UNIT_NS = 10**8, 100
_CHUNK_BYTES = 2**20


def check_output(path: str, inputs: Iterable[str], flag: str = "-o", force: bool = False) -> None:
    """Refuse to write over an input or, without `force`, over anything but an earlier export."""
    if not os.path.isfile(path):  # Reading from a pipe would block.
        return
    if any(os.path.exists(each) and os.path.samefile(each, path) for each in inputs):
        raise RecordingError(f"{path} is one of the files to read; give {flag} another path")
    if not force and (problem := why_not_replaceable(path)):
        raise RecordingError(f"{path} {problem}; give {flag} another path, or add --force")


def why_not_replaceable(path: str) -> str | None:
    """None if writing to `path` would lose nothing but an earlier export."""
    if not os.path.isfile(path) or _descriptor_at(path) is not None:
        return None
    try:
        with open(path, "rb") as file:
            head = file.read(len(MAGIC))
            if not head or _has_mark(file) or _has_stamp(file):
                return None
            file.seek(0)
            if head.startswith(MAGIC):
                return "is a recording"
            return "is a vmprof file" if is_vmprof_file(file) else "is not an export of jitprof's"
    except OSError as error:
        return f"cannot be read ({error.strerror})"


def pieces_of(data: bytes | Iterable[bytes]) -> Iterable[bytes]:
    return [data] if isinstance(data, bytes) else data


def save(path: str, data: bytes | Iterable[bytes], made_from: Iterable[str]) -> None:
    """Write `path`. If that fails, what it held stays."""
    pieces = pieces_of(data)
    with writing(path):
        sources = list(_statuses(made_from))
        old = next(iter(_statuses([path])), None)
        if (descriptor := _descriptor_at(path)) is not None:
            # Opening it anew would truncate a file that the shell has opened for appending.
            with open(descriptor, "wb", closefd=False) as stream:
                stream.writelines(pieces)
        elif path.startswith("/proc/") or (old and not stat.S_ISREG(old.st_mode)):
            with open(path, "wb") as stream:
                stream.writelines(pieces)
        elif old and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        else:
            target = os.path.realpath(path) if os.path.islink(path) else path
            _replace(target, pieces, [*sources, old] if old else sources)


def _descriptor_at(path: str) -> int | None:
    """The descriptor of this process that `path` stands for, as /dev/stdout does for 1."""
    for _ in range(_MOST_LINKS):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
        if found := re.fullmatch(_OWN_DESCRIPTOR.format(pid=os.getpid()), path):
            return int(found[1])
        if not os.path.islink(path):
            break
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    return None


def _statuses(paths: Iterable[str]) -> Iterable[os.stat_result]:
    for path in paths:
        with suppress(FileNotFoundError):
            yield os.stat(path)


def _replace(path: str, pieces: Iterable[bytes], limits: list[os.stat_result]) -> None:
    """The new file grants nothing that the umask or any of `limits` withholds."""
    mode = _READ_WRITE
    for status in limits:
        mode &= status.st_mode | _OWNERS
    draft = os.path.join(os.path.dirname(path), f".jitprof-{os.urandom(8).hex()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as stream:
            _limit_group(descriptor, limits)
            stream.writelines(pieces)
        _stamp_unless_marked(draft)
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _has_mark(file: BinaryIO) -> bool:
    file.seek(0)
    head = file.read(marks.HEAD_BYTES)
    file.seek(max(0, os.fstat(file.fileno()).st_size - len(marks.TRAILER)))
    return marks.has_mark(head, file.read())


def _stamp_unless_marked(path: str) -> None:
    with suppress(OSError):  # a file system that lets nobody set times
        with open(path, "rb") as file:
            if _has_mark(file):
                return
            stamp_ns = _stamp_ns(file)
        status = os.stat(path)
        earlier_by = (status.st_mtime_ns - stamp_ns) % _STAMP_SPAN_NS
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns - earlier_by))


def _has_stamp(file: BinaryIO) -> bool:
    return os.fstat(file.fileno()).st_mtime_ns % _STAMP_SPAN_NS == _stamp_ns(file)


def _stamp_ns(file: BinaryIO) -> int:
    """Never 0, which every file has where times are kept in whole seconds."""
    file.seek(0)
    checksum = 0
    for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
        checksum = zlib.crc32(chunk, checksum)
    return (1 + checksum % (_STAMP_SPAN_NS // _STAMP_UNIT_NS - 1)) * _STAMP_UNIT_NS


def _limit_group(descriptor: int, limits: list[os.stat_result]) -> None:
    if sys.platform == "win32":  # where a new file has its folder's access list
        return
    made = os.fstat(descriptor)
    if made.st_mode & _GROUPS and any(each.st_gid != made.st_gid for each in limits):
        # To those files, this group's members are just anyone.
        as_others = (made.st_mode & 0o006) << 3
        with suppress(PermissionError):  # a file system that keeps no modes
            os.fchmod(descriptor, made.st_mode & (0o606 | as_others))
