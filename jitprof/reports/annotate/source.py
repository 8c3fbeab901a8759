"""Annotated source: the hottest functions, with each line's share of the time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from rich.text import Text

from jitprof.analysis.findings.collect import advice_by_line
from jitprof.analysis.findings.finding import Finding
from jitprof.analysis.options import Options
from jitprof.analysis.places import path_in_library
from jitprof.analysis.source_text import SourceFile, Sources
from jitprof.base.wording import counted
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, FunctionKey
from jitprof.reports.annotate import layout
from jitprof.reports.annotate.layout import NOTABLE_SHARE, USUAL_FUNCTIONS
from jitprof.reports.annotate.times import Callee, FunctionTimes, Subject, times_by_line
from jitprof.reports.layout import text, with_unit
from jitprof.reports.passes import largest_first
from jitprof.reports.shares import TimedFunction, Times, WithShares, base_of
from jitprof.reports.views.findings import finding_lines
from jitprof.runtimes.lookup import runtime_of_code
from jitprof.runtimes.table import Runtime

_MOST_CALLEES = 2
_NO_LINES = {
    "native": "native code has no lines here; `report --function` shows the lines that call it",
    "jit": "this code has no lines: its compiler gave none; --asm shows its instructions, if"
    " they were recorded",
    "virtual": "it has no lines: a zone takes none, and a guest sets them with jitprof_set_line",
}


@dataclass(frozen=True)
class SourceLine:
    line: int | None
    """None for the time that has no line."""
    text: str | None
    self_seconds: float
    total_seconds: float
    run_self_seconds: float
    run_total_seconds: float
    callees: Sequence[Callee]
    elided: bool
    findings: Sequence[Finding] = ()
    """Those on this line that have advice."""


@dataclass(frozen=True)
class AnnotatedFunction(TimedFunction):
    signature: str | None
    note: str | None
    """Why it has no lines, or no text."""
    lines: Sequence[SourceLine]

    def draw(self, view: WithShares, width: int | None) -> Iterator[Text]:
        yield layout.heading(self, self.signature, view)
        yield from layout.note_lines(self.note)
        if not self.lines:
            return
        digits = max(len("line"), *(len(str(each.line or "")) for each in self.lines))
        yield layout.share_titles() + text(f"  {'line':>{digits}}", "dim")
        texts = layout.source_lines(
            [each.text or "" for each in self.lines], self.file, bool(width)
        )
        rows = zip(self.lines, texts, strict=True)
        for is_elided, group in groupby(rows, lambda row: row[0].elided):
            if is_elided:
                yield self._elision([line for line, _ in group], digits, view)
            else:
                last = None
                for line, source in group:
                    if last and line.text and line.line and line.line > last + 1:
                        yield text(f"{'...':>{layout.SHARES_WIDTH + 2 + digits}}", "dim")
                    last = line.line
                    yield layout.fitted(self._row(line, source, digits, view), width)
                    yield from finding_lines(line.findings, width, layout.SHARES_WIDTH + 4 + digits)

    def _row(self, line: SourceLine, source: Text, digits: int, view: WithShares) -> Text:
        calls = ", ".join(self._calls(line.callees[:_MOST_CALLEES], view))
        times = line.run_self_seconds, line.run_total_seconds
        return Text.assemble(
            layout.shares(*times, self.run_total_seconds, view.run_seconds),
            text(f"  {line.line or '?':>{digits}}  ", "dim"),
            source if line.line else text("(no line)", "dim"),
            text("(text not recorded)" if line.line and self._lacks(line) else "", "dim"),
            text(f"   -> {calls}" if calls else "", "dim italic"),
        )

    def _calls(self, callees: Sequence[Callee], view: WithShares) -> Iterator[str]:
        for each in callees:
            if each.run_seconds and each.run_seconds >= NOTABLE_SHARE * self.run_total_seconds:
                yield f"{each.name} {view.share(each.run_seconds)}"
            elif not each.run_seconds and each.seconds >= NOTABLE_SHARE * self.total_seconds:
                yield f"{each.name} {with_unit(each.seconds, view.unit)}"

    def _lacks(self, line: SourceLine) -> bool:
        """Where no line has text, the note says so once."""
        return line.text is None and self.note is None

    def _elision(self, lines: Sequence[SourceLine], digits: int, view: WithShares) -> Text:
        own = sum(each.run_self_seconds for each in lines)
        shares = layout.shares(own, own, self.run_total_seconds, view.run_seconds)
        return shares + text(f"  {'...':>{digits}}  {counted(len(lines), 'cold line')}", "dim")


@dataclass(frozen=True)
class Annotation(WithShares):
    functions: Sequence[AnnotatedFunction]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self.heading()
        yield Text()
        if not self.functions:
            yield text("No function with source lines has a notable share; try `jitprof report`.")
        yield from layout.spaced((each.draw(self, width) for each in self.functions), self.omitted)


def annotate(profile: Profile, options: Options, by_signature: bool = False) -> Annotation:
    """Raises `UsageError` if no sampled function is called `options.function`."""
    times, sources = times_by_line(profile, options, by_signature), Sources(profile)
    subjects = sorted(
        times, key=lambda x: largest_first(times[x].heat, times[x].times.total_seconds)
    )
    if options.function is not None:
        is_wanted = layout.name_filter(options.function, [each.function.name for each in subjects])
        subjects = [each for each in subjects if is_wanted(each.function)]
    else:
        subjects = [each for each in subjects if times[each].heat or _has_lines(each, times[each])]
    shown = subjects
    if options.function is None and options.abridged and not options.limit:
        least = NOTABLE_SHARE * sum(each.heat for each in times.values())
        may_fold = options.libraries(profile).may_fold
        # A function that only passes time on is worth reading if it is the user's.
        shown = [
            each
            for each in subjects
            if times[each].heat >= least
            or (times[each].times.run_total_seconds >= least and not may_fold(_frame(each)))
        ]
    shown = shown[: options.rows(USUAL_FUNCTIONS)]
    places = profile._place_tree.frames_reached(each.place_node for each in profile._code_samples)
    codes = {place.code for place in places}
    runtimes = {code.name: runtime for code in codes if (runtime := runtime_of_code(code))}
    annotated = [
        _annotated(each, times[each], sources, options.abridged, runtimes.get(each.function.name))
        for each in shown
    ]
    found = advice_by_line(profile)
    annotated = [_with_findings(each, found) for each in annotated]
    return Annotation(annotated, len(subjects) - len(shown), **base_of(profile))


def _with_findings(
    function: AnnotatedFunction, found: dict[tuple[str | None, int | None], list[Finding]]
) -> AnnotatedFunction:
    """Each is shown once, in the hottest function that has its line."""
    lines = [
        replace(each, findings=own, elided=False) if own else each
        for each in function.lines
        for own in [found.pop((function.file, each.line), None)]
    ]
    return replace(function, lines=lines)


def _has_lines(subject: Subject, times: FunctionTimes) -> bool:
    """A library's entry point has a file, but no lines."""
    return bool(subject.function.file) and (subject.function.kind != "python" or any(times.lines))


