"""The files whose code a client sends by value, which workers lack or have an old copy of."""

import sys
from collections.abc import Iterable

from jitprof import sources
from jitprof.recording.contents import Contents
from jitprof.recording.sampled_files import sampled_files
from jitprof.source_files import reading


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
            sources.remember(file)

    def files_in(self, contents: Contents) -> set[str]:
        """Those that a worker has sampled under their own names, and whose text is wanted."""
        sampled = sampled_files(contents) if self.are_wanted else ()
        return {file for file in sampled if file in self._files or reading.typed_text(file)}
