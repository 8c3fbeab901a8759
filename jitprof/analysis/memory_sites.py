"""Allocations by the user's line that asked for them. Frames fold away; bytes never do."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal, NamedTuple

from jitprof.analysis.allocation_stacks import charged_nodes, is_host_heap
from jitprof.analysis.options import Options
from jitprof.analysis.running import OVERHEADS
from jitprof.base.margins import STANDARD_ERRORS, Margins
from jitprof.model.profile import Profile
from jitprof.model.stacks import Allocations, Frame, Kind

Measure = Literal["peak_bytes", "end_bytes", "churned_bytes"]

_NO_LINE = Frame("[no line]", "virtual")


@dataclass(frozen=True)
class Caller:
    function: str
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Chain:
    """What a site allocated for one chain of callers, by the ranking's measure."""

    callers: tuple[Caller, ...]
    bytes: int
    margin: int | None


@dataclass(frozen=True)
class Site:
    """What one line allocated from one heap. All compiles are one site, and so are all imports."""

    function: str
    kind: Kind
    file: str | None
    line: int | None
    library: str | None
    heap: str
    pid: int | None
    """None unless processes are kept apart."""
    callers: tuple[Caller, ...]
    """Innermost first. Of all its chains of callers, the largest by the ranking's measure."""
    other_chains: int
    chains: tuple[Chain, ...]
    """Those with any bytes, the largest first."""
    bytes: int
    blocks: int
    peak_bytes: int
    end_bytes: int
    churned_bytes: int
    churned_blocks: int
    margins: Margins | None
    detection_limit_bytes: int | None
    """It may hold this much with no block sampled. This and `margins` are None if unknown."""


class Charge(NamedTuple):
    """Whom some allocations are charged to."""

    site: Frame
    heap: str
    """Empty for a site that stands for many lines, such as all compiles."""
    callers: tuple[Caller, ...]


_Charged = list[tuple[tuple[Caller, ...], Allocations]]


def size_text(size: float) -> str:
    """Such as "<0.1 MB", "0.4 MB", "200 MB" or "1.25 GB"."""
    megabytes = size / 1e6
    if megabytes < 0.1:
        return "<0.1 MB" if size else "0 MB"
    if megabytes < 99.95:
        return f"{megabytes:.1f} MB"
    if megabytes < 999.5:
        return f"{megabytes:.0f} MB"
    return f"{size / 1e9:,.{2 if size < 9.995e9 else 1}f} GB"


def margin_of(margins: Margins | None, by: Measure) -> int | None:
    """The margin of one measure, in bytes, or None if it is not known."""
    return None if margins is None else int(getattr(margins, by))


def margin_text(margin: int | None) -> str:
    """Such as "±2.4 MB", "exact", or "±?" for one that is not known."""
    if margin is None:
        return "±?"
    return f"±{size_text(max(margin, 100_000))}" if margin else "exact"


def sites(
    profile: Profile, options: Options | None = None, by: Measure = "peak_bytes"
) -> list[Site]:
    """Every site, the largest first."""
    return Charges(profile, options or Options()).ranked(by)


def charge_of(allocations: Allocations, folded: bool) -> Charge:
    """For a row of `Profile.allocations`."""
    last, *above = (allocations._tree.frames[x] for x in charged_nodes(allocations, folded))
    is_bare = last.kind == "native" and last.line is None
    # A guest's runtime in C may have no lines at all, so its functions are kept.
    if folded and is_bare and is_host_heap(allocations.heap):
        last = _NO_LINE
    # Without `inlined`, so that inlined and real calls of a line are one site.
    site = Frame(last.name, last.kind, last.file, line=last.line, library=last.library)
    if last in (*OVERHEADS, _NO_LINE):
        return Charge(site, "", ())
    return Charge(site, allocations.heap, tuple(Caller(x.name, x.file, x.line) for x in above))


def callers_text(callers: Iterable[Caller], separator: str) -> str:
    """Each function with its line, innermost first."""
    return separator.join(x.function + ("" if x.line is None else f":{x.line}") for x in callers)


class Charges:
    """A profile's allocations grouped by site, for any number of rankings."""

    def __init__(self, profile: Profile, options: Options) -> None:
        self._groups: defaultdict[tuple[Frame, str, object], _Charged] = defaultdict(list)
        self._by_process = options.by_process
        for each in profile.allocations:
            site, heap, callers = charge_of(each, options.folded)
            process = (each._host, each.pid) if options.by_process else None
            self._groups[site, heap, process].append((callers, each))

    def ranked(self, by: Measure) -> list[Site]:
        """Every site, the largest first by that measure."""
        found = [self._site(frame, group, by) for (frame, _, _), group in self._groups.items()]
        return sorted(found, key=attrgetter(by, "end_bytes", "bytes"), reverse=True)

    def _site(self, frame: Frame, group: _Charged, by: Measure) -> Site:
        by_callers = defaultdict(list)
        for callers, each in group:
            by_callers[callers].append(each)
        chains = sorted((_chain(*x, by) for x in by_callers.items()), key=lambda x: -x.bytes)
        holding = tuple(each for each in chains if each.bytes)
        parts = [each for _, each in group]
        allocated = sum(each.bytes for each in parts)
        margins = Margins.of_sum(each.margins for each in parts)
        return Site(
            function=frame.name,
            kind=frame.kind,
            file=frame.file,
            line=frame.line,
            library=frame.library,
            heap="mixed" if len({each.heap for each in parts}) > 1 else parts[0].heap,
            pid=parts[0].pid if self._by_process else None,
            callers=chains[0].callers,
            other_chains=len(holding[1:]),
            chains=holding,
            bytes=allocated,
            blocks=sum(each.blocks for each in parts),
            peak_bytes=sum(each.peak_bytes for each in parts),
            end_bytes=sum(each.end_bytes for each in parts),
            churned_bytes=sum(each.churned_bytes for each in parts),
            churned_blocks=sum(map(churned_blocks, parts)),
            margins=margins,
            detection_limit_bytes=None if margins is None else _detection_limit(allocated, margins),
        )


def churned_blocks(allocations: Allocations) -> int:
    """How many of the blocks were freed again, if all have one size."""
    return allocations.blocks * allocations.churned_bytes // (allocations.bytes or 1)


def _chain(callers: tuple[Caller, ...], parts: list[Allocations], by: Measure) -> Chain:
    margins = Margins.of_sum(each.margins for each in parts)
    return Chain(callers, sum(getattr(each, by) for each in parts), margin_of(margins, by))


def _detection_limit(allocated: int, margins: Margins) -> int:
    """Three mean sampling intervals, which get no sample one time in 20."""
    variance = (margins.bytes / STANDARD_ERRORS) ** 2
    return round(3 * variance / allocated) if allocated else 0
