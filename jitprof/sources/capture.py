"""The source text that recordings carry: that of sampled code, unless its file has changed."""

import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from types import CodeType, FunctionType
from typing import NamedTuple

from jitprof._native import lib
from jitprof.errors import warn_on_failure
from jitprof.recording.constants import Tag
from jitprof.recording.contents import Contents
from jitprof.recording.format import encode_text, pack_record
from jitprof.recording.source import (
    SENT_FILE,
    changed_files,
    changed_payload,
    excerpt_payload,
    origin_payload,
)
from jitprof.sources import reading
from jitprof.sources.callees import reached_from
from jitprof.sources.cells import cells_record
from jitprof.sources.excerpts import Position, Sampled, excerpt_records, excerpts
from jitprof.sources.freshness import CodeKey, compiles_to, is_older_than_process, loaded_code
from jitprof.sources.sampled_files import (
    Place,
    has_sent_code,
    in_sampled_code,
    sampled_files,
)
from jitprof.sources.senders import files_of

_WARNING = "cannot record some source text, so `jitprof annotate` will show only its line numbers"

is_enabled = True
"""False under `jitprof run --no-source`: then no recording of this process gets source text."""


class _Snapshot(NamedTuple):
    change_time: int | None
    text: str | None
    """None if it is unknown which text the running code came from."""


class _Kernel:
    def __init__(self, codes: list[CodeType]) -> None:
        self.codes = codes
        self._texts: list[str] = []
        self._payloads: list[bytes] = []

    def payloads(self) -> list[bytes]:
        """Its excerpts. A benchmark starts many recordings, so they are cut only once."""
        texts = [_kept_text(code.co_filename) for code in self.codes]
        if texts != self._texts:
            self._payloads = [
                excerpt_payload(x.co_filename, excerpt)
                for x, text in zip(self.codes, texts, strict=True)
                for excerpt in excerpts(
                    x.co_filename, text, {(x.co_qualname, x.co_firstlineno, b""): ()}
                )
            ]
            self._texts = texts
        return self._payloads


_kept: dict[str, _Snapshot] = {}
_kernels: dict[tuple[str, int], _Kernel] = {}


class _recording:
    wants_source = False
    texts: dict[str, str] = {}  # noqa: RUF012
    """The version of each file that it has recorded."""
    changed: set[str] = set()  # noqa: RUF012


def remember(file: str | None) -> None:
    """Read a file now, in case it is edited before a recording needs it. It never raises."""
    with warn_on_failure(_WARNING):
        if file and is_enabled:
            _keep(file, is_being_loaded=True)
            _note_version(file)


def remember_kernel(function: FunctionType, is_left_out: Callable[[str], bool]) -> None:
    """Have recordings get its text as soon as its machine code is sampled. It never raises.

    So they have it even if the process is killed. The kernels that it calls go with it.
    """
    with warn_on_failure(_WARNING):
        code = function.__code__
        if not is_enabled or is_left_out(code.co_filename):
            return
        place = _place_of(code)
        codes = reached_from(function, lambda each: _place_of(each) in _kernels)
        kernel = _Kernel([each for each in codes if not is_left_out(each.co_filename)])
        for file in {each.co_filename for each in kernel.codes}:
            remember(file)
        if place not in _kernels or _kernels[place].codes != kernel.codes:
            _kernels[place] = kernel
            _add_if_sampled(place, kernel)


def start() -> None:
    """Begin to give source text to a recording that has just started. It writes none yet."""
    _recording.texts, _recording.changed = {}, set()
    _recording.wants_source = True
    with warn_on_failure(_WARNING):
        for file in {*_kept, *_main_script()}:
            _keep(file, is_being_loaded=False)
            _note_version(file)
        for place, kernel in list(_kernels.items()):
            _add_if_sampled(place, kernel)


def stop() -> None:
    """Undo `start`."""
    _recording.wants_source = False


def last_records(
    contents: Contents, with_source: bool, is_left_out: Callable[[str], bool]
) -> bytes:
    """The records that a stopped recording lacks: sampled text, origins and changed files."""
    if not with_source:
        return sent_records(contents, with_source)
    records: list[bytes] = []
    changed = changed_files(contents.info)
    has_moved = _has_changed_directory(contents.info.get("directory", ""))
    with warn_on_failure(_WARNING):
        codes = [each.codes[0] for each in list(_kernels.values())]
        known = (Place(x.co_filename, x.co_qualname, x.co_firstlineno) for x in codes)
        files = sampled_files(contents, in_sampled_code(contents, known), is_left_out)
        records += _sent_records(contents, files.pop(SENT_FILE, {}), with_source)
        for file, sampled in files.items():
            if file in changed or (has_moved and _is_relative(file)):
                continue
            text = _text_that_ran(file, sampled)
            if text is None:
                changed.add(file)
            else:
                records += excerpt_records(file, text, sampled, contents.sources.get(file, ()))
    if changed:
        records.append(pack_record(Tag.INFO, changed_payload(changed)))
    return b"".join(records)


def sent_records(contents: Contents, with_source: bool) -> bytes:
    """The origin and text of the functions that this process has sent to the one recorded."""
    with warn_on_failure(_WARNING):
        if has_sent_code(contents):
            found = sampled_files(contents, in_sampled_code(contents))
            return records_from_own_files(
                contents, {SENT_FILE: found.get(SENT_FILE, {})}, with_source
            )
    return b""


