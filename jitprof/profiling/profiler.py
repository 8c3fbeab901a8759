"""Profiling part of a program from inside it."""

import os

from jitprof.base.rates import DEFAULT_RATE, MODES, check_rate
from jitprof.errors import JitprofError, StateError, UsageError, warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from jitprof.model.profile import Profile
    from jitprof.profiling.callbacks import Callback
    from jitprof.profiling.children import Family
    from jitprof.profiling.session import Session


class Profiler:
    """Samples every thread of this process between `start` and `stop`, or inside a `with` block.

    The recording goes to `path`, and an earlier recording there is kept as `path~`. Without a
    path it is kept only as `profile`.
    `rate` is the number of samples per second of each thread's CPU time.
    In `mode` "wall", the time that threads wait counts too.
    With `memory=True` allocations are sampled too.
    With `subprocesses=True` the Python processes that it starts are recorded too.
    With `source=False` the recording holds no source text.
    With `arguments=True` it holds the command's arguments, and not just the program's name.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        rate: int = DEFAULT_RATE,
        mode: str = "cpu",
        memory: bool = False,
        subprocesses: bool = False,
        *,
        source: bool = True,
        arguments: bool = False,
    ) -> None:
        check_rate(rate)
        if mode not in MODES:
            raise UsageError(f'the mode must be "cpu" or "wall", not {mode!r}')
        self._path = None if path is None else os.fsdecode(path)
        switches = {"memory": bool(memory), "source": bool(source), "arguments": bool(arguments)}
        self._settings: dict[str, Any] = {"rate": int(rate), "mode": mode, **switches}
        self._title: str | None = None
        """Recorded as the command, in place of this process's command line."""
        self._subprocesses = bool(subprocesses)
        self._session: Session | None = None
        self._family: Family | None = None
        self._descendants: list[tuple[str, bytes]] = []
        self._profile: Profile | None = None
        self._callbacks: list[Callback] = []
        self._has_callback_thread = False

    def start(self) -> None:
        """Raises `JitprofError` if this process is recording already, or cannot write `path`."""
        from jitprof.profiling.session import Session, Settings

        if self._callbacks:
            __import__("jitprof.profiling.callbacks")  # now, or the import would be sampled
        # Descendants record for as long as this folder exists.
        folder = _temporary_folder() if self._path is None or self._subprocesses else ""
        path = os.path.join(folder, "profile.jitprof") if self._path is None else self._path
        pieces = path.split("{pid}") if self._subprocesses else [path]
        session = Session(str(os.getpid()).join(pieces), Settings(**self._settings))
        if self._title:
            session.info["command"] = self._title
        if folder:
            session.after_stop.append(lambda: _remove_folder(folder))
        try:
            family = None
            if self._subprocesses:
                from jitprof.profiling.children import Family

                family = Family(session, pieces, folder)
            session.start()
        except BaseException:
            if folder:
                _remove_folder(folder)
            raise
        self._session, self._family, self._descendants = session, family, []
        self._profile, self._has_callback_thread = None, False
        if family:
            session.after_stop.append(lambda: self._keep_descendants(family))
            family.follow()
        self._start_callbacks()

    def stop(self) -> None:
        """Does nothing if this profiler is not running."""
        if self._session is not None and self._session.is_running:
            self._session.stop()
        elif self._family is not None:
            self._family.leave()

    def pause(self) -> None:
        """Take no samples, of any thread, until `resume`. The time between counts nowhere."""
        self._running_session("pause").pause()

    def resume(self) -> None:
        """Sample again after `pause`."""
        self._running_session("resume").resume()

    def on_samples(self, callback: "Callback") -> "Callback":
        """Have `callback(stack)` called for each stack that was sampled since the last calls.

        The calls come from a thread of jitprof's, some ten times a second, and `stop` waits for
        the last. Returns `callback`, so this works as a decorator.
        """
        if not callable(callback):
            raise UsageError(f"on_samples needs a function, not {callback!r}")
        self._callbacks.append(callback)
        self._start_callbacks()
        return callback

    @property
    def profile(self) -> "Profile":
        """What the last run recorded."""
        from jitprof.loading.load import profile_of

        recordings = [self._recording(), *self._descendants]
        self._profile = self._profile or profile_of(recordings)
        return self._profile

    def __enter__(self) -> "Self":
        self.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and self._session is not None:
            self._session.note_exception(error)
        try:
            self.stop()
        except JitprofError as failure:
            if error is None:
                raise
            warn_once(str(failure))  # the program's own exception comes first

    def _recording(self) -> tuple[str, bytes]:
        session = self._session
        if session is None or session.is_running:
            raise StateError("there is no profile until the profiler has been started and stopped")
        if session.recording is None:
            raise StateError("there is no profile: the recording failed, or is another process's")
        return session.absolute_path, session.recording

    def _keep_descendants(self, family: "Family") -> None:
        from jitprof.recording.contents import read_file

        for path in family.files.of_descendants():
            try:
                self._descendants.append((path, read_file(path)))
            except JitprofError:
                continue  # it was empty, and its process has just removed it

    def _running_session(self, verb: str) -> "Session":
        if self._session is None or not self._session.is_running:
            raise StateError(f"cannot {verb} a profiler that is not running")
        return self._session

    def _start_callbacks(self) -> None:
        session = self._session
        if self._callbacks and session and session.is_running and not self._has_callback_thread:
            from jitprof.profiling.callbacks import CallbackThread

            self._has_callback_thread = True
            thread = CallbackThread(session.absolute_path, self._callbacks)
            session.after_stop.append(thread.finish)


def _temporary_folder() -> str:
    import tempfile

    return tempfile.mkdtemp(prefix="jitprof-")


def _remove_folder(folder: str) -> None:
    import shutil  # `tempfile` has loaded it

    # Under another name, no child can add a file while it is being emptied.
    try:
        os.rename(folder, f"{folder}.done")
    except OSError:  # it is gone or, on Windows, a child has a file open in it
        shutil.rmtree(folder, ignore_errors=True)
    else:
        shutil.rmtree(f"{folder}.done", ignore_errors=True)
