"""The result of a benchmark."""

import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jitprof.base.wording import duration
from jitprof.errors import UsageError, printable

if TYPE_CHECKING:
    from jitprof.harness.recording import Recorded
    from jitprof.model.profile import Profile


@dataclass(frozen=True, repr=False, eq=False)
class Benchmark:
    """The result of `benchmark`. All call times are seconds per call, in wall time."""

    name: str
    times: tuple[float, ...]
    """In order. Short calls are timed in batches, and each of these is then a batch's mean."""
    calls: int
    """How many calls `times` and `profile` stand for."""
    mean: float
    value: Any
    """What the first call returned."""
    _recorded: "Recorded"

    @cached_property
    def compile_seconds(self) -> float:
        """CPU time in Numba's compiler and cache, without jitprof's own recompile for lines."""
        return self._recorded.compile_seconds()

    @cached_property
    def profile(self) -> "Profile":
        """Of the timed calls alone."""
        return self._recorded.profile()

    @property
    def min(self) -> float:
        return min(self.times)

    @property
    def max(self) -> float:
        return max(self.times)

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    @property
    def stdev(self) -> float:
        return statistics.stdev(self.times) if len(self.times) > 1 else 0.0

    def quantile(self, share: float) -> float:
        """The time that this share of `times` stays within, interpolated."""
        if not 0 <= share <= 1:
            raise UsageError(f"a quantile must be from 0 to 1, not {share!r}")
        ordered = sorted(self.times)
        index, part = divmod(share * (len(ordered) - 1), 1)
        below = ordered[int(index)]
        return below + part * (ordered[int(index) + 1] - below) if part else below

    def __repr__(self) -> str:
        return f"<Benchmark of {printable(self.name)}: {self._figures()}>"

    def _figures(self) -> str:
        compiling = f", {duration(self.compile_seconds)} compiling" if self.compile_seconds else ""
        return (
            f"median {duration(self.median)}, "
            f"quartiles {duration(self.quantile(0.25))} to {duration(self.quantile(0.75))}, "
            f"{self.calls:,} call{'s' * (self.calls != 1)}{compiling}"
        )
