"""Opening this process to `jitprof dump`, `top` and `attach`. It imports as little as it can."""

import atexit
import os
import sys

from jitprof import runtimes
from jitprof._native import ffi, lib
from jitprof.base import host
from jitprof.errors import StateError
from jitprof.profiling import process_info, threads
from jitprof.recording.constants import Tag
from jitprof.sources import capture

_USER = "listener"
# The keys of the records that each stream starts with. Those below are threads' ids.
_FIRST_INFO_KEY = 2**32


class _state:
    info: dict[str, str] | None = None
    """None unless this process listens."""
    tracks_memory = False
    is_permanent = False
    """Whether the program itself has asked for it."""


def listen(*, memory: bool = False, lines: bool = True) -> None:
    """Let this process's owner reach it with `jitprof dump`, `top` and `attach`, until it ends.

    Nothing is sampled until a client asks. With `memory`, allocations are tracked from now on, for
    `dump --memory`. With `lines`, what Numba compiles from now on gets source lines.
    """
    _state.is_permanent = True
    start()
    if lines and not runtimes.wants_lines():
        runtimes.choices.recompiles_cached = True
    if lines:
        runtimes.attach("lines")
    if memory:
        _track_memory()


def is_listening() -> bool:
    """Whether this process has its control channel open."""
    return _state.info is not None


def start(keeps_arguments: bool = False) -> None:
    """Listen, unless this process does already. Raises StateError if it cannot."""
    if is_listening():
        return
    runtimes.attach(_USER)
    _state.info = process_info.describe(capture.is_enabled, keeps_arguments)
    try:
        _open(_state.info)
    except BaseException:
        stop()
        raise


def start_for_run(keeps_arguments: bool, memory: bool) -> None:
    """Listen under `jitprof run`.

    A forked child drops the recording but goes on listening, so it is the listener that must ask
    for lines and memory.
    """
    start(keeps_arguments)
    runtimes.attach("lines")
    if memory:
        _track_memory()


def stop() -> None:
    """Close the channel. It must precede finalization: clients' samples read the interpreter."""
    lib.jp_control_stop()
    _state.info = None
    if _state.tracks_memory:
        from jitprof.profiling.memory import tracking

        tracking.stop(_USER)
        _state.tracks_memory = False
    threads.unfollow(_USER)
    runtimes.detach(_USER)


def _track_memory() -> None:
    from jitprof.profiling.memory import tracking

    tracking.start(_USER)
    _state.tracks_memory = True


def stop_unless_permanent() -> None:
    """Stop, unless the program itself has called `listen`."""
    if not _state.is_permanent:
        stop()


def _open(info: dict[str, str]) -> None:
    for key, payload in enumerate(process_info.payloads(info), _FIRST_INFO_KEY):
        lib.jp_streams_set_record(key, Tag.INFO, payload, len(payload))
    threads.follow(_USER)
    if result := lib.jp_control_start():
        cause = os.fsdecode(ffi.string(lib.jp_recorder_cause(result)))
        raise StateError(f"cannot listen {_address()}: {cause}")


def _address() -> str:
    if sys.platform == "win32":
        return rf"on \\.\pipe\jitprof-{os.getpid()}"
    return f"in /tmp/jitprof-{os.geteuid()}"


def _listen_in_child() -> None:
    # `subprocess` runs these hooks only for a `preexec_fn`, on its way to an exec.
    if _state.info and host.forking_module() != "subprocess":
        try:
            _open(_state.info)
            if _state.tracks_memory:
                _track_memory()
        except StateError:
            stop()


atexit.register(stop)
host.register_at_fork(after_in_child=_listen_in_child)
