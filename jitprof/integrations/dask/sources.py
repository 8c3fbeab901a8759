"""The files whose code a client sends by value, which workers lack or have an old copy of."""

import sys
from collections.abc import Iterable

from jitprof.recording.constants import Tag
from jitprof.recording.contents import Contents
from jitprof.recording.format import HEADER_SIZE, Fields, pack_record
from jitprof.recording.framing import Records
from jitprof.recording.source import SENT_FILE, changed_files, changed_payload
from jitprof.sources import capture, reading
from jitprof.sources.sampled_files import sampled_files
from jitprof.symbols.inlined_places import inlined_places


class ClientSources:
    def __init__(self, modules_by_value: Iterable[str], are_wanted: bool) -> None:
        """Files are read now, since they may be edited while the job runs."""
        self._are_wanted = are_wanted
        packages = tuple(f"{name}." for name in ("__main__", *modules_by_value))
        modules = [
            each for name, each in list(sys.modules.items()) if f"{name}.".startswith(packages)
        ]
        files = (reading.own_attributes(module).get("__file__") for module in modules)
        self._files = {file for file in files if isinstance(file, str)}
        for file in self._files:
            capture.remember(file)

    def added_to(self, data: bytes, contents: Contents) -> bytes:
        """A worker's recording with the client's text, in place of its own copy of those files."""
        found = sampled_files(contents, inlined_places(contents))
        # Older cloudpickles send a file's own name along, and not `SENT_FILE`.
        own = found.keys() & {SENT_FILE, *self._files, *filter(reading.interactive_text, found)}
        if own & contents.sources.keys():
            data = data[:HEADER_SIZE] + b"".join(
                pack_record(tag, bytes(payload))
                for tag, payload in Records(data, HEADER_SIZE)
                if tag != Tag.EXCERPT or Fields(payload).text() not in own
            )
        files = {file: sampled for file, sampled in found.items() if file in own}
        data += capture.records_from_own_files(contents, files, self._are_wanted)
        if (changed := changed_files(contents.info)) & own:
            data += pack_record(Tag.INFO, changed_payload(changed - own))
        return data
