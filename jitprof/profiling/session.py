"""One recording, from start to stop, in the profiled process. It imports as little as it can."""

import atexit
import errno
import gc
import io
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import NamedTuple

from jitprof import runtimes
from jitprof._native import ffi, lib
from jitprof.base import host, system
from jitprof.base.stopwatch import Stopwatch
from jitprof.errors import (
    FileAccessError,
    JitprofError,
    RecordingError,
    StateError,
    mark_as_warned,
    printable,
    warn_once,
)
from jitprof.profiling import exits, process_info, threads
from jitprof.profiling.finish import finish
from jitprof.recording import earlier
from jitprof.recording.constants import Tag
from jitprof.recording.ending import EXCEPTION_KEY, TIME_LIMIT_KEY
from jitprof.recording.family import CHILDREN_CPU_KEY, CPU_BEFORE_KEY, FAMILY_KEY, is_recording
from jitprof.recording.info import append_info
from jitprof.recording.rounds import UNQUEUED_KEY
from jitprof.sources import capture
from jitprof.symbols.libraries import import_library_reader

_LONGEST_LIMIT_NS = 2**63
_USER = "profiler"
_NO_NOTICE = "JITPROF_NO_NOTICE"

# The process's one session. `setdefault` claims it atomically, with no lock for a fork to copy.
_running: dict[str, "Session"] = {}


class Settings(NamedTuple):
    """The parameters of `Profiler` that a recording of a descendant inherits."""

    rate: int
    mode: str
    memory: bool
    source: bool
    arguments: bool


class Session:
    """A recording to `path`, which ends by itself after `seconds`. A process runs one at a time."""

    def __init__(
        self, path: str, settings: Settings, seconds: float | None = None, is_child: bool = False
    ) -> None:
        self.path = path
        self.absolute_path = os.path.join(process_info.working_directory(), path)
        self.settings = settings._replace(source=settings.source and capture.is_enabled)
        self.seconds = seconds
        self._limit_ns = 0 if seconds is None else int(min(seconds * 1e9 + 1, _LONGEST_LIMIT_NS))
        self._options = lib.JP_IN_WALL_MODE if settings.mode == "wall" else 0
        self._options |= lib.JP_IN_CHILD if is_child else 0
        self._options |= lib.JP_WITH_MEMORY if settings.memory else 0
        self._is_child = is_child
        self._has_recorder = False
        self.info: dict[str, str] = {}
        self.after_stop: list[Callable[[], None]] = []
        """Called last to first."""
        self.preempt: Callable[[], Callable[[], None]] | None = None
        """If set, it ends this session when another starts, and returns what resumes it."""
        self.before_exit: list[Callable[[], None]] = []
        """Called if the process leaves by `os._exit` or an exec, in place of `after_stop`."""
        self.earlier = earlier.Kept()
        """The earlier recording at this path, which was renamed to make room."""
        self.may_be_withdrawn = False
        """If set, the owner must commit or restore `earlier`."""
        self.stopwatch: Stopwatch | None = None
        """Times the starting thread. It is None in a child, and after a pause."""
        self._last_info: dict[str, str] = {}
        """Appended after the stop, since a time limit may have ended the recorder earlier."""
        self._children_before_ns = 0
        self.is_empty = False
        self.recording: bytes | None = None
        """The file as the stop left it; a later session may replace the file itself."""

    @property
    def is_running(self) -> bool:
        """False in a forked child, where the recording is still the parent's."""
        return _running.get("session") is self

    def start(self) -> None:
        """Raises `JitprofError`, with everything undone, if it cannot record."""
        other = _running.get("session")
        resume_other = other.preempt() if other and other.preempt else None
        if self.is_running or _running.setdefault("session", self) is not self:
            raise _start_error(lib.JP_ALREADY_RECORDING, self.path)
        try:
            self._start()
        except BaseException:
            if self._has_recorder:  # if not, any running recorder was started from C
                lib.jp_recorder_stop()
            self._leave()
            self.earlier.put_back()
            if resume_other:
                resume_other()
            raise
        if not self.may_be_withdrawn:
            self.earlier.commit()
        if resume_other:
            self.after_stop.append(resume_other)

    def stop(self) -> None:
        """Finish the file, if this is running. Raises `FileAccessError` if a write has failed."""
        if not self.is_running:
            return
        try:
            self._note_unqueued_time()
            threads.name_all()
            _add_info(runtimes.compiler_versions())
            _flush_perf_map()
        finally:
            result = lib.jp_recorder_stop()
            self._leave()
        try:
            if result:
                message = f"{self.path} ends early: {_cause(result)}"
                if lib.jp_recorder_has_warned():
                    mark_as_warned(message)
                raise FileAccessError(message)
            self.recording, self.is_empty = self._finish()
        finally:
            for clean_up in reversed(self.after_stop):
                clean_up()

    def pause(self) -> None:
        lib.jitprof_pause()
        self.stopwatch = None

    def resume(self) -> None:
        lib.jitprof_resume()

    def note_exception(self, error: BaseException) -> None:
        """Record that `error` is ending the profiled code. Call it before `stop`."""
        is_success = isinstance(error, SystemExit) and error.code in (None, 0)
        if self.is_running and not (is_success or isinstance(error, GeneratorExit)):
            self._last_info[EXCEPTION_KEY] = type(error).__name__

    def note_exit(self) -> None:
        """Have the process add its status and CPU time to this stopped recording as it exits."""
        if self.recording is not None:
            lib.jp_exit_record_to(os.fsencode(self.absolute_path))

    def _note_unqueued_time(self) -> None:
        if self.stopwatch and self.stopwatch.is_on_own_thread:
            lap = self.stopwatch.read()
            self._last_info[UNQUEUED_KEY] = str(lap.cpu_ns + lap.waited_ns)

    def _start(self) -> None:
        if "\0" in self.path:
            raise FileAccessError(f"cannot write {self.path!r}: a path cannot hold a null byte")
        if not self._is_child:
            _warn_of_untested_system()
        described = process_info.describe(self.settings.source, self.settings.arguments)
        info = self.info | described | self.info  # a search for the family reads only the first
        import_library_reader()
        runtimes.attach()
        self._keep_earlier()
        if self._limit_ns:
            info[TIME_LIMIT_KEY] = str(self._limit_ns)
        if self._is_child:
            info[CPU_BEFORE_KEY] = str(time.process_time_ns())
        else:
            self._children_before_ns = system.children_cpu_ns()
        path = os.fsencode(self.absolute_path)
        rate = self.settings.rate
        if result := lib.jp_recorder_start(path, rate, self._limit_ns, self._options):
            raise _start_error(result, self.path)
        self._has_recorder = True
        lib.jp_recorder_warn_on_failure(f"jitprof: {printable(self.path)} ends early: ".encode())
        _add_info(info)
        if self.settings.source:
            capture.start()
        threads.follow(_USER)
        exits.watch(self._finish_before_exit, waits_for_threads=self._is_child)
        if self.settings.memory:
            from jitprof.profiling.memory import tracking

            tracking.start(_USER)
        if not self._is_child:
            self.stopwatch = Stopwatch()

    def _keep_earlier(self) -> None:
        with suppress(FileNotFoundError, PermissionError):  # the recorder will say what is wrong
            if not is_recording(self.absolute_path) or system.is_being_recorded(self.absolute_path):
                return
        self.earlier = earlier.keep(self.absolute_path)

    def _finish(self) -> tuple[bytes, bool]:
        # Under a time limit, the later CPU time of followed children must not count.
        is_wanted = not self._is_child and not (self.seconds and FAMILY_KEY in self.info)
        spent_ns = system.children_cpu_ns() - self._children_before_ns if is_wanted else 0
        if spent_ns > 0:
            self._last_info[CHILDREN_CPU_KEY] = str(spent_ns)
        if is_recording(self.absolute_path):
            for key, value in self._last_info.items():
                append_info(self.absolute_path, key, value)
        return finish(self.absolute_path, self.settings.source)

    def _finish_before_exit(self) -> Callable[[], None] | None:
        """The recorder is suspended meanwhile, and resumes if an exec fails."""
        if self._is_child and self.preempt:
            return self.preempt()
        self._note_unqueued_time()
        self._last_info |= runtimes.compiler_versions()
        self.recording, _ = self._finish()
        for call in self.before_exit:
            call()
        return None

    def _leave(self) -> None:
        exits.unwatch()
        capture.stop()
        if self.settings.memory:
            from jitprof.profiling.memory import tracking

            tracking.stop(_USER)
        threads.unfollow(_USER)
        runtimes.detach()
        _running.clear()


