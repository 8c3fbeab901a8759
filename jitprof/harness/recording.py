"""Recording a benchmark in phases: the first call, the warm-up and the timed calls."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from jitprof import runtimes
from jitprof._native import lib
from jitprof.errors import UsageError, warn_once
from jitprof.model.profile import Profile
from jitprof.profiling import session
from jitprof.profiling.profiler import Profiler
from jitprof.recording.compiles import Compile, Trait
from jitprof.recording.contents import parse, read_file, start_of
from jitprof.recording.info import append_records, info_record
from jitprof.recording.rounds import CALLS_KEY, Round, rounds_record


class Recorded(NamedTuple):
    """The first two are computed on demand, or an outer profiler would record that work."""

    compile_seconds: Callable[[], float]
    profile: Callable[[], Profile]
    path: str | None = None


class OwnRecorder:
    """Each phase is a recording, which replaces the one before."""

    def __init__(self, profiler: Profiler, path: str | None) -> None:
        self._profiler, self._path = profiler, path
        self.saves_file = path is not None
        self._compile_seconds = 0.0

    @contextmanager
    def phase(self) -> Iterator[None]:
        if self._path is not None and self._profiler._session is not None:
            with suppress(FileNotFoundError):
                os.unlink(self._path)  # so that FILE~ stays the user's, and not the last phase
        with self._profiler:
            yield
        path, data = self._profiler._recording()
        self._compile_seconds += _programs_seconds(parse(data, path).compiles)

    def finish(self, calls: int, rounds: Sequence[Round]) -> Recorded:
        if self._path is not None:
            append_calls(self._path, calls, rounds)
        return Recorded(lambda: self._compile_seconds, lambda: self._profiler.profile, self._path)


class BorrowedRecorder:
    """Each phase is a range of time in the recording of a profiler that was running already."""

    saves_file = False

    def __init__(self, path: str) -> None:
        self._path = path
        self._first_ns = self._start_ns = self._end_ns = time.time_ns()

    @contextmanager
    def phase(self) -> Iterator[None]:
        self._start_ns = time.time_ns()
        yield
        self._end_ns = time.time_ns()

    def finish(self, calls: int, rounds: Sequence[Round]) -> Recorded:
        lib.jp_background_suspend()  # which writes out all that it has
        lib.jp_background_resume()
        data = read_file(self._path)
        return Recorded(lambda: self._compile_seconds(data), lambda: self._profile(data))

    def _compile_seconds(self, data: bytes) -> float:
        compiles = parse(data, self._path).compiles
        return _programs_seconds(
            each for each in compiles if self._first_ns <= each.started_ns <= self._end_ns
        )

    def _profile(self, data: bytes) -> Profile:
        from jitprof.loading.load import profile_of
        from jitprof.model.selection import Selection

        origin = start_of(data, self._path).wall_ns
        selection = Selection((self._start_ns - origin) * 1e-9, (self._end_ns - origin) * 1e-9)
        try:
            return profile_of([(self._path, data)], selection)
        except UsageError:  # no sample lies in the range
            return Profile(())


@contextmanager
def recorder_for(
    path: str | os.PathLike[str] | None, rate: int, mode: str
) -> Iterator[OwnRecorder | BorrowedRecorder]:
    """A recorder with its own profiler or, if one is running already, with that one."""
    # The function may change the working directory between two phases.
    file = None if path is None else os.path.abspath(os.fsdecode(path))
    profiler = Profiler(file, rate, mode)
    outer = session._running.get("session")
    if outer and not outer.preempt:
        if file is not None:
            warn_once("a benchmark writes no file of its own while another profiler is running")
        yield BorrowedRecorder(outer.absolute_path)
        return
    # The warm-up can afford a recompile for lines, unless the user has chosen otherwise.
    chosen = runtimes.choices.recompiles_cached
    runtimes.choices.recompiles_cached = chosen or not runtimes.wants_lines()
    try:
        yield OwnRecorder(profiler, file)
    finally:
        runtimes.choices.recompiles_cached = chosen


def append_calls(path: str, calls: int, rounds: Sequence[Round]) -> None:
    """Append to a finished recording its rounds and, unless it is 0, its number of calls."""
    records = rounds_record(rounds) if rounds else b""
    records += info_record(CALLS_KEY, str(calls)) if calls else b""
    append_records(path, records)


def _programs_seconds(compiles: Iterable[Compile]) -> float:
    return sum((each.seconds for each in compiles if Trait.OWN_RECOMPILE not in each.traits), 0.0)
