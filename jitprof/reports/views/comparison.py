"""The tables of `jitprof diff`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.comparison.result import Change, Comparison, scale_for
from jitprof.base.wording import counted
from jitprof.reports.layout import coloured, text
from jitprof.reports.tables import Column, numeric_columns, omission, table

_STYLES = {"slower": "red", "faster": "green", "noise": "dim"}


@dataclass(frozen=True)
class ComparisonView:
    """Draws a comparison. Its JSON is that of the `Comparison` itself."""

    comparison: Comparison

    def draw(self, width: int | None) -> Iterator[Text]:
        result = self.comparison
        largest = max(
            max(each.old_seconds, each.new_seconds) for each in (result.total, *result.apart)
        )
        scale, unit = scale_for(largest or 1.0, result.total.unit)
        what = f"time in {unit}" if result.total.unit == "seconds" else unit
        yield text(
            f"Self {what} per {'call' if result.per_call else 'run'}, of "
            f"{counted(result.old_runs, 'old run')} and {counted(result.new_runs, 'new run')}",
            "bold",
        )
        yield text("")
        yield from self._table([result.total, *result.functions], "function", scale, width)
        yield from omission(result.omitted_functions, "function")
        if changed := [line for line in result.lines if line.verdict != "noise"]:
            yield from (text(""), text("Lines that changed", "bold"))
            yield from self._table(changed, "line", scale, width)
            yield from omission(result.omitted_lines * (changed[-1] is result.lines[-1]), "line")
        if result.apart:
            yield from (text(""), text("Compared apart; these fail nothing", "bold"))
            yield from self._table(result.apart, "work", scale, width)
        yield text("")
        yield from (text(note, "dim") for note in result.notes)
        yield from (text(f"Warning: {warning}", "yellow") for warning in result.warnings)

    def _table(
        self, changes: Sequence[Change], subject: str, scale: float, width: int | None
    ) -> Iterator[Text]:
        has_drift = any(change.has_drift for change in changes)
        titles = ["old", "new", *["drift"] * has_drift, "change", "", "noise"]
        columns = [*numeric_columns(*titles, "verdict"), Column(subject)]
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
