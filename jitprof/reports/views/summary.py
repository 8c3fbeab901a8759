"""The summary: one screen that says where the time went and how far to trust it."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING

from rich.text import Text

from jitprof.analysis.children import children_seconds
from jitprof.analysis.compiles import is_own_recompile
from jitprof.analysis.findings.finding import LEAST_SHARE, Finding
from jitprof.analysis.notes import notes_on, overflowed_samples
from jitprof.analysis.options import Options
from jitprof.analysis.running import busy_stacks, running
from jitprof.analysis.states import seconds_by_state
from jitprof.base.wording import counted
from jitprof.errors import printable
from jitprof.loading.foreign.imported import AUSTIN, FOLDED, FOREIGN, GAPS, VMPROF, is_imported
from jitprof.model.profile import Profile, Run
from jitprof.model.sampled_code import Code
from jitprof.model.stacks import WAITING_STATES
from jitprof.reports.layout import amount, coloured, cut, shell_word, text
from jitprof.reports.shares import TimedFunction, WithShares, base_of, weights_of
from jitprof.reports.tables import Column, numeric_columns, table
from jitprof.reports.views.findings import draw_findings, findings
from jitprof.reports.views.flat import function_table, ranked
from jitprof.reports.views.virtual import VirtualFunction, virtual_functions, virtual_table

if TYPE_CHECKING:
    from jitprof.reports.views.memory import Peak

_SCREEN_WIDTH = 80
_SCREEN_LINES = 23  # The prompt takes the last of 24.
_FIXED_LINES = 12  # All but the states, the functions, the virtual functions and the notes.
_VIRTUAL_HEADING_LINES = 2
_FEWEST_FUNCTIONS = 3
_USUAL_FINDINGS = 4  # They do not count towards the screen's lines.
_MOST_FILES_NAMED = 4
_SMALLEST_USUAL_SHARE = 0.002
_FORMATS = {AUSTIN: "Austin", FOLDED: "folded stacks", VMPROF: "vmprof"}


@dataclass(frozen=True)
class Recording:
    path: str
    pid: int
    command: str | None
    clock: str
    rate: int
    finished: bool
    mode: str
    host: str | None
    named: bool
    """False for a child's recording, which was loaded along with its parent's."""


@dataclass(frozen=True)
class Summary(WithShares):
    unsampled_seconds: float
    own_recompile_seconds: float
    """The part of compiling that was jitprof's recompile for lines."""
    children_seconds: float | None
    """The CPU time of child processes, recorded or not; None if none is known of."""
    duration: float
    samples: int
    lost: int
    put_off: int
    overflowed: int
    damaged_parts: int
    incomplete: int
    incomplete_run_seconds: float
    gaps: dict[str, int]
    """Incomplete samples by their reason, most common first."""
    rate_reached: float
    states: dict[str, float]
    run_states: dict[str, float]
    functions: Sequence[TimedFunction]
    virtual_functions: Sequence[VirtualFunction]
    omitted_virtual_functions: int
    recordings: Sequence[Recording]
    notes: Sequence[str]
    findings: Sequence[Finding]
    omitted_findings: int
    selection: Sequence[str]
    """The flags that chose a part of the recordings."""
    memory: "Peak | None"
    only_machine_code: bool
    """Whether the hottest generated code has instructions to show, but no lines."""
    _is_partial: bool
    _waiting_threads: int

    def draw(self, width: int | None) -> Iterator[Text]:
        yield self._title(width or _SCREEN_WIDTH)
        if self.samples:
            yield from self.heading()
        if own := self.own_recompile_seconds:
            yield text(f"{own:.3f} s of compiling was jitprof's one recompile, for lines", "dim")
        if self.samples or self.memory:
            yield Text()
        if self.samples:
            yield from self._state_table(width)
            yield Text()
            yield from function_table(self, self.functions, width)
            yield Text()
        if self.virtual_functions:
            yield from virtual_table(self, self.virtual_functions, width)
            yield Text()
        if self.memory:
            yield from self.memory.draw(width)
            yield Text()
        if self.findings:
            more = f" (--view findings has {self.omitted_findings} more)"
            yield text("Findings", "bold") + text(more * bool(self.omitted_findings), "dim")
            yield from draw_findings(self.findings, width or _SCREEN_WIDTH)
            yield Text()
        yield self._sampling()
        yield self._quality()
        for line in _note_lines(self.notes):
            yield text(line, "yellow")
        yield self._next_step()

    @property
    def _imports(self) -> list[Recording]:
        return [each for each in self.recordings if each.clock in FOREIGN]

    @property
    def _is_all_imported(self) -> bool:
        return 0 < len(self._imports) == len(self.recordings)

    @property
    def _is_duration_known(self) -> bool:
        if self._imports and not self.duration:
            return False
        return all(each.clock != FOLDED and each.finished for each in self._imports)

    def _title(self, width: int) -> Text:
        times = f"{self.seconds + self.unsampled_seconds:.2f} s of {clock_name(self.recordings)}"
        if self.unit == "count":
            times = f"a total count of {amount(self.seconds, self.unit)}"
        if self._is_duration_known:
            times += f" in {self.duration:.2f} s"
        if len(self.recordings) == 1:
            subject = self.recordings[0].command or self.recordings[0].path
        else:
            subject = counted(len(self.recordings), "recording")
        room = max(width - len(times) - len(": "), _SCREEN_WIDTH // 4)
        return Text.assemble(cut(text(subject, "bold"), room), f": {times}")

    def _state_table(self, width: int | None) -> Iterator[Text]:
        rows = [[*self.cells(seconds), coloured(x, x)] for x, seconds in self.run_states.items()]
        # It is not known to be running time, so it has no share.
        if not (self._is_all_imported or self._is_partial):
            rows.append(
                [text(amount(self.unsampled_seconds, self.unit)), Text(), text("unsampled")]
            )
        return table([*numeric_columns(self.unit, "share"), Column("state")], rows, width)

    def _sampling(self) -> Text:
        sources = {
            _FORMATS[each.clock] + f", asked for {each.rate} Hz" * bool(each.rate)
            for each in self._imports
        }
        imported = f"Imported: {' and '.join(sorted(sources))}"
        if self._is_all_imported:
            return text(imported)
        own = [each for each in self.recordings if each.clock not in FOREIGN]
        clocks = {clock for each in own for clock in each.clock.split("+")}
        asked = sorted({each.rate for each in own})
        return text(
            f"Clock: {' and '.join(sorted(clocks))}, reaching {self.rate_reached:.0f} Hz "
            f"of the {' and '.join(map(str, asked))} asked" + (f". {imported}" if sources else "")
        )

    def _quality(self) -> Text:
        if self._is_all_imported and not self.incomplete:  # such files count neither
            return text(f"Samples: {self.samples:,}")
        line = f"Samples: {self.samples:,}; "
        if not self._is_all_imported:
            line += f"{self.lost:,} lost; "
        if self.put_off:
            line += f"{self.put_off:,} throttled; "
        line += f"{self.incomplete:,} incomplete"
        if self.incomplete:
            line += f" ({self.share(self.incomplete_run_seconds)})"
        if self.gaps:
            line += f", {'all' if len(self.gaps) == 1 else 'most often'} {next(iter(self.gaps))}"
        return text(line)

    def _next_step(self) -> Text:
        if not self.samples and self._is_all_imported:
            return text("No samples.")
        if not (self.samples or self.memory):
            return text("No samples: only CPU time is sampled. Give it more work, or raise -r.")
        paths = [each.path for each in self.recordings if each.named] or ["FILE"]
        paths = paths if len(paths) <= _MOST_FILES_NAMED else ["FILE..."]
        files = " ".join(map(shell_word, [*paths, *self.selection]))
        if self.memory:
            return Text.assemble("Next: ", text(f"jitprof report {files} --view memory", "bold"))
        if self._waiting_threads > 1:  # their waits dilute every share
            return Text.assemble("Next: ", text(f"jitprof report {files} --view threads", "bold"))
        if self.only_machine_code:
            return Text.assemble("Next: ", text(f"jitprof annotate {files} --asm", "bold"))
        if any(each.kind.endswith("_loop") for each in self.findings):
            return Text.assemble("Next: ", text(f"jitprof annotate {files}", "bold"))
        view = "virtual" if self.omitted_virtual_functions else "tree"
        return Text.assemble("Next: ", text(f"jitprof report {files} --view {view}", "bold"))


def summary(profile: Profile, options: Options) -> Summary:
    base, run = base_of(profile), running(profile)
    states = seconds_by_state(run.stacks)
    notes = notes_on(profile, includes_lost=False)  # they have a line of their own
    virtual, waits = virtual_functions(profile), WAITING_STATES if profile._has_waits else ()
    room = _SCREEN_LINES - _FIXED_LINES - len(states) - len(_note_lines(notes))
    listed = virtual[: options.limit or _virtual_rows(room)]
    if listed:
        room -= _VIRTUAL_HEADING_LINES + len(listed)
    found = findings(profile, replace(options, limit=options.rows(_USUAL_FINDINGS)))
    return Summary(
        **base,
        unsampled_seconds=profile.unsampled_seconds,
        own_recompile_seconds=_own_recompile_seconds(profile),
        children_seconds=children_seconds(profile._runs) or None,
        duration=profile.duration,
        samples=profile.samples,
        lost=profile.lost,
        put_off=sum(run.throttled for run in profile._runs),
        overflowed=overflowed_samples(profile),
        damaged_parts=sum(run.damaged_parts for run in profile._runs),
        incomplete=sum(stack.samples for stack in profile.stacks if not stack.complete),
        incomplete_run_seconds=sum((x.seconds for x in run.stacks if not x.complete), 0.0),
        gaps=_count_gaps(profile),
        rate_reached=_rate_reached(profile),
        states=seconds_by_state(profile.stacks),
        run_states=states,
        functions=_hot_functions(profile, options, max(room, _FEWEST_FUNCTIONS)),
        virtual_functions=listed,
        omitted_virtual_functions=len(virtual) - len(listed),
        recordings=[_recording(run) for run in profile._runs],
        notes=notes,
        findings=found.findings,
        omitted_findings=found.omitted,
        selection=list(profile._selection.flags()) if profile._selection else [],
        memory=_peak(profile, options),
        only_machine_code=_has_only_machine_code(profile),
        _is_partial=profile._is_partial,
        _waiting_threads=len({(x._process, x.thread_id) for x in run.stacks if x.state in waits}),
    )


def clock_name(runs: Sequence[Recording | Run]) -> str:
    """What the seconds of these runs are: "CPU time", "thread time" or "sampled time"."""
    if any(run.clock == FOLDED for run in runs):
        return "sampled time"
    return "thread time" if any(run.mode == "wall" for run in runs) else "CPU time"


def _peak(profile: Profile, options: Options) -> "Peak | None":
    if not any(run.has_memory for run in profile._runs):
        return None
    from jitprof.reports.views.memory import peak_of  # slow to import

    return peak_of(profile, options)


def _has_only_machine_code(profile: Profile) -> bool:
    seconds: defaultdict[Code, float] = defaultdict(float)
    for each in profile._code_samples:
        if each.is_interrupted:
            seconds[each.place.code] += each.seconds
    run_seconds = sum(each.seconds for each in busy_stacks(profile)) if seconds else 0.0
    hottest = max(seconds, key=seconds.__getitem__, default=None)
    if hottest is None or seconds[hottest] < LEAST_SHARE * run_seconds:
        return False
    return bool(hottest.instructions) and not hottest.has_lines


def _rate_reached(profile: Profile) -> float:
    if profile.unit == "count":
        return 0.0
    own_runs = tuple(run for run in profile._runs if not is_imported(run))
    if own_runs and len(own_runs) < len(profile._runs):  # count jitprof's own clocks only
        own = {run.process for run in own_runs}
        profile = Profile(tuple(each for each in profile.stacks if each._process in own), own_runs)
    running = profile._on_processor
    seconds = sum(map(attrgetter("seconds"), running)) + profile.unsampled_seconds
    if profile._has_waits:  # wall-mode samples also cover time spent waiting for a processor
        seconds = min(seconds, sum(run.cpu_seconds for run in profile._runs))
    return sum(map(attrgetter("samples"), running)) / seconds if seconds else 0.0


def _own_recompile_seconds(profile: Profile) -> float:
    if not any(run.compiles for run in profile._runs):
        return 0.0
    return sum((stack.seconds for stack in profile.stacks if is_own_recompile(stack)), 0.0)


def _virtual_rows(room: int) -> int:
    """Up to half of the rows that the two rankings share."""
    rows = room - _VIRTUAL_HEADING_LINES
    return max(1, min(rows // 2, rows - _FEWEST_FUNCTIONS))


def _hot_functions(profile: Profile, options: Options, room: int) -> Sequence[TimedFunction]:
    functions = ranked(profile, weights_of(profile, options))
    only_running = options.folded and any(each.run_total_seconds for each in functions)
    seconds = attrgetter("run_total_seconds" if only_running else "total_seconds")
    functions = [each for each in functions if seconds(each)]
    if options.limit is not None:
        return functions[: options.limit]
    # A stray sample should not take the row of the function that calls the hot ones.
    least = _SMALLEST_USUAL_SHARE * max(map(seconds, functions), default=0)
    return [each for each in functions if seconds(each) >= least][:room]


def _count_gaps(profile: Profile) -> dict[str, int]:
    tree = profile._tree
    # In folded stacks, a frame with no mark is of unknown kind too.
    last_gap = tree.innermost(lambda frame: frame.kind == "unknown" and frame.name in GAPS)
    last_unknown = tree.innermost(lambda frame: frame.kind == "unknown")
    gaps: Counter[str] = Counter()
    for stack in profile.stacks:
        if not stack.complete and (node := last_gap[stack._node] or last_unknown[stack._node]):
            gaps[tree.frames[node].name] += stack.samples
    return dict(gaps.most_common())


def _recording(run: Run) -> Recording:
    return Recording(
        run.path,
        run.pid,
        run.info.get("command"),
        run.clock,
        run.rate,
        run.finished,
        run.mode,
        run.info.get("host"),
        run.is_named,
    )


def _note_lines(notes: Sequence[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(
        _SCREEN_WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [line for note in notes for line in wrapper.wrap(f"Note: {printable(note)}")]
