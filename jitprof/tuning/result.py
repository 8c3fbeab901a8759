"""What tuning a kernel found. The fields are the JSON of `jitprof tune`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rich.text import Text

from jitprof.analysis.findings.finding import Finding
from jitprof.analysis.places import place
from jitprof.base.wording import duration
from jitprof.reports.layout import text
from jitprof.reports.tables import Column, numeric_columns, table
from jitprof.reports.views.findings import draw_findings, wrapped

Verdict = Literal["faster", "no gain", "differs", "failed", "crashed", "timed out"]


@dataclass(frozen=True)
class Trial:
    """One set of rewrites, checked and timed against the original."""

    rewrites: Sequence[str]
    verdict: Verdict
    gain: float | None
    """How many times as fast it is. None if it was not timed."""
    margin: float | None
    """How much lower the gain may be, at 95% confidence."""
    problem: str | None
    assumptions: Sequence[str]


@dataclass(frozen=True, repr=False)
class Tuning:
    """The result of `tune` for one kernel."""

    name: str
    file: str
    line: int
    seconds: float | None = None
    """Of one call, before any rewrite."""
    findings: Sequence[Finding] = ()
    trials: Sequence[Trial] = ()
    rewrites: Sequence[str] = ()
    """Those of the patch."""
    speedup: float = 1.0
    assumptions: Sequence[str] = ()
    patch: str = ""
    left_alone: str | None = None
    """Why nothing was tried, or nothing could be kept."""

    def draw(self, width: int | None) -> Iterator[Text]:
        timing = f"  {duration(self.seconds)} a call" if self.seconds else ""
        where = place(self.file, self.line, None)
        yield Text.assemble(text(self.name, "bold"), text(f"  {where}{timing}", "dim"))
        if causes := [each for each in self.findings if each.cause]:
            yield text("Shares are of the time of a call", "dim")
            yield from draw_findings(causes, width)
        if self.trials:
            yield Text()
            columns = [*numeric_columns("gain", "margin"), Column("verdict"), Column("rewrites")]
            titles, *rows = table(columns, list(map(_row, self.trials)), width)
            yield titles
            for row, trial in zip(rows, self.trials, strict=True):
                yield row
                yield from wrapped(trial.problem or "", width, "dim", " " * titles.plain.index("v"))
            yield Text()
        style = "bold green" if self.rewrites else "yellow"
        yield from wrapped(self.verdict, width, style, "")
        for each in self.assumptions:
            yield from wrapped(f"- {each}", width, "", "  ")

    @property
    def verdict(self) -> str:
        """The outcome, as one sentence."""
        if self.left_alone:
            return f"It was left alone because {self.left_alone}."
        if not self.rewrites:
            return "Nothing helps: no rewrite is both right and faster."
        gain = f"{self.speedup:.1f} times as fast" if self.speedup > 1 else "A quicker start"
        return f"{gain}, with {', '.join(self.rewrites)}."

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(f"{self}\n\n{self.patch}".rstrip())

    def __str__(self) -> str:
        return "\n".join(line.plain for line in self.draw(None))

    def __repr__(self) -> str:
        return f"<Tuning of {text(self.name).plain}: {self.speedup:.1f} times as fast>"


def _row(trial: Trial) -> list[Text]:
    style = {"faster": "green", "no gain": "dim"}.get(trial.verdict, "yellow")
    return [
        text("" if trial.gain is None else f"{trial.gain:.2f}x", style),
        text("" if trial.margin is None else f"{trial.margin:.2f}", "dim"),
        text(trial.verdict, style),
        text(" + ".join(trial.rewrites)),
    ]
