"""Profiling a stretch of a program from inside it."""

import os
from typing import TYPE_CHECKING, Self

from jitprof.errors import StateError, UsageError

if TYPE_CHECKING:
    from jitprof.model import Profile
    from jitprof.session import Session

# A prime, so that the samples do not fall in step with work that repeats each millisecond.
DEFAULT_RATE = 997
# A signal alone costs some 15 µs, which is a third of this rate's period.
HIGHEST_RATE = 20_000


def check_rate(rate: int) -> None:
    if isinstance(rate, bool) or not hasattr(rate, "__index__") or not 1 <= rate <= HIGHEST_RATE:
        raise UsageError(
            f"the rate must be a whole number from 1 to {HIGHEST_RATE} samples a second, "
            f"not {rate!r}"
        )


class Profiler:
    """Samples every thread of this process between `start` and `stop`, or inside a `with` block.

    The recording goes to `path`, which may be new or an earlier recording. Without a path it is
    kept only as `profile`. `rate` is the number of samples per second of each thread's CPU time.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        rate: int = DEFAULT_RATE,
        mode: str = "cpu",
    ) -> None:
        check_rate(rate)
        if mode != "cpu":
            raise UsageError(f'the mode must be "cpu", not {mode!r}')
        self._path = None if path is None else os.fsdecode(path)
        self._rate = int(rate)
        self._session: Session | None = None
        self._profile: Profile | None = None

    def start(self) -> None:
        """Raises if a profiler is running in this process already."""
        from jitprof.session import Session

        path = _temporary_file() if self._path is None else self._path
        session = Session(path, self._rate)
        try:
            session.start()
        except BaseException:
            if self._path is None:
                os.unlink(path)
            raise
        self._session, self._profile = session, None

    def stop(self) -> None:
        """Does nothing if this profiler is not running."""
        session = self._session
        if session is None or not session.is_running:
            return
        try:
            session.stop()
        finally:
            if self._path is None:
                self._load(session)
                os.unlink(session.path)

    @property
    def profile(self) -> "Profile":
        """What the last run recorded."""
        if self._session is None or self._session.is_running:
            raise StateError("there is no profile until the profiler has been started and stopped")
        return self._profile or self._load(self._session)

    def _load(self, session: "Session") -> "Profile":
        from jitprof.recording.load import load

        self._profile = load(session.absolute_path)
        return self._profile

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def _temporary_file() -> str:
    import tempfile

    descriptor, path = tempfile.mkstemp(suffix=".jitprof")
    os.close(descriptor)
    return path
