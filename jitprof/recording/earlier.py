"""Keeping the recording that a new one would replace: FILE becomes FILE~."""

import os
import re
import zlib
from contextlib import suppress

from jitprof.errors import FileAccessError, RecordingError
from jitprof.recording.family import children_of, has_failed, is_recording, link_target


def replaced_by(path: str) -> str | None:
    """FILE, if `path` is FILE~ or a child's FILE~.PID."""
    found = re.fullmatch(r"(.+)~(\.\d+)*", path, re.DOTALL)
    return found[1] if found else None


class Kept:
    """The moves that made room for a new recording. End them with `commit` or `put_back`."""

    def __init__(self, aside: str | None = None) -> None:
        self._aside = aside
        """The hidden folder for the recordings that are to go."""
        self._moves: list[tuple[str, str]] = []

    def commit(self) -> None:
        """Remove what there was no more room for."""
        self._moves.clear()
        if self._aside and not os.path.islink(self._aside):
            with suppress(OSError):
                for name in os.listdir(self._aside):
                    os.unlink(os.path.join(self._aside, name))
                os.rmdir(self._aside)

    def put_back(self) -> None:
        """Leave every file where it was. After `commit`, this does nothing."""
        while self._moves:
            old, new = self._moves.pop()
            with suppress(OSError):
                os.replace(new, old)
        if self._aside:
            with suppress(OSError):
                os.rmdir(self._aside)

    def _move(self, old: str, new: str) -> None:
        os.replace(old, new)
        self._moves.append((old, new))

    def _set_aside(self, paths: list[str]) -> None:
        assert self._aside
        self.commit()  # for a run that was killed before it could
        os.mkdir(self._aside, 0o700)
        for path in paths:
            self._move(path, os.path.join(self._aside, os.path.basename(path)))


def keep(path: str) -> Kept:
    """Rename the recording at `path`, if there is one, to FILE~ and its children's to FILE~.PID.

    A failed run does not take the place of one that succeeded: it becomes FILE~~. The recording
    that had the new name goes at the commit, with its children. No other file is replaced: if one
    is in the way, this raises and changes nothing. Nobody may be recording to `path`.
    """
    if not is_recording(path):
        return Kept()
    root = link_target(path)
    name = f"{root}~"
    if is_recording(name) and has_failed(root) and not has_failed(name):
        name += "~"
    children = {child: f"{name}.{number}" for child, number in children_of(path).items()}
    in_the_way = list(filter(os.path.lexists, [name, *children.values()]))
    for new in in_the_way:
        if not is_recording(new):
            raise RecordingError(
                f"cannot keep the earlier {path}: {new} exists and is not a recording"
            )
    folder, base = os.path.split(root)
    kept = Kept(os.path.join(folder, f".jitprof-replaced-{zlib.crc32(os.fsencode(base)):08x}"))
    try:
        if in_the_way:
            kept._set_aside(list(dict.fromkeys([*in_the_way, *children_of(name)])))
        kept._move(root, name)
    except OSError as error:
        kept.put_back()
        raise FileAccessError(
            f"cannot keep the earlier {path} as {name}: {error.strerror}"
        ) from None
    for child, new in children.items():
        with suppress(OSError):  # it was empty, and its process has just removed it
            kept._move(child, new)
    return kept
