"""The recordings of a cluster's workers, as the client gathers, completes and keeps them."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, starmap

from jitprof.errors import FileAccessError, warn_once
from jitprof.integrations.dask.sources import ClientSources
from jitprof.recording.contents import Contents
from jitprof.recording.family import is_recording
from jitprof.recording.format import HEADER_SIZE
from jitprof.recording.info import info_record

_OUR_FILE = re.compile(r"worker-.*\.jitprof")
_EARLIER = ".earlier"  # which `FOLDER/*` does not match
_LONGEST_NAME = 64


@dataclass
class _Part:
    pid: int
    names: list[str] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)
    path: str | None = None
    is_kept: bool = True

    def file_name(self, copy: int = 1) -> str:
        name = re.sub(r"[^\w.-]+", "_", self.names[0], flags=re.ASCII)[:_LONGEST_NAME]
        return f"worker-{name}.{self.pid}{f'.{copy}' if copy > 1 else ''}.jitprof"


class Recordings:
    """Kept in memory and, with a `folder`, in files. A bad folder raises `FileAccessError`."""

    def __init__(self, folder: str | None, sources: ClientSources) -> None:
        self._folder = None if folder is None else _usable(folder)
        self._sources = sources
        self._parts: dict[str, _Part] = {}

    def begin(self, recording: str, name: str, pid: int) -> None:
        """Note that the worker `name` takes part in a recording. Those of one process share it."""
        if self._folder and not self._parts:
            _keep_earlier_run(self._folder)
        self._parts.setdefault(recording, _Part(pid)).names.append(name)

    def add(self, recording: str, chunk: bytes) -> None:
        part = self._parts[recording]
        part.data += chunk
        self._write(part, chunk, "ab")

    def finish(self) -> list[tuple[str, bytes]]:
        """Complete each recording. Returns its path, or else a name for it, and its bytes."""
        finished = []
        seen: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        while self._parts:
            part = self._parts.pop(next(iter(self._parts)))
            data, contents = bytes(part.data), Contents()
            # A torn record would swallow those that follow.
            data = data[: contents.add_records(data, HEADER_SIZE)]
            if contents.start is None:
                with suppress(OSError):
                    os.unlink(part.path or "")
                continue
            info = {"worker": ", ".join(sorted(set(part.names)))}
            host = contents.info.get("host", "")
            # Containers may share both their host's name and a pid.
            workers = seen[host, part.pid]
            if info["worker"] not in workers:
                workers.append(info["worker"])
            if index := workers.index(info["worker"]):
                info["host"] = f"{host}#{index + 1}"
            data = self._sources.added_to(data, contents)
            data += b"".join(starmap(info_record, info.items()))
            self._write(part, data, "wb")
            finished.append((part.path or part.file_name(), data))
        return finished

    def _write(self, part: _Part, data: bytes, mode: str) -> None:
        if self._folder is None or not part.is_kept:
            return
        try:
            part.path = part.path or _claim(self._folder, part)
            with open(part.path, mode, opener=_for_owner) as file:
                file.write(data)
        except OSError as error:
            part.is_kept = False
            warn_once(f"cannot keep every recording in {self._folder}: {error.strerror}")


def _usable(folder: str) -> str:
    try:
        os.makedirs(folder, exist_ok=True)
    except FileExistsError:
        raise FileAccessError(f"cannot keep recordings in {folder}: it is not a folder") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise FileAccessError(f"cannot keep recordings in {folder!r}: {cause}") from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise FileAccessError(f"cannot keep recordings in {folder}: it is not writable")
    return os.path.abspath(folder)


def _keep_earlier_run(folder: str) -> None:
    """Its recordings move to a folder of their own, in place of those of the run before it."""
    kept = os.path.join(folder, _EARLIER)
    try:
        if last := _recordings_in(folder):
            os.makedirs(kept, exist_ok=True)
            for name in _recordings_in(kept):
                os.unlink(os.path.join(kept, name))
            for name in last:
                os.rename(os.path.join(folder, name), os.path.join(kept, name))
    except OSError as error:
        warn_once(f"cannot move the earlier run's recordings to {kept}: {error.strerror}")


def _recordings_in(folder: str) -> list[str]:
    paths = {name: os.path.join(folder, name) for name in os.listdir(folder)}
    ours = filter(_OUR_FILE.fullmatch, paths)
    return [name for name in ours if is_recording(paths[name]) and not os.path.islink(paths[name])]


def _claim(folder: str, part: _Part) -> str:
    for copy in count(1):
        path = os.path.join(folder, part.file_name(copy))
        with suppress(FileExistsError), open(path, "xb", opener=_for_owner):
            break
    return path


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