def records_from_own_files(
    contents: Contents, files: Mapping[str, Sampled], with_source: bool
) -> bytes:
    """For another process's recording, of code that came from this process's `files`."""
    records = [cells_record()] if files else []
    with warn_on_failure(_WARNING):
        for file, sampled in files.items():
            if file == SENT_FILE:
                records += _sent_records(contents, sampled, with_source)
            elif with_source:
                records += excerpt_records(file, _text_that_ran(file, sampled), sampled)
    return b"".join(records)


def _sent_records(contents: Contents, sent: Sampled, with_source: bool) -> Iterator[bytes]:
    unplaced = [key for key in sent if key not in contents.origins]
    by_file: dict[str, dict[CodeKey, Collection[Position]]] = {}
    for key, file in files_of(unplaced, _available_texts()).items() if unplaced else ():
        by_file.setdefault(file, {})[key] = sent[key]
        yield pack_record(Tag.ORIGIN, origin_payload(*key, file))
    for file, sampled in by_file.items() if with_source else ():
        yield from excerpt_records(file, _text_that_ran(file, sampled), sampled)


def _available_texts() -> dict[str, str]:
    """The text of the script and of each interactive cell, the latest last."""
    texts = {file: _text_that_ran(file, {}) for file in (*_main_script(), reading.COMMAND_FILE)}
    texts |= {file: kept.text for file, kept in list(_kept.items())}
    texts |= {
        file: text
        for file in reading.interactive_files()
        if (text := reading.interactive_text(file))
    }
    return {file: text for file, text in texts.items() if text}


def _text_that_ran(file: str, sampled: Sampled) -> str | None:
    """Empty if it is unavailable, and None if the file has changed."""
    keys = [key for key in sampled if key[2]]
    if file == reading.COMMAND_FILE:
        return reading.command_code() or ""
    if kept := _kept.get(file):
        return kept.text if kept.text is None or _still_matches(file, kept.text, keys) else None
    if (text := reading.interactive_text(file)) is not None:
        return text
    text = reading.read(file)
    return (text or "") if text is None or _is_source_of(file, text, keys) else None


def _keep(file: str, is_being_loaded: bool) -> None:
    old, change_time = _kept.get(file), reading.change_time(file)
    if old and old.text and change_time in (old.change_time, None):
        return
    if (text := reading.interactive_text(file)) is not None:
        _kept[file] = _Snapshot(None, text)
        return
    if (text := reading.read(file)) is None:
        return
    if is_older_than_process(file) or (old and old.text == text):
        _kept[file] = _Snapshot(change_time, text)
    elif loaded := loaded_code(file):
        # After an edit the old text stands, until the module is loaded again.
        if not (old and old.text and compiles_to(old.text, loaded)):
            _kept[file] = _Snapshot(change_time, text if compiles_to(text, loaded) else None)
    elif old is None:
        _kept[file] = _Snapshot(change_time, text)
    elif is_being_loaded:
        _kept[file] = _Snapshot(change_time, None)


def _note_version(file: str) -> None:
    """Withdraws a file's text if the running recording has seen two versions of it."""
    kept = _kept.get(file)
    if kept is None or not _recording.wants_source or file in _recording.changed:
        return
    if kept.text is None or kept.text != _recording.texts.setdefault(file, kept.text):
        _recording.changed.add(file)
        payload = changed_payload(_recording.changed.copy())
        lib.jp_recorder_add(Tag.INFO, payload, len(payload))


def _add_if_sampled(place: tuple[str, int], kernel: _Kernel) -> None:
    if not _recording.wants_source:
        return
    file, first_line = encode_text(place[0]), place[1]
    for payload in kernel.payloads():
        lib.jp_recorder_add_if_sampled(file, first_line, Tag.EXCERPT, payload, len(payload))


def _place_of(code: CodeType) -> tuple[str, int]:
    return code.co_filename, code.co_firstlineno


def _kept_text(file: str) -> str:
    if file == reading.COMMAND_FILE:
        return reading.command_code() or ""
    return (file in _kept and _kept[file].text) or ""


def _main_script() -> list[str]:
    """The main script's `co_filename`, if there is one."""
    main = reading.own_attributes(sys.modules.get("__main__"))
    if isinstance(file := main.get("__file__"), str):
        return [file]
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    if script in ("", "-", "-c", "-m") or reading.change_time(script) is None:
        return []
    return [script if os.path.isabs(script) else os.path.join(os.getcwd(), script)]


def _still_matches(file: str, kept: str, sampled: Collection[CodeKey]) -> bool:
    """False if a file that was read early has been edited and loaded again since."""
    is_on_disk = reading.change_time(file) is not None
    if not sampled or not is_on_disk or reading.read(file) == kept:
        return True
    return compiles_to(kept, (), sampled)


def _is_source_of(file: str, text: str, sampled: Collection[CodeKey]) -> bool:
    # A template engine gives its Python code the name of the template.
    if is_older_than_process(file) and (file.endswith(".py") or not sampled):
        return True
    loaded = loaded_code(file)
    return bool(loaded or sampled) and compiles_to(text, loaded, sampled)


def _is_relative(file: str) -> bool:
    """Whether reading it depends on the working directory."""
    is_available = file in _kept or file == reading.COMMAND_FILE or reading.interactive_text(file)
    return not (os.path.isabs(file) or is_available)


def _has_changed_directory(directory: str) -> bool:
    try:
        return os.getcwd() != directory
    except OSError:
        return True
