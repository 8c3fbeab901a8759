"""The biggest holders of a process's memory, asked for now and then without holding up the view."""

import threading
import time
from collections.abc import Sequence

from jitprof.analysis.memory_sites import Site, sites
from jitprof.errors import JitprofError
from jitprof.live import client
from jitprof.loading.load import profile_of

_MOST_SITES = 50
_SHORTEST_REST_SECONDS = 2
# A large heap takes long to list, in the process too.
_REST_PER_WORK = 20


class Holders:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._sites: Sequence[Site] = ()
        self._due = 0.0
        self._thread = threading.Thread(daemon=True)

    def latest(self) -> Sequence[Site]:
        """There are none unless the process tracks its memory."""
        if time.monotonic() >= self._due and not self._thread.is_alive():
            self._thread = threading.Thread(target=self.refresh, daemon=True)
            self._thread.start()
        return self._sites

    def refresh(self) -> None:
        began = time.thread_time()
        try:
            profile = profile_of([(f"process {self._pid}", client.holders(self._pid))])
            found = sites(profile, by="end_bytes")[:_MOST_SITES]
            self._sites = [site for site in found if site.end_bytes]
        except JitprofError:
            self._sites = ()
        work = time.thread_time() - began
        self._due = time.monotonic() + max(_SHORTEST_REST_SECONDS, _REST_PER_WORK * work)
