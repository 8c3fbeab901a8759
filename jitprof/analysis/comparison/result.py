"""A comparison. Its fields are the JSON of `jitprof diff`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from jitprof.analysis.places import place
from jitprof.model.profile import Unit
from jitprof.model.stacks import Kind

Verdict = Literal["slower", "faster", "noise"]

_NOTABLE_DRIFT = 0.005
_UNITS = ((0.1, 1.0, "s"), (1e-4, 1e3, "ms"), (1e-7, 1e6, "us"), (0.0, 1e9, "ns"))


@dataclass(frozen=True)
class Change:
    """Self time before and after, as a mean per run or per call."""

    name: str
    kind: Kind
    file: str | None
    first_line: int | None
    library: str | None
    old_seconds: float
    new_seconds: float
    drift: float
    """How many times as long the machine is taken to need for the same work in the new runs."""
    change_seconds: float
    """`new_seconds / drift - old_seconds`."""
    interval: tuple[float, float]
    """The confidence interval of `change_seconds`."""
    least_margin_seconds: float
    """What would remain of half the interval, however long these runs were."""
    percent: float | None
    """None if it had no time before."""
    verdict: Verdict
    share: float | None = None
    """A function's part of the new time, or of the new time not spent waiting if that is more."""
    line: int | None = None
    source: str | None = None
    unit: Unit = "seconds"

    @property
    def margin(self) -> float:
        return self.interval[1] - self.change_seconds

    @property
    def has_drift(self) -> bool:
        return abs(self.drift - 1) > _NOTABLE_DRIFT

    @property
    def location(self) -> str:
        return place(self.file, self.line or self.first_line, self.library)

    def __str__(self) -> str:
        scale, unit = scale_for(max(self.old_seconds, self.new_seconds), self.unit)
        low, high = (f"{each * scale:+.3f}" for each in self.interval)
        where = f" ({self.location})" if self.location else ""
        how = "is new" if self.percent is None else f"changed by {self.percent:+.0f}%"
        drift = f", after a drift of {self.drift - 1:+.0%}" if self.has_drift else ""
        return (
            f"{self.name}{where} {how}: {self.old_seconds * scale:.3f} {unit} to "
            f"{self.new_seconds * scale:.3f} {unit} (interval {low} to {high}{drift})"
        )


@dataclass(frozen=True)
class Comparison:
    old_runs: int
    new_runs: int
    per_call: bool
    confidence: float
    total: Change
    """Of all functions, without what is `apart`."""
    functions: Sequence[Change]
    lines: Sequence[Change]
    apart: Sequence[Change]
    """Imports, compiles, jitprof's own work and the overhead of thread pools."""
    notes: Sequence[str]
    warnings: Sequence[str]
    omitted_functions: int = 0
    omitted_lines: int = 0

    def abridged(self, rows: int | None) -> "Comparison":
        """With only that many functions and lines, for display. The gate needs every row."""
        functions, lines = self.functions[:rows], self.lines[:rows]
        return replace(
            self,
            functions=functions,
            lines=lines,
            omitted_functions=self.omitted_functions + len(self.functions) - len(functions),
            omitted_lines=self.omitted_lines + len(self.lines) - len(lines),
        )


def scale_for(seconds: float, unit: Unit) -> tuple[float, str]:
    """The factor and the name of the unit in which `seconds` reads best."""
    if unit == "count":
        return 1.0, "counts"
    return next((scale, name) for least, scale, name in _UNITS if seconds >= least)