def _warn_of_untested_system() -> None:
    if host.SYSTEM == "macos" and not os.environ.get(_NO_NOTICE):
        warn_once(
            "the macOS back end is compiled, never run: it may crash this program or give wrong "
            f"stacks ({_NO_NOTICE}=1 hides this notice)"
        )


def _flush_perf_map() -> None:
    """Flush the program's own perf map writers, whose entries would otherwise come too late."""
    if sys.platform == "linux" and os.path.exists(path := f"/tmp/perf-{os.getpid()}.map"):
        for each in gc.get_objects():
            if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                # It may be closed or detached, or the stop may have interrupted a write to it.
                with suppress(AttributeError, OSError, RuntimeError, ValueError):
                    if each.name == path:
                        each.flush()


def _add_info(info: dict[str, str]) -> None:
    for payload in process_info.payloads(info):
        lib.jp_recorder_add(Tag.INFO, payload, len(payload))


def _cause(result: int) -> str:
    return os.fsdecode(ffi.string(lib.jp_recorder_cause(result)))


def _start_error(result: int, path: str) -> JitprofError:
    if result == lib.JP_ALREADY_RECORDING:
        return StateError(_cause(result))
    if result in (lib.JP_NO_CLOCK, errno.ENOMEM, errno.EAGAIN):
        return StateError(f"cannot start sampling: {_cause(result)}")
    error = RecordingError if result == lib.JP_NOT_A_RECORDING else FileAccessError
    return error(f"cannot write {path}: {_cause(result)}")


def _uncaught_exception() -> BaseException | None:
    error = getattr(sys, "last_value", None)
    traceback = getattr(sys, "last_traceback", None)
    # pytest and debuggers set these too, for exceptions that they have caught.
    is_caught = isinstance(traceback, TracebackType) and traceback.tb_frame.f_back is not None
    return error if isinstance(error, BaseException) and not is_caught else None


def _stop_at_exit() -> None:
    """Handlers read the interpreter's structures, so they must stop before those are freed."""
    for session in list(_running.values()):
        if (uncaught := _uncaught_exception()) is not None:
            session.note_exception(uncaught)
        try:
            session.stop()
            session.note_exit()
        except JitprofError as error:
            warn_once(str(error))
    lib.jitprof_stop()  # a recording that was started from C


def _forget_parent() -> None:
    for session in list(_running.values()):
        session._leave()


atexit.register(_stop_at_exit)
host.register_at_fork(after_in_child=_forget_parent)
