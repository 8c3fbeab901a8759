"""The self time of each function and line, run by run."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from jitprof.analysis.comparison.calls import (
    FEWEST_ROUNDS,
    calls_in,
    counted_stacks,
    rounds_in,
    seconds_by_round,
)
from jitprof.analysis.comparison.intervals import Measure, Series, total
from jitprof.analysis.comparison.matching import Matching, Occurrence
from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, POOL_FRAMES, fold, fold_stack
from jitprof.errors import UsageError
from jitprof.loading.foreign.imported import check_units
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, Stack, function_key

APART = (IMPORTING, COMPILING, ADAPTING, *POOL_FRAMES.values())

LineKey = tuple[int, Hashable]


class Tallies:
    """Both sides' times by function and line. Each profile is one run, not yet folded.

    Times are per call if every run counted its calls. Functions go by `matching`'s numbers.
    Raises `UsageError` if a side is empty, or if the runs' units differ.
    """

    def __init__(self, old: Sequence[Profile], new: Sequence[Profile], folded: bool = True) -> None:
        if not (old and new):
            raise UsageError(f"there is no {'new' if old else 'old'} run to compare")
        self.old, self.new, self.originals = old, new, [*old, *new]
        check_units(run for profile in (*old, *new) for run in profile._runs)
        self.first_new, self._folded = len(old), folded
        calls = [calls_in(profile) for profile in self.originals]
        self.is_per_call = all(calls)
        self.units = calls if self.is_per_call else [1] * len(calls)
        self.functions: defaultdict[int, Series] = defaultdict(self._empty_series)
        self.lines: defaultdict[LineKey, Series] = defaultdict(self._empty_series)
        self.apart: defaultdict[Frame, Series] = defaultdict(self._empty_series)
        self.whole = self._empty_series()
        """All but what is `apart`."""
        self.line_places: dict[LineKey, tuple[Occurrence, int | None]] = {}
        self.without_lines: set[int] = set()
        """Functions that have time but no lines in some run, so that their lines cannot compare."""
        counted = [replace(each, stacks=counted_stacks(each)) for each in self.originals]
        self.runs = list(map(fold, counted)) if folded else counted
        self.matching = Matching(self.runs, self.first_new)
        for run in (*range(self.first_new, len(self.runs)), *range(self.first_new)):
            self._count(run, counted[run].stacks)
            if len(rounds_in(self.originals[run])) >= FEWEST_ROUNDS:
                self._allow_for_known_sum(run)

    @property
    def least_variance(self) -> float:
        """That of one sample: a function with none in a run may still have taken that long."""
        return max(
            (_sample_seconds(profile) / units) ** 2
            for profile, units in zip(self.runs, self.units, strict=True)
        )

    def _count(self, run: int, stacks: Sequence[Stack]) -> None:
        profile, units = self.originals[run], self.units[run]
        by_round, frames = seconds_by_round(profile), profile._tree.frames
        # Native code's time is its caller's: `sin` does not get slower, it gets called more.
        callers = profile._tree.innermost(lambda frame: frame.kind != "native")
        by_owner: defaultdict[Frame, Measure] = defaultdict(Measure)
        for stack in stacks:
            measure, folded = _measure(stack, profile, units), fold_stack(stack)
            measure.by_round = [each / units for each in by_round.get(id(stack), ())]
            if folded._leaf in APART:
                self.apart[folded._leaf][run].add(measure)
            elif self._folded:
                caller = frames[callers[folded._node] or folded._node]
                by_owner[folded._leaf if caller.kind == "unknown" else caller].add(measure)
            else:
                by_owner[stack._leaf].add(measure)
        has_lines: defaultdict[int, bool] = defaultdict(bool)
        for frame, measure in by_owner.items():
            occurrence = Occurrence(run, function_key(frame))
            number = self.matching.numbers[occurrence]
            has_lines[number] |= frame.line is not None
            line = number, self.matching.line_key(occurrence, frame.line)
            self.line_places.setdefault(line, (occurrence, frame.line))
            for series in (self.whole, self.functions[number], self.lines[line]):
                series[run].add(measure)
        self.without_lines.update(number for number, has in has_lines.items() if not has)

    def _allow_for_known_sum(self, run: int) -> None:
        """The clock measured the whole, so sampling leaves only each part's share uncertain.

        This is only for runs whose rounds show how the whole varies: a short one varies widely.
        """
        profile, units = self.originals[run], self.units[run]
        whole = total(_measure(each, profile, units) for each in profile.stacks if each.samples)
        tables = self.functions.values(), self.lines.values(), self.apart.values(), [self.whole]
        for part in (series[run] for table in tables for series in table):
            share, rest = part.seconds / (whole.seconds or 1), whole.variance - part.variance
            part.variance = part.variance * (1 - share) ** 2 + max(0.0, rest) * share**2

    def _empty_series(self) -> Series:
        return [Measure() for _ in self.units]


def _measure(stack: Stack, profile: Profile, units: float) -> Measure:
    """Samples count as independent draws, so a few heavy ones say less than many light ones."""
    seconds, weight = stack.seconds / units, stack.seconds / stack.samples
    if not profile._is_wait(stack):
        interpreted = seconds if stack.state == "interpreter" else 0.0
        return Measure(seconds, seconds * weight / units, interpreted=interpreted)
    # A long wait is one heavy sample, but the clock has measured it.
    return Measure(seconds, seconds * min(weight, _period(profile)) / units, seconds)


def _sample_seconds(profile: Profile) -> float:
    if profile._has_waits or not profile.samples:
        return _period(profile)
    return profile.seconds / profile.samples


def _period(profile: Profile) -> float:
    return 1 / max(1, min((run.rate for run in profile._runs), default=1))
