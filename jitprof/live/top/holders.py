"""The lines that hold most of a process's memory, polled on a background thread."""

import threading
import time
from collections.abc import Sequence

from jitprof.analysis.memory_sites import Site, sites
from jitprof.errors import JitprofError
from jitprof.live import client
from jitprof.loading.load import profile_of

_MOST_SITES = 50
_SHORTEST_INTERVAL_SECONDS = 2
# A large heap takes long to list, in the process too.
_INTERVAL_PER_WORK = 20


class Holders:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._sites: Sequence[Site] = ()
        self._due = 0.0
        self._thread = threading.Thread(daemon=True)

    def latest(self) -> Sequence[Site]:
        """The last result, which is empty unless the process tracks memory. It never blocks."""
        if time.monotonic() >= self._due and not self._thread.is_alive():
            self._thread = threading.Thread(target=self.refresh, daemon=True)
            self._thread.start()
        return self._sites

    def refresh(self) -> None:
        """Take a heap dump now, on this thread."""
        began = time.thread_time()
        try:
            profile = profile_of([(f"process {self._pid}", client.heap_dump(self._pid))])
            found = sites(profile, by="end_bytes")[:_MOST_SITES]
            self._sites = [site for site in found if site.end_bytes]
        except JitprofError:
            self._sites = ()
        work = time.thread_time() - began
        self._due = time.monotonic() + max(_SHORTEST_INTERVAL_SECONDS, _INTERVAL_PER_WORK * work)
