"""From the files of one side to its runs."""

import os
from collections.abc import Iterator, Sequence

from jitprof.errors import FileAccessError, UsageError
from jitprof.loading.load import load
from jitprof.model.profile import Profile
from jitprof.recording.family import family_of

_SUFFIX = ".jitprof"


def runs_in(paths: Sequence[str]) -> list[Profile]:
    """Load one side. A folder stands for its recordings, and a `--subprocesses` run is one."""
    files = {os.path.realpath(file): file for path in paths for file in _files(path)}
    families: dict[tuple[str, str], list[str]] = {}
    for file in files.values():
        family = family_of(file)
        families.setdefault(("family", family) if family else ("file", file), []).append(file)
    return [load(*members) for members in families.values()]


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    try:
        names = sorted(name for name in os.listdir(path) if name.endswith(_SUFFIX))
    except OSError as error:
        raise FileAccessError(f"cannot read {path}: {error.strerror}") from error
    if not names:
        raise UsageError(f"{path} holds no file that ends in {_SUFFIX}")
    yield from (os.path.join(path, name) for name in names)
