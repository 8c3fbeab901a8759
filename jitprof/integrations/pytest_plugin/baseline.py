"""Comparing a test's recording with the one of the same name in a baseline."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jitprof.analysis.comparison import gate
from jitprof.analysis.comparison.result import Change
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.errors import FileAccessError, JitprofError
from jitprof.loading.load import load
from jitprof.model.profile import Profile
from jitprof.reports.views.comparison import ComparisonView

_FEWEST_SAMPLES = 10
_SHORTEST_TEST_SECONDS = 0.05


class Verdict(NamedTuple):
    is_compared: bool
    notes: Sequence[str] = ()
    slower: Sequence[str] = ()
    """The names of the functions that regressed."""
    undecided: Sequence[str] = ()
    """If there is no verdict, what is uncertain and what would decide it."""
    table: Sequence[str] = ()


def judge(file: Path, baseline: Path, percent: float) -> Verdict:
    """By the rule of `jitprof diff --fail-over`. A baseline that cannot be read decides nothing."""
    earlier = baseline / file.name
    if not os.path.exists(earlier):
        return Verdict(False, ["not compared: the baseline does not have it"])
    try:
        tallies = Tallies([load(earlier)], [load(file)])
        if not tallies.is_per_call and all(map(_is_too_short, tallies.originals)):
            return Verdict(False, ["not compared: too short"])
        comparison, judgement = gate.judge(tallies, percent)
    except JitprofError as error:
        return Verdict(False, undecided=[f"{error}; save the baseline again"])
    reasons = [*map(_short_text, judgement.undecided), *judgement.advice]
    drawn = () if judgement.verdict == "pass" else ComparisonView(comparison).draw(None)
    table = [line.plain for line in drawn]
    # Without its count, this warning takes one line of the summary for all tests.
    notes = [
        re.sub(r"^\w+: (too few samples) \(\d+\)", r"\1", each) for each in comparison.warnings
    ]
    return Verdict(True, notes, [each.name for each in judgement.failures], reasons, table)


def save(file: Path, baseline: Path) -> None:
    """Copy a recording into the baseline folder, atomically. Raises `FileAccessError`."""
    draft = baseline / f"{file.name}.{os.getpid()}.part"
    try:
        shutil.copyfile(file, draft)
        draft.replace(baseline / file.name)
    except OSError as error:
        raise FileAccessError(f"cannot write to {baseline}: {error.strerror}") from None


def _is_too_short(profile: Profile) -> bool:
    """At a low rate a long test has few samples too, but that one is undecided."""
    is_whole = all(run.finished for run in profile._runs)
    seconds = profile.seconds + profile.unsampled_seconds
    return is_whole and profile.samples < _FEWEST_SAMPLES and seconds < _SHORTEST_TEST_SECONDS


def _short_text(change: Change) -> str:
    if not change.old_seconds:
        return f"{change.name} has no samples in the baseline"
    return f"{change.name} {change.percent:+.0f}% +-{change.margin / change.old_seconds:.0%}"
