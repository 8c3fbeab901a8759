"""The recordings of a process and its descendants: naming them, finding them, finishing them."""

import itertools
import os
from contextlib import suppress
from typing import NamedTuple

from jitprof.base.system import has_ended, is_being_recorded
from jitprof.errors import JitprofError, writing
from jitprof.profiling.finish import finish_abandoned
from jitprof.recording.constants import MAGIC
from jitprof.recording.ending import EXITED_KEY
from jitprof.recording.family import is_described, is_member, numbered_files, pid_in
from jitprof.recording.info import append_info
from jitprof.symbols.libraries import NativeNames

_ID_BYTES = 8


class Files(NamedTuple):
    """The path of the root's recording, how its descendants' are named, and the family's id."""

    root: str
    pieces: list[str]
    """A descendant's absolute path is these, joined by its pid."""
    id: str

    @staticmethod
    def beside(root: str, pieces: list[str]) -> "Files":
        """`pieces` is the path that the user gave, split at each `{pid}`."""
        pieces = pieces if len(pieces) > 1 else [f"{root}.", ""]
        return Files(root, pieces, os.urandom(_ID_BYTES).hex())

    def claim(self) -> str:
        """Create a file for this process. One that records again, as after an exec, gets PID.2."""
        for part in itertools.count(1):
            path = (f"{os.getpid()}.{part}" if part > 1 else str(os.getpid())).join(self.pieces)
            with writing(path), suppress(FileExistsError):
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
                break
        return path

    def of_descendants(self) -> list[str]:
        """The paths of the family's other recordings."""
        found = numbered_files(self.pieces, self.root)
        return [path for number, path in found if is_member(path, number, self.id)]

    def existing_paths(self) -> set[str]:
        """Every file that is named as a descendant's would be, whoever made it."""
        return {path for _, path in numbered_files(self.pieces, self.root)}

    def finish_ended(self, with_source: bool, terminated: set[int], older: set[str] | None) -> None:
        """Finish the recording of each descendant that has ended, and remove the empty ones.

        Those in `terminated` are marked as normal exits, since the program itself ended them.
        `older` are the files from before the run, which may be empty and yet be the user's. Only
        the root knows them, and without them only the terminated are finished.
        """
        names = NativeNames()
        for number, path in numbered_files(self.pieces, self.root):
            pid = pid_in(number)
            if older is None and pid not in terminated:
                continue
            with suppress(OSError, JitprofError):  # the report will say what is wrong with it
                is_ours = is_member(path, number, self.id)
                is_our_stub = older is not None and path not in older and _is_stub(path)
                if (is_ours or is_our_stub) and has_ended(pid) and not is_being_recorded(path):
                    if not (is_ours and finish_abandoned(path, with_source, names)):
                        os.unlink(path)
                    elif pid in terminated:
                        append_info(path, EXITED_KEY, "1")


def _is_stub(path: str) -> bool:
    """Whether it is the file of a process that was killed just as it began to record."""
    if not os.path.isfile(path) or is_described(path):
        return False
    with open(path, "rb") as file:
        start = file.read(len(MAGIC))
    is_private = os.name == "nt" or os.stat(path).st_mode & 0o777 == 0o600  # Windows has no modes
    return start == MAGIC or (not start and is_private)