def _frame(subject: Subject) -> Frame:
    return Frame(*subject.function[:3], library=subject.function.library)


def _annotated(
    subject: Subject,
    times: FunctionTimes,
    sources: Sources,
    abridged: bool,
    runtime: Runtime | None,
) -> AnnotatedFunction:
    function = subject.function
    file, sampled = sources.of(function), [number for number in times.lines if number]
    if isinstance(file, SourceFile) and file.rules_out(sampled):
        file = "its lines lie outside the recorded file, so that is not its source"
    note = file if isinstance(file, str) else None
    if not sampled:
        note = _NO_LINES.get(function.kind) if function.file or function.kind != "virtual" else None
        if function.kind == "jit" and runtime:
            note = runtime.advice.get("no_lines", note)
        if function.kind == "python" and path_in_library(function.file or ""):
            note = "it stands for all that a library did; --show PACKAGE unfolds it"
        note = note or "it has no source lines"
    lines = (
        _lines(function, times, None if isinstance(file, str) else file, abridged)
        if sampled
        else []
    )
    return AnnotatedFunction(*function, *times.times, subject.signature, note, lines)


def _lines(
    function: FunctionKey, times: FunctionTimes, file: SourceFile | None, abridged: bool
) -> list[SourceLine]:
    extent = file.extent(function) if file else ()
    numbers: list[int | None] = [*sorted({*extent, *filter(None, times.lines)})]
    numbers += [None] * (None in times.lines)
    each_time = [times.lines.get(number, Times()) for number in numbers]
    # A long compile must not make the lines that ran look cold.
    least = [NOTABLE_SHARE * x for x in (times.times.total_seconds, times.times.run_total_seconds)]
    kept = [
        row
        for row, each in enumerate(each_time)
        if each.total_seconds >= least[0] or each.run_total_seconds >= least[1] > 0
    ]
    kept += [] if function.name == "<module>" else [0]
    cold = layout.cold_rows(len(numbers), kept) if abridged else set()
    return [
        SourceLine(
            number,
            file.line(number) if file else None,
            *each,
            sorted(times.callees[number].values(), key=lambda callee: -callee.seconds),
            row in cold,
        )
        for row, (number, each) in enumerate(zip(numbers, each_time, strict=True))
    ]
