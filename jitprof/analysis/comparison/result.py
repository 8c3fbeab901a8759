"""A comparison, and how it is drawn. Its fields are the JSON of `jitprof diff`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rich.text import Text

from jitprof.analysis.places import place
from jitprof.model.profile import Kind, Unit
from jitprof.reports.layout import Column, coloured, counted, omission, table, text

Verdict = Literal["slower", "faster", "noise"]

_STYLES = {"slower": "red", "faster": "green", "noise": "dim"}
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
    """Of `change_seconds`."""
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
        scale, unit = _unit(max(self.old_seconds, self.new_seconds), self.unit)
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
    """Imports, compiles and the chores of thread pools."""
    notes: Sequence[str]
    warnings: Sequence[str]
    omitted_functions: int = 0
    omitted_lines: int = 0

    def abridged(self, rows: int | None) -> "Comparison":
        """For showing only: the gate needs every row."""
        functions, lines = self.functions[:rows], self.lines[:rows]
        return replace(
            self,
            functions=functions,
            lines=lines,
            omitted_functions=self.omitted_functions + len(self.functions) - len(functions),
            omitted_lines=self.omitted_lines + len(self.lines) - len(lines),
        )

    def draw(self, width: int | None) -> Iterator[Text]:
        largest = max(max(each.old_seconds, each.new_seconds) for each in (self.total, *self.apart))
        scale, unit = _unit(largest or 1.0, self.total.unit)
        what = f"time in {unit}" if self.total.unit == "seconds" else unit
        yield text(
            f"Self {what} per {'call' if self.per_call else 'run'}, of "
            f"{counted(self.old_runs, 'old run')} and {counted(self.new_runs, 'new run')}",
            "bold",
        )
        yield text("")
        yield from self._table([self.total, *self.functions], "function", scale, width)
        yield from omission(self.omitted_functions, "function")
        if changed := [line for line in self.lines if line.verdict != "noise"]:
            yield from (text(""), text("Lines that changed", "bold"))
            yield from self._table(changed, "line", scale, width)
            yield from omission(self.omitted_lines * (changed[-1] is self.lines[-1]), "line")
        if self.apart:
            yield from (text(""), text("Compared apart; these fail nothing", "bold"))
            yield from self._table(self.apart, "work", scale, width)
        yield text("")
        yield from (text(note, "dim") for note in self.notes)
        yield from (text(f"Warning: {warning}", "yellow") for warning in self.warnings)

    def _table(
        self, changes: Sequence[Change], subject: str, scale: float, width: int | None
    ) -> Iterator[Text]:
        has_drift = any(change.has_drift for change in changes)
        titles = ["old", "new", *["drift"] * has_drift, "change", "", "noise"]
        columns = [Column(title, numeric=True) for title in titles]
        columns += [Column("verdict", numeric=True), Column(subject)]
        columns.append(Column("location" * (subject != "work"), cut_from_left=True))
        return table(columns, [_row(change, scale, has_drift) for change in changes], width)


def _row(change: Change, scale: float, has_drift: bool) -> list[Text]:
    style = _STYLES[change.verdict]
    drift = text(f"{change.drift - 1:+.0%}" if change.has_drift else "", "dim")
    percent = "new" if change.percent is None else f"{change.percent:+.0f}%"
    return [
        text(f"{change.old_seconds * scale:.3f}"),
        text(f"{change.new_seconds * scale:.3f}"),
        *[drift] * has_drift,
        text(f"{change.change_seconds * scale:+.3f}", style),
        text(percent if change.new_seconds or not change.old_seconds else "gone", style),
        text(f"+-{change.margin * scale:.3f}", "dim"),
        text(change.verdict, style),
        coloured(change.source or change.name, change.kind),
        text(change.location, "dim"),
    ]


def _unit(seconds: float, unit: Unit) -> tuple[float, str]:
    if unit == "count":
        return 1.0, "counts"
    return next((scale, name) for least, scale, name in _UNITS if seconds >= least)
