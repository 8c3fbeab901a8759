"""The plugin's hooks, which exist only in a run that records."""

from collections import Counter, defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from jitprof import runtimes
from jitprof.errors import JitprofError, printable
from jitprof.integrations.pytest_plugin import baseline
from jitprof.integrations.pytest_plugin.recording import (
    BASELINE,
    DEFAULTS,
    FOLDER,
    RECORDING,
    Recording,
    Settings,
    recording_of,
)
from jitprof.profiling.lines import enable_lines

# Plain data, since it travels on the test's report from a worker of pytest-xdist.
Outcome = dict[str, list[str]]
_OUTCOME = pytest.StashKey[Outcome]()
_MOST_LINES = 20


class ProfiledRun:
    """Records each test, compares it with the baseline, and writes the summary."""

    def __init__(self, config: pytest.Config) -> None:
        option, here = config.option, config.invocation_params.dir
        self._folder: Path = (here / option.jitprof_dir).resolve()
        self._save_to, self._baseline = (
            (here / folder).resolve() if folder else None
            for folder in (option.jitprof_save, option.jitprof_compare)
        )
        self._fails_undecided: bool = option.jitprof_fail_undecided
        defaults = Settings(fail_over=option.jitprof_fail_over, rate=option.jitprof_rate)
        self._prepare(defaults)
        config.stash[FOLDER], config.stash[DEFAULTS] = self._folder, defaults
        config.stash[BASELINE] = self._baseline
        self._counts: Counter[str] = Counter()
        self._lines: list[str] = []
        self._tests_by_note: defaultdict[str, list[str]] = defaultdict(list)
        if not runtimes.wants_lines():  # for what is compiled in imports and fixtures
            enable_lines()

    def _prepare(self, defaults: Settings) -> None:
        if self._folder in (self._save_to, self._baseline):
            raise pytest.UsageError("jitprof: a baseline needs a folder apart from --jitprof-dir")
        if self._baseline and not self._baseline.is_dir():
            raise pytest.UsageError(
                f"jitprof: there is no baseline in {printable(str(self._baseline))}; "
                "make one with --jitprof-save"
            )
        try:
            defaults.check()
            for folder in filter(None, (self._folder, self._save_to)):
                folder.mkdir(parents=True, exist_ok=True)
        except (JitprofError, OSError) as error:
            raise pytest.UsageError(f"jitprof: {error}") from None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        recording = recording_of(item)
        fixture = getattr(item, "funcargs", {}).get("benchmark")
        if type(fixture).__module__.startswith("pytest_benchmark."):
            recording.count_calls_of(fixture)
        outcome = item.stash[_OUTCOME] = {"done": [], "lines": [], "notes": recording.notes}
        recording.start()
        try:
            result = yield
        finally:
            recording.stop()
            outcome["done"] += ["recorded"] * bool(recording.files)
            outcome["lines"] += (each._figures() for each in recording.results)
        self._compare(recording, outcome)
        is_undecided = "undecided" in outcome["done"]
        if not (is_undecided and self._save_to == self._baseline):  # it may be a regression
            self._save(recording, outcome)
        if is_undecided:  # a skip, so that no other plugin counts it as a pass
            pytest.skip(f"jitprof: {outcome['lines'][-1]}")
        return result

    def _compare(self, recording: Recording, outcome: Outcome) -> None:
        percent = recording.settings.fail_over
        if self._baseline is None or percent is None:
            return
        verdicts = [baseline.judge(file, self._baseline, percent) for file in recording.files]
        outcome["notes"] += (note for verdict in verdicts for note in verdict.notes)
        outcome["done"] += ["compared"] * any(verdict.is_compared for verdict in verdicts)
        if slower := [name for verdict in verdicts for name in verdict.slower]:
            done, headline = "slower", f"{', '.join(slower)} got more than {percent:g}% slower"
        elif reasons := [reason for verdict in verdicts for reason in verdict.undecided]:
            done, headline = "undecided", f"undecided at {percent:g}%: {'; '.join(reasons)}"
        else:
            return
        headline = printable(headline)
        outcome["done"].append(done)
        outcome["lines"].append(headline)
        if slower or self._fails_undecided:
            table = (line for verdict in verdicts for line in verdict.table)
            pytest.fail("\n".join([f"jitprof: {headline}", "", *table]), pytrace=False)

    def _save(self, recording: Recording, outcome: Outcome) -> None:
        if self._save_to is None or not recording.files:
            return
        try:
            for file in recording.files:
                baseline.save(file, self._save_to)
        except JitprofError as error:
            outcome["notes"].append(f"not saved: {error}")
        else:
            outcome["done"].append("saved")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if _OUTCOME in item.stash:
            report.jitprof = item.stash[_OUTCOME]
            del item.stash[_OUTCOME]
        if report.when == "teardown" and RECORDING in item.stash:
            del item.stash[RECORDING]  # items last as long as the run, and may be run again
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        if report.skipped and "undecided" in getattr(report, "jitprof", {}).get("done", ()):
            return "undecided", "U", "UNDECIDED"
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if outcome := getattr(report, "jitprof", None):
            self._counts.update(outcome["done"])
            self._lines += (f"{report.nodeid}: {line}" for line in outcome["lines"])
            for note in dict.fromkeys(outcome["notes"]):
                self._tests_by_note[note].append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        notes = [
            f"{tests[0]}{f' and {len(tests) - 1:,} more' * (len(tests) > 1)}: {note}"
            for note, tests in self._tests_by_note.items()
        ]
        terminalreporter.section("jitprof")
        for lines in (sorted(self._lines), notes):
            shown = lines if terminalreporter.verbosity > 0 else lines[:_MOST_LINES]
            for line in shown:
                terminalreporter.line(printable(line))
            if len(shown) < len(lines):
                terminalreporter.line(f"{len(lines) - len(shown):,} more; -v shows all")
        counts = self._counts
        totals = [f"{counts['recorded']:,} recorded in {self._folder}"]
        if self._baseline:
            totals.append(
                ", ".join(
                    f"{counts[each]:,} {each}" for each in ("compared", "slower", "undecided")
                )
            )
        if self._save_to:
            totals.append(f"{counts['saved']:,} saved in {self._save_to}")
        terminalreporter.line(printable("; ".join(totals)))
