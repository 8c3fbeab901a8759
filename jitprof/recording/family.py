"""Finding the recordings that one run with `--subprocesses` wrote beside its first."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from jitprof.recording.constants import MAGIC, Tag
from jitprof.recording.contents import Contents
from jitprof.recording.ending import failure, is_finished
from jitprof.recording.format import HEADER_SIZE
from jitprof.recording.limits import LARGEST_FILE

FAMILY_KEY = "family"
"""The info record that ties the recordings of one run together."""
PATTERN_KEY = "children"
"""In a run's first recording, the name of the others with `{pid}` in it, unless it is FILE.PID."""
CHILDREN_CPU_KEY = "children_cpu_ns"
CPU_BEFORE_KEY = "cpu_before_ns"
"""In a child's recording, the CPU time that the process had taken when the recording began."""
PROCESS_CPU_KEY = "process_cpu_ns"
"""All that the process had taken when it last said so, after its recording had stopped."""

_FIRST_READ_BYTES = 2**16
_SKIPPED = frozenset(Tag) - {Tag.START, Tag.INFO, Tag.PROGRESS}


def is_recording(path: str) -> bool:
    """Whether `path` is a regular file that can be read and begins as a recording does."""
    with suppress(OSError):
        if os.path.isfile(path):  # reading from a pipe would block, or empty it
            with open(path, "rb") as file:
                return file.read(len(MAGIC)) == MAGIC
    return False


def family_of(path: str) -> str | None:
    """The id of the run that `path` is a recording of, if that run followed its children."""
    return _head(path).info.get(FAMILY_KEY)


def children_of(path: str) -> dict[str, str]:
    """The other recordings of the run whose first is `path`, each with its `PID` or `PID.PART`.

    It is empty for any other file, a child's recording included.
    """
    info = _head(path).info
    if FAMILY_KEY not in info:
        return {}
    found = {}
    for root in {path, link_target(path)}:
        patterns = [[f"{root}.", ""]]
        if PATTERN_KEY in info:
            first, *rest = info[PATTERN_KEY].split("{pid}")
            patterns.append([os.path.join(os.path.dirname(root), os.path.basename(first)), *rest])
        for pieces in patterns:
            for number, child in numbered_files(pieces, root):
                if is_member(child, number, info[FAMILY_KEY]):
                    found[child] = number
    return found


def link_target(path: str) -> str:
    """`path` as it is spelled, unless it is a link itself."""
    return os.path.realpath(path) if os.path.islink(path) else path


def numbered_files(pieces: list[str], root: str) -> Iterator[tuple[str, str]]:
    """The files but `root` that are named as `pieces` joined by a number: `PID` or `PID.PART`."""
    # Only a file's own name can vary: nobody makes a folder for a new pid.
    folder, start = os.path.split(pieces[0])
    rest = r"(?:\1)".join(map(re.escape, pieces[1:]))
    name = re.compile(rf"{re.escape(start)}([0-9]+(?:\.[0-9]+)?){rest}")
    with suppress(OSError):
        for entry in sorted(os.listdir(folder or os.curdir)):
            path = os.path.join(folder, entry)
            if (match := name.fullmatch(entry)) and os.path.normcase(path) != os.path.normcase(
                root
            ):
                yield match[1], path


def pid_in(number: str) -> int:
    """The process id in `PID` or `PID.PART`."""
    return int(number.partition(".")[0])


def is_member(path: str, number: str, family: str) -> bool:
    """Whether `path`, which has `number` in its name, is that process's recording in `family`."""
    head = _head(path)
    is_its_own = head.start is not None and head.start.pid == pid_in(number)
    return is_its_own and head.info.get(FAMILY_KEY) == family


def is_described(path: str) -> bool:
    """Whether `path` is a recording that got as far as its first info records."""
    return bool(_head(path).info)


def has_failed(path: str) -> bool:
    """Whether the program that `path` is a recording of failed. This reads all of the file."""
    contents = _outline(path, until=None)
    return failure(contents.info, is_finished(contents)) is not None


def _head(path: str) -> Contents:
    """The first info records. They are near the start, unless a large object was sampled first."""
    return _outline(path, until="directory")


def _outline(path: str, until: str | None) -> Contents:
    """Its start, info and progress, as far as the info record of the key `until`."""
    contents, unread = Contents(), b""
    if is_recording(path):
        with suppress(OSError), open(path, "rb") as file:
            file.seek(HEADER_SIZE)
            while until not in contents.info and (
                more := file.read(max(_FIRST_READ_BYTES, len(unread)))
            ):
                unread += more
                unread = unread[contents.add_records(unread, 0, _SKIPPED) :]
                contents.forget_samples()
                if until and os.fstat(file.fileno()).st_size > LARGEST_FILE:
                    break  # loading will refuse it, so it is not searched to its end
    return contents
