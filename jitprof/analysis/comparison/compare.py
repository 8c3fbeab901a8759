"""Comparing two sets of runs."""

from collections.abc import Iterable, Iterator
from typing import Any

from jitprof.analysis.comparison.conditions import warnings_on
from jitprof.analysis.comparison.drift import Machine
from jitprof.analysis.comparison.intervals import CONFIDENCE, Measure, Series, mean
from jitprof.analysis.comparison.result import Change, Comparison, Verdict
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.model.stacks import FunctionKey, function_key

_ALL = FunctionKey("[all functions]", "virtual", None, None, None)


def comparison_of(tallies: Tallies, absolute: bool = False) -> Comparison:
    """The change of each function and line. With `absolute`, the machine's drift is not removed."""
    matching, least, old, new = tallies.matching, tallies.least_variance, tallies.old, tallies.new
    machine = Machine(old, new, absolute)

    def change_of(function: FunctionKey, series: Series, **fields: Any) -> Change:
        before, after, drift, margin, least_margin = machine.estimate(series, least)
        by = after / drift - before
        verdict: Verdict = "slower" if by > margin else "faster" if by < -margin else "noise"
        percent = 100 * by / before if before else None if after else 0.0
        interval = by - margin, by + margin
        fields |= {"percent": percent, "verdict": verdict, "unit": new[0].unit}
        return Change(*function, before, after, drift, by, interval, least_margin, **fields)

    functions, lines, whole = [], [], mean(tallies.whole[len(old) :])
    for number, series in tallies.functions.items():
        share = _share(mean(series[len(old) :]), whole)
        functions.append(change_of(matching.shown(number), series, share=share))
    for key, series in tallies.lines.items():
        occurrence, line = tallies.line_places[key]
        if line is not None and key[0] not in tallies.without_lines:
            source = matching.line_text(occurrence, line)
            lines.append(change_of(occurrence.function, series, line=line, source=source))
    apart = [change_of(function_key(frame), series) for frame, series in tallies.apart.items()]
    return Comparison(
        old_runs=len(old),
        new_runs=len(new),
        per_call=tallies.is_per_call,
        confidence=CONFIDENCE,
        total=change_of(_ALL, tallies.whole),
        functions=_ranked(functions),
        lines=_ranked(lines),
        apart=_ranked(apart),
        notes=list(_notes(len(old), len(new), machine, absolute)),
        warnings=list(warnings_on(old, new)),
    )


def _share(part: Measure, whole: Measure) -> float:
    """In wall mode, many idle threads must not make a hot function look small."""
    running, all_running = part.seconds - part.waiting, whole.seconds - whole.waiting
    return max(part.seconds / (whole.seconds or 1), running / (all_running or 1))


def _ranked(changes: Iterable[Change]) -> list[Change]:
    """Real changes by their size, then the rest by their time."""
    return sorted(
        changes,
        key=lambda each: (
            (1, -max(each.old_seconds, each.new_seconds))
            if each.verdict == "noise"
            else (0, -abs(each.change_seconds))
        ),
    )


def _notes(old_runs: int, new_runs: int, machine: Machine, absolute: bool) -> Iterator[str]:
    interval = f"Noise is a {CONFIDENCE:.0%} interval"
    if old_runs > 1 or new_runs > 1:
        yield f"{interval}, from the spread between runs, and never less than that within them."
        if 1 in (old_runs, new_runs):
            yield "The side with one run is taken to vary as much as the other."
    elif absolute:
        yield f"{interval}. With one recording a side, only the noise within a run is known."
    else:
        yield f"{interval}. With one recording a side, it includes an allowance for how runs vary."
        yield "Give several a side to measure that."
    if machine.is_measured:
        yield "Drift is the machine's, measured on reference work, and left out of the change."
    elif not absolute:
        yield "The machine's drift is unknown: only benchmarks and tests time reference work."
