"""One recording, from start to stop, in the profiled process. It imports as little as it can."""

import atexit
import os
import sys

from jitprof import __version__, runtimes, threads
from jitprof._native import lib
from jitprof.errors import FileAccessError, JitprofError, RecordingError, StateError, warn_once
from jitprof.recording.finish import add_native_symbols
from jitprof.recording.format import Tag, pack_text

_LONGEST_LIMIT_NS = 2**63

# The process's one session. `setdefault` claims it atomically, with no lock for a fork to copy.
_running: dict[str, "Session"] = {}

lib.jp_cpython_install()


class Session:
    def __init__(
        self, path: str, rate: int, seconds: float | None = None, command: str | None = None
    ) -> None:
        self.path = path
        self.absolute_path = os.path.join(_working_directory(), path)
        self._rate = rate
        self._limit_ns = 0 if seconds is None else int(min(seconds * 1e9 + 1, _LONGEST_LIMIT_NS))
        self._command = command

    @property
    def is_running(self) -> bool:
        """False in a forked child, where the recording is still the parent's."""
        return _running.get("session") is self

    def start(self) -> None:
        if self.is_running or _running.setdefault("session", self) is not self:
            raise StateError("a profiler is already running in this process; stop it first")
        try:
            self._start()
        except BaseException:
            lib.jp_recorder_stop()
            self._leave()
            raise

    def stop(self) -> None:
        if not self.is_running:
            return
        try:
            threads.name_all()
        finally:
            result = lib.jp_recorder_stop()
            self._leave()
        if result:
            raise FileAccessError(f"{self.path} ends early: {os.strerror(abs(result))}")
        add_native_symbols(self.absolute_path)

    def _start(self) -> None:
        if "\0" in self.path:
            raise FileAccessError(f"cannot write {self.path!r}: a path cannot hold a null byte")
        info = {
            "jitprof": __version__,
            "python": sys.version.split()[0],
            "host": os.uname().nodename,
            "cpu": _cpu_name(),
            "command": self._command or " ".join(sys.orig_argv),
            "directory": _working_directory(),
        }
        runtimes.attach()
        result = lib.jp_recorder_start(os.fsencode(self.absolute_path), self._rate, self._limit_ns)
        if result:
            raise _refusal(result, self.path)
        info["interpreter_code"] = str(lib.jp_cpython_library_id())
        for key, value in info.items():
            payload = pack_text(key) + pack_text(value)
            lib.jp_recorder_add(Tag.INFO, payload, len(payload))
        threads.follow()

    def _leave(self) -> None:
        threads.unfollow()
        runtimes.detach()
        _running.clear()


def _refusal(result: int, path: str) -> JitprofError:
    if result == lib.JP_NOT_A_RECORDING:
        return RecordingError(f"{path} exists and is not a recording; choose another name")
    if result == lib.JP_ALREADY_RECORDING:
        return StateError("a profiler is already running in this process; stop it first")
    if result == lib.JP_NO_CLOCK:
        return StateError("cannot sample: this system gives no CPU timer, or no /proc/self/task")
    causes = {
        lib.JP_NOT_A_REGULAR_FILE: "it is not a regular file",
        lib.JP_FILE_IN_USE: "another process is recording to it",
    }
    return FileAccessError(f"cannot write {path}: {causes.get(result) or os.strerror(result)}")


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return ""


def _cpu_name() -> str:
    try:
        with open("/proc/cpuinfo", "rb") as lines:
            model = next((line for line in lines if line.startswith(b"model name")), b"")
    except OSError:
        model = b""
    return os.fsdecode(model.partition(b":")[2].strip()) or os.uname().machine


def _stop_at_exit() -> None:
    """Handlers read the interpreter's structures, so they must stop before those are freed."""
    for session in list(_running.values()):
        try:
            session.stop()
        except JitprofError as error:
            warn_once(str(error))


def _forget_parent() -> None:
    for session in list(_running.values()):
        session._leave()


atexit.register(_stop_at_exit)
os.register_at_fork(after_in_child=_forget_parent)
