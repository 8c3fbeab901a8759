"""The recordings of one test."""

import hashlib
import math
import re
import shutil
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from jitprof.base.rates import DEFAULT_RATE, HIGHEST_RATE
from jitprof.errors import JitprofError, UsageError
from jitprof.harness import benchmark as harness
from jitprof.harness.recording import append_calls
from jitprof.harness.result import Benchmark
from jitprof.harness.rounds import RoundCounter
from jitprof.profiling.profiler import Profiler
from jitprof.recording.contents import read_file, start_of
from jitprof.recording.rounds import Round

_LONGEST_STEM = 120


class Settings(NamedTuple):
    """The marker's keywords."""

    record: bool = True
    fail_over: float | None = None
    rate: int | None = None
    mode: str = "cpu"

    def check(self) -> None:
        Profiler(None, DEFAULT_RATE if self.rate is None else self.rate, self.mode)
        percent: Any = self.fail_over
        if percent is not None and not (
            isinstance(percent, Real) and 0 <= float(percent) <= math.inf
        ):
            raise UsageError(f"the threshold must be a percentage from 0 up, not {percent!r}")


FOLDER = pytest.StashKey[Path]()
BASELINE = pytest.StashKey[Path | None]()
DEFAULTS = pytest.StashKey[Settings]()


class Recording:
    """One recording of the test's whole call or, if it has benchmarks, one of each."""

    def __init__(self, item: pytest.Item) -> None:
        self.settings = _settings_of(item)
        self.folder = item.config.stash.get(FOLDER, None) if self.settings.record else None
        self.files: list[Path] = []
        self.results: list[Benchmark] = []
        self.notes: list[str] = []
        self._stem = file_stem(item.nodeid)
        self._profiler: Profiler | None = None
        self._baseline = item.config.stash.get(BASELINE, None)
        self._calls, self._counter = 0, RoundCounter()

    def start(self) -> None:
        if self.folder is None or self.results:
            return
        profiler = Profiler(self._next_file(), self._rate() or DEFAULT_RATE, self.settings.mode)
        try:
            profiler.start()
        except JitprofError as error:
            self.notes.append(f"not recorded: {error}")
            return
        assert profiler._session is not None
        profiler._session.preempt = self._preempt
        self._profiler, self._calls, self._counter = profiler, 0, RoundCounter()

    def stop(self, keep: bool = True) -> None:
        profiler, self._profiler = self._profiler, None
        if profiler is None:
            return
        file = self._next_file()
        rounds = self._last_rounds() if keep else []  # before the stop, which is not the test's
        try:
            profiler.stop()
            if keep:
                append_calls(str(file), self._calls, rounds)
        except JitprofError as error:
            self.notes.append(f"not recorded: {error}")
            return
        if keep:
            self.files.append(file)
        else:
            file.unlink(missing_ok=True)

    def benchmark(self, function: Callable[..., Any], /, *args: Any, **options: Any) -> Benchmark:
        __tracebackhide__ = True
        self.stop(keep=self._calls > 0)
        options = {"rate": self._rate(), "mode": self.settings.mode, **options}
        file = None if self.folder is None else self._next_file()
        if options.get("path") is None:
            options["path"] = file
        if file:
            file.unlink(missing_ok=True)
        result = harness.benchmark(function, *args, **options)
        self.results.append(result)
        if file and result._recorded.path is None:
            self.notes.append("not recorded: another profiler is running")
        elif file and result._recorded.path:
            if options["path"] != file:
                shutil.copyfile(result._recorded.path, file)
            self.files.append(file)
        return result

    def count_calls_of(self, fixture: Any) -> None:
        """pytest-benchmark calls as often as fits its time, and reports only some of the calls."""
        make_runner = getattr(fixture, "_make_runner", None)
        if make_runner is None:
            self.notes.append("cannot count the calls of this version of pytest-benchmark")
            return

        def make_counting_runner(*args: Any, **kwargs: Any) -> Any:
            runner = make_runner(*args, **kwargs)

            def counting_runner(loops: Any, *args: Any, **kwargs: Any) -> Any:
                calls = len(loops) if loops else 1
                self._calls += calls
                result = runner(loops, *args, **kwargs)
                if self._profiler:
                    self._counter.add(calls)
                return result

            if self._profiler and not self._calls:  # what came before is the test's set-up
                self.stop(keep=False)
                self.start()
            return counting_runner

        fixture._make_runner = make_counting_runner

    def _last_rounds(self) -> list[Round]:
        if not self._calls:  # the whole test is one round
            self._counter.add(1)
        return self._counter.finish()

    def _rate(self) -> int | None:
        """Unless one is chosen, that of the baseline: sampling adds to the time it measures."""
        if self.settings.rate is not None or self.folder is None or self._baseline is None:
            return self.settings.rate
        earlier = str(self._baseline / self._next_file().name)
        try:
            return min(start_of(read_file(earlier), earlier).rate, HIGHEST_RATE)
        except JitprofError:  # the comparison reports it
            return None

    def _preempt(self) -> Callable[[], None]:
        self.stop(keep=False)
        self.notes.append("not recorded: it starts a profiler of its own")
        return lambda: None

    def _next_file(self) -> Path:
        assert self.folder is not None
        number = f".{len(self.files) + 1}" if self.files else ""
        return self.folder / f"{self._stem}{number}.jitprof"


RECORDING = pytest.StashKey[Recording]()


def recording_of(item: pytest.Item) -> Recording:
    """The test's recording, created on first use. A bad marker fails the test."""
    if RECORDING not in item.stash:
        item.stash[RECORDING] = Recording(item)
    return item.stash[RECORDING]


def file_stem(test_id: str) -> str:
    """A file name for a test. Its digest separates ids that would otherwise get the same one."""
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", test_id)[-_LONGEST_STEM:].strip("-")
    return f"{readable or 'test'}-{hashlib.sha256(ascii(test_id).encode()).hexdigest()[:12]}"


def _settings_of(item: pytest.Item) -> Settings:
    settings = item.config.stash.get(DEFAULTS, Settings())
    try:
        for marker in reversed(list(item.iter_markers("jitprof"))):
            if marker.args or not marker.kwargs.keys() <= set(Settings._fields):
                raise UsageError(f"it takes only the keywords {', '.join(Settings._fields)}")
            settings = settings._replace(**marker.kwargs)
        settings.check()
    except UsageError as error:
        raise pytest.fail.Exception(f"the jitprof marker: {error}", pytrace=False) from None
    return settings
