"""jitprof's entries for one of Numba's caches: files of their own, beside the user's."""

import contextlib
import hashlib
import os
import pickle
import re
from typing import Any, NamedTuple

from jitprof import runtimes
from jitprof.base import __version__
from jitprof.errors import is_from_signal_handler
from jitprof.runtimes.numba import modules
from jitprof.runtimes.numba.catalog import label_of
from jitprof.runtimes.numba.internals import core, is_numba_file

_SOURCE_FILE = re.compile(rb'!DIFile\(filename: "([^"<][^"]*)", directory: "([^"]*)"')
_ESCAPE = re.compile(rb"\\(\\|[0-9A-F]{2})")


class Entry(NamedTuple):
    """What jitprof saves for one signature."""

    stamp: tuple[object, ...]
    """All that must be as it was for the entry to stand in for the user's."""
    sources: dict[str, bytes | None]
    """The digest of each other file that its lines refer to."""
    has_all_lines: bool
    """False if a callee may have come from the user's cache, and so have no lines."""
    payload: bytes | str
    """What Numba would save, pickled; or text that says why the user's entry must run."""
    modules: list[tuple[Any, ...]]
    """The fields of each `Module` that its code was made from."""


class Slot:
    """One signature's place in the user's cache and in ours."""

    def __init__(self, cache: Any, key: object, kernel: bytes | None) -> None:
        """`kernel` identifies the entry of ours that a gufunc's loop is built around."""
        self._key = key
        self._file = our_file(cache)
        self._own_source = cache._py_func.__code__.co_filename
        self.users_entry = _users_entry(cache._cache_file, key)
        # Numba writes an index before its data, so the data repeats what it is for. Numba's key
        # leaves out the file's name and first line, on which line tables depend.
        self._stamp = (
            __version__,
            cache._cache_file._source_stamp,
            key,
            self._own_source,
            cache._py_func.__code__.co_firstlineno,
            kernel,
            # The label's tag follows globals and options. With no entry of the user's, this run
            # loads its own whatever those are, as a plain run would, and a later run compiles.
            (digest(self.users_entry), *label_of(cache._py_func))
            if self.users_entry
            else runtimes.choices.run_id,
        )

    def load(self) -> Entry | None:
        """None if there is none, or it is damaged or out of date."""
        try:
            entry = Entry(*self._file.load(self._key))
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            return None
        if entry.stamp != self._stamp:
            return None
        is_fresh = all(_file_digest(file) == was for file, was in entry.sources.items())
        return entry if is_fresh else None

    def save(self, library: Any, payload: object, has_all_lines: bool) -> None:
        """`payload` is what Numba would save for `library`."""
        self._write(library, self._file._dump(payload), has_all_lines)

    def refuse(self, reason: str, library: Any = None) -> str:
        """Save why the user's entry must run, to spare later runs a compile. Returns `reason`."""
        self._write(library, reason, has_all_lines=True)
        return reason

    def _write(self, library: Any, payload: bytes | str, has_all_lines: bool) -> None:
        """A folder that cannot be written only means that the next run compiles again."""
        files = (
            (file for file in _source_files(library) if not is_numba_file(file)) if library else ()
        )
        ir = [tuple(each) for each in modules.in_library(library)] if library else []
        sources = {file: _file_digest(file) for file in files if file != self._own_source}
        with contextlib.suppress(OSError):
            try:
                self._file._load_index()
            except Exception as error:
                if is_from_signal_handler(error):
                    raise
                self._file.flush()
            # A plain tuple, so that the file names no class of jitprof's.
            entry = Entry(self._stamp, sources, has_all_lines, payload, ir)
            self._file.save(self._key, tuple(entry))


def our_file(cache: Any) -> Any:
    """The index of jitprof's entries. It is named like the user's, so is cleared along with it."""
    return core("caching").IndexDataCacheFile(
        cache_path=cache._cache_path,
        filename_base=f"{cache._impl.filename_base}.jitprof",
        source_stamp=cache._cache_file._source_stamp,
    )


def object_code(payload: Any) -> bytes:
    """The object file in what Numba saves of a library or of a function."""
    _name, _kind, (code, _bitcode) = payload if isinstance(payload[0], str) else payload[0]
    return bytes(code)


def unpickled(entry: bytes) -> Any:
    """Our entries lie among Numba's own pickles, and are trusted as far as those."""
    return pickle.loads(entry)


def digest(data: bytes) -> bytes:
    """What identifies an entry, an object file or a source file."""
    return hashlib.sha256(data).digest()


def _users_entry(file: Any, key: object) -> bytes | None:
    name = file._load_index().get(key)
    return name and _read(file._data_path(name))


def _file_digest(path: str) -> bytes | None:
    content = _read(path)
    return None if content is None else digest(content)


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def _source_files(library: Any) -> set[str]:
    text = str(library._get_module_for_linking()).encode()
    return {
        os.fsdecode(_ESCAPE.sub(_unescape, os.path.join(folder, name)))
        for name, folder in _SOURCE_FILE.findall(text)
    }


def _unescape(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])
