"""Having V8 write a jitdump, which the core follows as it does any other.

V8 deletes the file as soon as it has opened it, and the core frees what it has read. V8 opens a new
one with the first context, and closes it with the last.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

from jitprof._native import lib
from jitprof.core.hooks import After, Patch, observe
from jitprof.errors import warn_on_failure, warn_once

_WARNING = "cannot follow V8, so JavaScript may show as unknown code"
_OLDEST_V8 = 14  # V8 drops all the flags after one that it does not know
_JITDUMP = "_ZN2v88internal13PerfJitLogger19perf_output_handle_E"
_PERF_MAP = "_ZN2v88internal15PerfBasicLogger19perf_output_handle_E"
_UNBUFFERED = 2  # _IONBF


def install(loader: ModuleType) -> None:
    if (library := loader._dll_handle) is None:
        observe(loader, "_build_dll_handle", _await_library, _WARNING)
    elif not (_stream(library, _JITDUMP) or _stream(library, _PERF_MAP)):
        warn_once(
            "V8 started before jitprof, so JavaScript shows as unknown code. Use `jitprof run`, "
            "or call jitprof.listen() before the first MiniRacer is made."
        )


def _await_library(*args: object, **kwargs: object) -> After:
    def wrap_library(library: Any, error: BaseException | None) -> None:
        if error is None:
            _Engine(library).install()

    return wrap_library


class _Engine:
    """Stands between mini-racer and three functions of its library."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._core = lib  # a context may outlive this module
        self._folder = _choose_folder()
        self._opening = threading.RLock()

    def install(self) -> None:
        version = self._library.mr_v8_version().decode()
        if int(version.partition(".")[0]) < _OLDEST_V8:
            raise RuntimeError(f"V8 {version} is too old; upgrade mini-racer")
        if not os.access("/tmp", os.W_OK):  # V8 would then print its log
            raise RuntimeError("/tmp is not writable")
        methods: dict[str, Callable[..., Any]] = {
            "mr_init_v8": self.start,
            "mr_init_context": self.open_context,
            "mr_free_context": self.close_context,
        }
        for name in methods:
            getattr(self._library, name)  # all of them, or none
        # Not `replace`, whose wrapper needs a module that may be emptied before a context is freed.
        for name, method in methods.items():
            Patch(self._library, name, partial(partial, method)).apply()

    def start(self, original: Callable[..., Any], flags: bytes, *rest: object) -> Any:
        with warn_on_failure(_WARNING):
            # The last flag wins, so the program's come last.
            flags = b" ".join([*map(os.fsencode, _flags_to_add(flags, self._folder)), flags])
        return original(flags, *rest)

    def open_context(self, original: Callable[..., Any], *args: object) -> Any:
        with self._opening:
            with warn_on_failure(_WARNING):
                os.mkdir(self._folder, 0o700)
            try:
                context = original(*args)
            finally:
                with suppress(OSError):
                    os.rmdir(self._folder)
        with warn_on_failure(_WARNING):
            # Unbuffered, since V8 otherwise delays its records until it has megabytes.
            if stream := _stream(self._library, _JITDUMP):
                ctypes.CDLL(None).setvbuf(stream, None, _UNBUFFERED, ctypes.c_size_t(0))
            self._core.jp_announced_expect_change()
            self._core.jp_announced_add_writer()
        return context

    def close_context(self, original: Callable[..., Any], *args: object) -> Any:
        self._core.jp_announced_expect_change()
        self._core.jp_announced_remove_writer()
        return original(*args)


def _flags_to_add(programs_flags: bytes, folder: str) -> list[str]:
    given = {
        flag.lstrip("-").partition("=")[0].replace("_", "-")
        for flag in os.fsdecode(programs_flags).split()
    }
    if given & {"jitless", "lite-mode"}:  # V8 would abort
        warn_once("V8 cannot name JavaScript functions while it runs with --jitless or --lite-mode")
        return []
    # Only Sparkplug's code tells which lines are a function's own, so it must come before Maglev's.
    flags = ["--perf-prof", "--interpreted-frames-native-stack", "--no-baseline-batch-compilation"]
    if "perf-prof" not in given:
        flags += [f"--perf-prof-path={folder}", "--perf-prof-delete-file"]
    if not any(flag == "prof" or flag.startswith(("log", "prof-")) for flag in given):
        flags += ["--no-logfile-per-isolate", "--logfile=+"]  # a file without a name
    return flags


def _choose_folder() -> str:
    """A name for a private folder. V8 maps its file as code, and splits its flags at spaces."""
    for parent in (os.environ.get("TMPDIR", ""), "/tmp", "/var/tmp", "/dev/shm"):
        is_usable = os.path.isabs(parent) and len(parent.split()) == 1
        if (
            is_usable
            and os.access(parent, os.W_OK)
            and not os.statvfs(parent).f_flag & os.ST_NOEXEC
        ):
            return os.path.join(parent, f"jitprof-v8-{os.urandom(8).hex()}")
    raise RuntimeError("no temporary folder may hold code; set TMPDIR to one that may")


def _stream(library: Any, symbol: str) -> ctypes.c_void_p | None:
    """One of V8's `FILE *`, if it is open."""
    stream = ctypes.c_void_p.in_dll(library, symbol)
    return stream if stream.value else None
