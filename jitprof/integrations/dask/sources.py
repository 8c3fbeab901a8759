"""The files whose code a client sends by value, which workers lack or have an old copy of."""

import sys
from collections.abc import Iterable

from jitprof.recording.contents import Contents
from jitprof.recording.source import SENT_FILE
from jitprof.sources import capture, reading
from jitprof.sources.excerpts import Sampled
from jitprof.sources.sampled_files import sampled_files
from jitprof.symbols.inlined_places import inlined_places


class ClientSources:
    def __init__(self, modules_by_value: Iterable[str], are_wanted: bool) -> None:
        """Files are read now, since they may be edited while the job runs."""
        self.are_wanted = are_wanted
        packages = tuple(f"{name}." for name in ("__main__", *modules_by_value))
        modules = [
            each for name, each in list(sys.modules.items()) if f"{name}.".startswith(packages)
        ]
        files = (reading.own_attributes(module).get("__file__") for module in modules)
        self._files = {file for file in files if isinstance(file, str)}
        for file in self._files:
            capture.remember(file)

    def files_in(self, contents: Contents) -> dict[str, Sampled]:
        """Those of the client's files that a worker has sampled."""
        found = sampled_files(contents, inlined_places(contents))
        own = {SENT_FILE, *self._files, *filter(reading.interactive_text, found)}
        return {file: sampled for file, sampled in found.items() if file in own}
