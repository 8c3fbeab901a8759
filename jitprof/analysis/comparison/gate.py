"""Whether the new runs are slower than a threshold allows: pass, fail or undecided."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from jitprof.analysis.comparison.compare import comparison_of
from jitprof.analysis.comparison.conditions import incomparable, missing_time
from jitprof.analysis.comparison.drift import Machine
from jitprof.analysis.comparison.growth import unsampled_growth
from jitprof.analysis.comparison.intervals import CONFIDENCE, Z, student
from jitprof.analysis.comparison.result import Change, Comparison
from jitprof.analysis.comparison.tallies import Tallies

GATED_SHARE = 0.05

# With a margin of this share of the threshold, unchanged code passes nearly always.
_DECISIVE_MARGIN = 0.45
_WIDEST_MARGIN = 0.8
_FINEST_THRESHOLD = 0.01
_FEWEST_RUNS, _MOST_RUNS = 5, 1000


@dataclass(frozen=True)
class More:
    """What to record, on each side, for a verdict."""

    runs: int
    times_as_long: int
    """How much longer each run must be, or have more samples, than it was."""


@dataclass(frozen=True)
class Judgement:
    """Its fields are part of the JSON of `jitprof diff`."""

    fail_over: float | None = None
    verdict: Literal["pass", "fail", "undecided"] | None = None
    failures: Sequence[Change] = ()
    undecided: Sequence[Change] = ()
    """What may or may not be over the threshold."""
    more: More | None = None
    advice: Sequence[str] = ()
    """For an undecided verdict: what would decide it."""


def judge(tallies: Tallies, percent: float, absolute: bool = False) -> tuple[Comparison, Judgement]:
    """Judge each function with `GATED_SHARE` of the new time, and the sum of all functions.

    One fails if it is significantly slower, and its estimate is over `percent`. It passes if its
    whole interval is within `percent`. The verdict is "pass" only if all of them pass.
    """
    comparison = comparison_of(tallies, absolute)
    old, new = tallies.old, tallies.new
    if advice := list(incomparable(old, new)):
        return comparison, Judgement(percent, "undecided", advice=advice)
    hot = [each for each in comparison.functions if (each.share or 0) >= GATED_SHARE]
    gated = [*hot, comparison.total]
    # A Bonferroni correction: noise alone fails any of them as rarely as it would fail one.
    widening = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / 2 / len(gated)) / Z
    if failures := [each for each in gated if _fails(each, percent, widening)]:
        return comparison, Judgement(percent, "fail", _named(failures, comparison))
    advice = [
        *missing_time(old, new),
        *unsampled_growth(tallies, comparison.total, percent, GATED_SHARE),
    ]
    undecided = [each for each in gated if not _passes(each, percent)]
    if not undecided:
        return comparison, Judgement(percent, "undecided" if advice else "pass", advice=advice)
    more = None
    if differences := list(_different_conditions(Machine(old, new, absolute))):
        advice += differences
    else:
        needs = [_more_for(each, percent, len(old), len(new)) for each in undecided]
        more = More(max(each.runs for each in needs), max(each.times_as_long for each in needs))
        advice.append(_advice_for(more, min(len(old), len(new))))
    return comparison, Judgement(
        percent, "undecided", (), _named(undecided, comparison), more, advice
    )


def _fails(change: Change, percent: float, widening: float) -> bool:
    is_over = change.percent is None or change.percent > percent
    return is_over and change.change_seconds > widening * change.margin


def _passes(change: Change, percent: float) -> bool:
    return percent == math.inf or change.interval[1] <= percent / 100 * change.old_seconds


def _named(changes: Sequence[Change], comparison: Comparison) -> list[Change]:
    """The sum is named only if no function explains it."""
    return [each for each in changes if each is not comparison.total] or list(changes)


def _different_conditions(machine: Machine) -> Iterator[str]:
    if not machine.has_one_cpu:
        yield "record both sides on the same model of CPU"
    if not machine.has_one_rate:
        yield "record both sides at the same rate"


def _more_for(change: Change, percent: float, old_runs: int, new_runs: int) -> More:
    """Longer runs narrow a part of the margin. The rest takes more runs, whose spread shows."""
    allowed = max(percent / 100, _FINEST_THRESHOLD) * change.old_seconds
    if not change.old_seconds:  # a new function fails once its time is significant
        allowed = change.new_seconds or change.margin
    # A change that is near the threshold needs a narrower margin than it has, whatever that is.
    target = min(_DECISIVE_MARGIN * allowed, change.margin / math.sqrt(2))
    least = change.least_margin_seconds
    shrinking = math.sqrt(max(0.0, change.margin**2 - least**2))
    runs, freedom = min(old_runs, new_runs), old_runs + new_runs - 2
    if shrinking > target and math.hypot(least, target) <= _WIDEST_MARGIN * allowed:
        return More(runs, math.ceil((shrinking / target) ** 2))
    # With one run a side the least margin is an allowance, and the spread is yet to be seen.
    scale = math.sqrt(1 / old_runs + 1 / new_runs)
    between = least / student(freedom) / scale if freedom else 0.0
    within = shrinking / Z / scale
    for more in range(max(_FEWEST_RUNS, runs + 1), _MOST_RUNS):
        deviation = target / student(2 * more - 2) / math.sqrt(2 / more)
        if between < _WIDEST_MARGIN * deviation:
            return More(more, max(1, math.ceil(within**2 / (deviation**2 - between**2))))
    return More(_MOST_RUNS, 1)


def _advice_for(more: More, runs: int) -> str:
    longer = f"about {more.times_as_long:,} times as long"
    if more.runs <= runs:
        return f"record {longer} on each side"
    each = f", each {longer}" if more.times_as_long > 1 else ""
    return f"record {more.runs:,} runs a side, alternating old and new{each}"
