"""The source text of another process, checked mostly by the files' modification times."""

import os

from jitprof.live.transport import origin_of
from jitprof.recording.constants import Tag
from jitprof.recording.contents import Contents
from jitprof.recording.format import pack_record
from jitprof.recording.info import number_in
from jitprof.recording.source import STARTED_KEY, changed_payload
from jitprof.runtimes import is_compiler_source
from jitprof.sources import reading
from jitprof.sources.excerpts import Sampled, excerpt_records
from jitprof.sources.freshness import compiles_to
from jitprof.sources.sampled_files import sampled_files
from jitprof.symbols.inlined_places import inlined_places


class RemoteSource:
    """Create it while the process lives. It can still be used after the process has ended."""

    def __init__(self, pid: int) -> None:
        self._origin = origin_of(pid)
        self.command_code = reading.command_code(list(self._origin.command))

    def text_of(self, contents: Contents, file: str) -> str | None:
        """All of a file, unless it may differ from what the process loaded."""
        if not os.path.isabs(file):
            return None
        text = reading.read(self._path_of(file))
        sampled = sampled_files(contents, ()).get(file, {})
        return text if text and self._is_unchanged(contents, file, text, sampled) else None

    def records(self, contents: Contents) -> bytes:
        """Records with the text of what was sampled, and the names of files that have changed."""
        records, changed = [], set()
        has_moved = self._origin.directory != contents.info.get("directory")
        files = sampled_files(contents, inlined_places(contents), is_compiler_source)
        for file, sampled in files.items():
            is_template = any(table for _, _, table in sampled) and not file.endswith(".py")
            if file == reading.COMMAND_FILE:
                records += excerpt_records(file, self.command_code, sampled)
            elif is_template or (has_moved and not os.path.isabs(file)):
                continue  # the code may only be named after it, or be another file's
            elif (text := reading.read(self._path_of(file))) is not None:
                if self._is_unchanged(contents, file, text, sampled):
                    records += excerpt_records(file, text, sampled)
                else:
                    changed.add(file)
        if changed:
            records.append(pack_record(Tag.INFO, changed_payload(changed)))
        return b"".join(records)

    def _path_of(self, file: str) -> str:
        return self._origin.root + os.path.join(self._origin.directory, file)

    def _is_unchanged(self, contents: Contents, file: str, text: str, sampled: Sampled) -> bool:
        changed = reading.change_time(self._path_of(file))
        if changed is None:
            return False
        # A fork records when its program began. The system forgets that when the parent ends.
        if started_ns := number_in(contents.info.get(STARTED_KEY, "")):
            return changed < started_ns
        if changed < self._origin.started:
            return True
        layouts = [key for key in sampled if key[2]]
        return changed < self._origin.forked and bool(layouts) and compiles_to(text, (), layouts)
