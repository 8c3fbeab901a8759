"""Keeping the recording that a new one would replace: FILE becomes FILE~."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from jitprof.errors import FileAccessError, RecordingError
from jitprof.recording.family import children_of, is_recording, link_target


def replaced_by(path: str) -> str | None:
    """FILE, if `path` is FILE~ or a child's FILE~.PID."""
    found = re.fullmatch(r"(.+)~(\.\d+)*", path, re.DOTALL)
    return found[1] if found else None


def keep(path: str) -> Callable[[], None]:
    """Rename the recording at `path`, if there is one, to FILE~ and its children's to FILE~.PID.

    The recording that was kept before goes, with its children. No other file is replaced: if one is
    in the way, this raises and changes nothing. Nobody may be recording to `path`. What is returned
    moves the files back.
    """
    moves: list[tuple[str, str]] = []

    def put_back() -> None:
        while moves:
            old, new = moves.pop()
            with suppress(OSError):
                os.replace(new, old)

    if not is_recording(path):
        return put_back
    root = link_target(path)
    kept = f"{root}~"
    children = {child: f"{kept}.{number}" for child, number in children_of(path).items()}
    for new in (kept, *children.values()):
        if os.path.lexists(new) and not is_recording(new):
            raise RecordingError(
                f"cannot keep the earlier {path}: {new} exists and is not a recording"
            )
    older = children_of(kept)
    try:
        os.replace(root, kept)
    except OSError as error:
        raise FileAccessError(
            f"cannot keep the earlier {path} as {kept}: {error.strerror}"
        ) from None
    moves.append((root, kept))
    for child in older:
        with suppress(OSError):
            os.unlink(child)
    for child, new in children.items():
        with suppress(OSError):  # it was empty, and its process has just removed it
            os.replace(child, new)
            moves.append((child, new))
    return put_back
