"""The memory view: who held the most at the peak and at the end, and which lines churn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.folding import COMPILING, IMPORTING
from jitprof.analysis.memory_sites import (
    Chain,
    Charges,
    Measure,
    Site,
    callers_text,
    margin_of,
    margin_text,
    size_text,
)
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.analysis.sizes_over_time import Step, resident_growth, resident_sizes, size_steps
from jitprof.base.margins import Margins
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.reports.layout import coloured, percent, sparkline, text
from jitprof.reports.tables import Column, numeric_columns, omission, table

_USUAL_ROWS, _ROWS_IN_SUMMARY, _CHAINS_DRAWN = 10, 3, 3
_SMALLEST_USUAL_SHARE = 0.005
_USUAL_UNTRACKED_BYTES = 150_000_000  # loading LLVM and compiling take about this much
_NOTABLE_DETECTION_LIMIT, _MOST_UNDECIDED = 10_000_000, 3
_USE_THE_FLAG = "Allocations were not sampled: to see who holds memory, use `jitprof run --memory`."


@dataclass(frozen=True)
class Holders:
    """What is live at the end of a profile. For one that was just fetched, that is now."""

    has_allocations: bool
    tracked_bytes: int
    resident_bytes: int | None
    holders: Sequence[Site]
    omitted: int
    margins: Margins | None
    undecided: Sequence[Site]

    def draw(self, width: int | None) -> Iterator[Text]:
        tracked = _estimate_text(self.tracked_bytes, self.margins, "end_bytes")
        sizes = [f"{tracked} tracked"] * self.has_allocations
        if self.resident_bytes:
            sizes.append(f"{size_text(self.resident_bytes)} resident")
        if sizes:
            yield Text.assemble(text("Memory", "bold"), f": {', '.join(sizes)}")
        if not self.has_allocations:
            yield text(_USE_THE_FLAG)
        yield from _holder_table(self.holders, "end_bytes", self.tracked_bytes, width)
        yield from omission(self.omitted, "line")
        yield from _undecided_notes(self.undecided)


@dataclass(frozen=True)
class Peak:
    """The memory section of the summary."""

    peak_bytes: int
    end_bytes: int
    resident_peak_bytes: int | None
    resident_growth_bytes: int
    compiling_bytes: int
    importing_bytes: int
    """Both are parts of the peak that are kept out of the ranking."""
    holders: Sequence[Site]
    margins: Margins | None
    processes: int

    def draw(self, width: int | None) -> Iterator[Text]:
        peak = _estimate_text(self.peak_bytes, self.margins, "peak_bytes")
        peak += " in summed peaks" if self.processes > 1 else " at the peak"
        end = _estimate_text(self.end_bytes, self.margins, "end_bytes")
        sizes = f": {peak}, {end} at the end"
        if self.resident_peak_bytes:
            sizes += f"; up to {size_text(self.resident_peak_bytes)} resident"
        yield Text.assemble(text("Memory", "bold"), sizes)
        yield from _sum_note(self.processes)
        yield from _holder_table(self.holders, "peak_bytes", self.peak_bytes, width, False)
        overheads = {"compiling": self.compiling_bytes, "importing": self.importing_bytes}
        if parts := [f"{size_text(size)} from {name}" for name, size in overheads.items() if size]:
            yield text(f"Not ranked: {' and '.join(parts)}", "dim")
        yield from _untracked_note(self.resident_growth_bytes, self.peak_bytes)


@dataclass(frozen=True)
class Memory:
    seconds: float
    duration: float
    has_allocations: bool
    processes: int
    peak_bytes: int
    peak_seconds: float | None
    end_bytes: int
    churned_bytes: int
    resident_peak_bytes: int | None
    resident_end_bytes: int | None
    resident_growth_bytes: int
    course: Sequence[Step]
    at_peak: Sequence[Site]
    omitted_at_peak: int
    at_end: Sequence[Site]
    omitted_at_end: int
    churn: Sequence[Site]
    omitted_churn: int
    margins: Margins | None
    undecided: Sequence[Site]

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self._sizes(width)
        yield from _sum_note(self.processes)
        if not self.has_allocations:
            yield text(_USE_THE_FLAG)
            return
        yield from _untracked_note(self.resident_growth_bytes, self.peak_bytes)
        when = "" if self.peak_seconds is None else f" ({self.peak_seconds:.2f} s)"
        title = "Sum of the processes' peaks" if self.processes > 1 else f"Held at the peak{when}"
        yield from self._heading(title, "peak_bytes")
        yield from _holder_table(self.at_peak, "peak_bytes", self.peak_bytes, width)
        yield from omission(self.omitted_at_peak, "line")
        yield from self._heading("Held at the end", "end_bytes")
        yield from _holder_table(self.at_end, "end_bytes", self.end_bytes, width)
        yield from omission(self.omitted_at_end, "line")
        yield from _undecided_notes(self.undecided)
        yield from self._heading("Allocated and freed again", "churned_bytes")
        yield from self._churn_table(width)
        yield from omission(self.omitted_churn, "line")

    def _heading(self, title: str, by: Measure) -> Iterator[Text]:
        yield Text()
        total = _estimate_text(getattr(self, by), self.margins, by)
        yield Text.assemble(text(title, "bold"), f": {total}")

    def _sizes(self, width: int | None) -> Iterator[Text]:
        series = {}
        if self.resident_peak_bytes:
            levels = [step.resident_bytes for step in self.course]
            series["resident"] = self.resident_peak_bytes, self.resident_end_bytes or 0, levels
        if self.has_allocations:
            levels = [step.tracked_bytes or 0 for step in self.course]
            series["tracked"] = self.peak_bytes, self.end_bytes, levels
        if not series:
            return
        top = max((level for *_, levels in series.values() for level in levels), default=0)
        has_history = len(self.course) > 1
        columns = [
            Column("memory"),
            *numeric_columns("peak", "end"),
            Column(f"over {self.duration:.1f} s" if has_history else ""),
        ]
        rows = [
            [
                text(name),
                text(size_text(peak)),
                text(size_text(end)),
                text(sparkline(levels, top) if has_history else "", "cyan"),
            ]
            for name, (peak, end, levels) in series.items()
        ]
        yield from table(columns, rows, width)

    def _churn_table(self, width: int | None) -> Iterator[Text]:
        numbers = [
            [
                *_size_cells(site, "churned_bytes"),
                text(f"{size_text(site.churned_bytes / self.duration)}/s" if self.duration else ""),
                text(_count_text(site.churned_blocks), "dim"),
            ]
            for site in self.churn
        ]
        return _site_table(("size", "margin", "rate", "blocks"), numbers, self.churn, width)


def memory(profile: Profile, options: Options) -> Memory:
    charges, allocations = Charges(profile, options), profile.allocations
    peaks = [run._began_ns / 1e9 + run.peak_seconds for run in profile._runs if run.has_memory]
    resident_peak, resident_end = resident_sizes(profile)
    by_end = charges.ranked("end_bytes")
    at_peak, omitted_at_peak = _largest(charges.ranked("peak_bytes"), "peak_bytes", options)
    at_end, omitted_at_end = _largest(by_end, "end_bytes", options)
    churn, omitted_churn = _largest(charges.ranked("churned_bytes"), "churned_bytes", options)
    return Memory(
        seconds=profile.seconds,
        duration=profile.duration,
        has_allocations=bool(peaks),
        processes=_measured_processes(profile),
        peak_bytes=sum(each.peak_bytes for each in allocations),
        peak_seconds=peaks[0] if len(peaks) == 1 else None,
        end_bytes=sum(each.end_bytes for each in allocations),
        churned_bytes=sum(each.churned_bytes for each in allocations),
        resident_peak_bytes=resident_peak,
        resident_end_bytes=resident_end,
        resident_growth_bytes=resident_growth(profile),
        course=size_steps(profile),
        at_peak=at_peak,
        omitted_at_peak=omitted_at_peak,
        at_end=at_end,
        omitted_at_end=omitted_at_end,
        churn=churn,
        omitted_churn=omitted_churn,
        margins=_total_margins(profile),
        undecided=_undecided(by_end),
    )


def peak_of(profile: Profile, options: Options) -> Peak:
    """For a profile in which allocations were sampled."""
    peak_bytes = sum(each.peak_bytes for each in profile.allocations)
    least = 0 if options.limit else _SMALLEST_USUAL_SHARE * peak_bytes
    holders, overheads = [], dict.fromkeys((COMPILING, IMPORTING), 0)
    for site in Charges(profile, options).ranked("peak_bytes"):
        if (frame := Frame(site.function, site.kind)) in overheads:
            overheads[frame] += site.peak_bytes
        elif site.peak_bytes > least:
            holders.append(site)
    return Peak(
        peak_bytes,
        sum(each.end_bytes for each in profile.allocations),
        resident_sizes(profile)[0],
        resident_growth(profile),
        overheads[COMPILING],
        overheads[IMPORTING],
        holders[: options.limit or _ROWS_IN_SUMMARY],
        _total_margins(profile),
        _measured_processes(profile),
    )


def live_holders(profile: Profile, options: Options) -> Holders:
    """The lines that hold the most at the end of `profile`, for `dump --memory`."""
    by_end = Charges(profile, options).ranked("end_bytes")
    return Holders(
        any(run.has_memory for run in profile._runs),
        sum(each.end_bytes for each in profile.allocations),
        resident_sizes(profile)[1],
        *_largest(by_end, "end_bytes", options),
        _total_margins(profile),
        _undecided(by_end),
    )


def _measured_processes(profile: Profile) -> int:
    return len({run.process for run in profile._runs if run.has_memory or run.readings})


def _sum_note(processes: int) -> Iterator[Text]:
    if processes > 1:
        yield text(f"Summed over {processes:,} processes, each at its own peak", "dim")


def _total_margins(profile: Profile) -> Margins | None:
    return Margins.of_sum(each.margins for each in profile.allocations)


def _estimate_text(size: int, margins: Margins | None, by: Measure) -> str:
    margin = margin_of(margins, by)
    return size_text(size) if margin == 0 else f"{size_text(size)} {margin_text(margin)}"


def _size_cells(site: Site, by: Measure) -> list[Text]:
    margin = margin_text(margin_of(site.margins, by))
    return [text(size_text(getattr(site, by))), text(margin, "dim")]


def _undecided(sites: Sequence[Site]) -> list[Site]:
    """The lines that were sampled so thinly that they may hold much more than they show."""

    def limit(site: Site) -> int:
        return site.detection_limit_bytes or 0

    found = [x for x in sites if limit(x) > max(x.end_bytes, _NOTABLE_DETECTION_LIMIT)]
    return sorted(found, key=limit, reverse=True)[:_MOST_UNDECIDED]


def _undecided_notes(sites: Sequence[Site]) -> Iterator[Text]:
    for site in sites:
        name = f"{site.function} {place(site.file, site.line, site.library)}".strip()
        most = size_text(site.end_bytes + (site.detection_limit_bytes or 0))
        yield text(f"Too few samples to tell what {name} holds: it may be up to {most}.")


def _untracked_note(growth: int, tracked: int) -> Iterator[Text]:
    if growth > 2 * tracked + _USUAL_UNTRACKED_BYTES:
        grew = f"Resident size grew by {size_text(growth)}, far more than is tracked"
        yield text(f"{grew}: likely plain malloc in C libraries.")


def _holder_table(
    holders: Sequence[Site], by: Measure, total: int, width: int | None, has_callers: bool = True
) -> Iterator[Text]:
    numbers = [[*_size_cells(x, by), text(percent(getattr(x, by), total), "dim")] for x in holders]
    return _site_table(("size", "margin", "share"), numbers, holders, width, has_callers)


def _largest(ranked: Sequence[Site], by: Measure, options: Options) -> tuple[list[Site], int]:
    """The rows to show, and the number of the others."""
    found = shown = [site for site in ranked if getattr(site, by)]
    if options.abridged and options.limit is None:
        least = _SMALLEST_USUAL_SHARE * sum(getattr(site, by) for site in found)
        shown = [site for site in found if getattr(site, by) >= least] or found
    shown = shown[: options.rows(_USUAL_ROWS)]
    return shown, len(found) - len(shown)


def _site_table(
    titles: Sequence[str],
    numbers: Sequence[Sequence[Text]],
    sites: Sequence[Site],
    width: int | None,
    has_callers: bool = True,
) -> Iterator[Text]:
    if not sites:
        return
    has_pids = sites[0].pid is not None
    has_callers = has_callers and any(site.callers or site.other_chains for site in sites)
    columns = [
        *numeric_columns(*titles, *["pid"] * has_pids),
        Column("heap"),
        Column("function"),
        Column("line", cut_from_left=True),
        *[Column("called from", is_first_cut=True)] * has_callers,
    ]
    rows = []
    for cells, site in zip(numbers, sites, strict=True):
        chains = site.chains if has_callers and site.other_chains else ()
        callers = f"{len(chains):,} callers:" if chains else callers_text(site.callers, " < ")
        rows.append(
            [
                *cells,
                *[text(str(site.pid), "dim")] * has_pids,
                text(site.heap, "dim"),
                coloured(site.function, site.kind),
                text(place(site.file, site.line, site.library)),
                *[text(callers, "dim")] * has_callers,
            ]
        )
        for size, margin, whom in _chain_rows(chains):
            blanks = [Text()] * (len(columns) - 3)
            rows.append([text(size, "dim"), text(margin, "dim"), *blanks, text(f"  {whom}", "dim")])
    yield from table(columns, rows, width)


def _chain_rows(chains: Sequence[Chain]) -> Iterator[tuple[str, str, str]]:
    """A size, a margin and callers."""
    for each in chains[:_CHAINS_DRAWN]:
        whom = callers_text(each.callers, " < ") or "(no caller)"
        yield size_text(each.bytes), margin_text(each.margin), whom
    if rest := chains[_CHAINS_DRAWN:]:
        yield size_text(sum(each.bytes for each in rest)), "", f"{len(rest):,} more; see --json"


def _count_text(count: int) -> str:
    """Counts are estimates, so two digits are all that they have."""
    return f"{round(count, min(0, 2 - len(str(count)))):,}"
