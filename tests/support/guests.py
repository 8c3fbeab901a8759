"""Looking at the guest frames that C has pushed."""

import ctypes

import jitprof


def guests_seen_by(function):
    seen = []

    @ctypes.CFUNCTYPE(None)
    def look():
        frames = jitprof.dump_stack()
        seen.append([frame.name for frame in frames if frame.kind in ("virtual", "unknown")])

    function(look)
    return seen
