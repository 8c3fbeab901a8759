"""Times with their variances, and confidence intervals for a difference between two sides."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import NormalDist, fmean

CONFIDENCE = 0.98
"""Of an interval. Noise alone puts it above zero once in a hundred times."""

_LEVEL = (1 + CONFIDENCE) / 2
Z = NormalDist().inv_cdf(_LEVEL)


@dataclass(slots=True)
class Measure:
    """The time of a function, a line or the whole in one run."""

    seconds: float = 0.0
    variance: float = 0.0
    """From sampling alone."""
    waiting: float = 0.0
    """The part of `seconds` in which the machine's speed plays no role."""
    interpreted: float = 0.0
    """The part of `seconds` in the interpreter itself."""
    by_round: Sequence[float] = ()
    """The parts of `seconds`, if the run has rounds."""

    def add(self, other: "Measure") -> None:
        self.seconds += other.seconds
        self.variance += other.variance
        self.waiting += other.waiting
        self.interpreted += other.interpreted
        if other.by_round:
            pairs = zip_longest(self.by_round, other.by_round, fillvalue=0.0)
            self.by_round = [mine + theirs for mine, theirs in pairs]


Series = Sequence[Measure]
"""A `Measure` for each run, the old runs first."""


def total(measures: Iterable[Measure]) -> Measure:
    result = Measure()
    for measure in measures:
        result.add(measure)
    return result


def mean(runs: Sequence[Measure]) -> Measure:
    """The mean time of some runs, with the sampling variance of that mean."""
    summed, count = total(runs), len(runs)
    return Measure(summed.seconds / count, summed.variance / count**2, summed.waiting / count)


def margin_by_spread(old: Sequence[float], new: Sequence[float]) -> float:
    """Half the interval for the difference of two means; 0 if there is only one value a side."""
    freedom = len(old) + len(new) - 2
    if not freedom:
        return 0.0
    pooled = (_squares(old) + _squares(new)) / freedom
    return student(freedom) * math.sqrt(pooled * (1 / len(old) + 1 / len(new)))


def _squares(values: Sequence[float]) -> float:
    centre = fmean(values)
    return sum((value - centre) ** 2 for value in values)


def student(freedom: int) -> float:
    """The quantile of Student's t: exact for 1 and 2, and then Fisher's series, within 0.5%."""
    if freedom == 1:
        return math.tan(math.pi * (_LEVEL - 0.5))
    if freedom == 2:
        return CONFIDENCE * math.sqrt(2 / (1 - CONFIDENCE**2))
    z = Z
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return math.fsum(term / freedom**power for power, term in enumerate(terms))
