"""The findings view, and the lines that the summary takes from it."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rich.text import Text

from jitprof.analysis.findings.arrays import array_findings
from jitprof.analysis.findings.crossings import crossing_findings
from jitprof.analysis.findings.evidence import LEAST_SHARE, Finding, RunTime
from jitprof.analysis.findings.loops import loop_findings
from jitprof.analysis.findings.regions import region_findings
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Profile
from jitprof.reports.layout import counted, omission, text
from jitprof.reports.views.compile import cacheable_compiles, is_own_recompile

_LEAST_COMPILE_SECONDS = 0.25
_INDENT = " " * 6


@dataclass(frozen=True)
class Findings:
    seconds: float
    run_seconds: float
    findings: Sequence[Finding]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from draw_findings(self.findings, width)
        yield from omission(self.omitted, "finding")
        if not self.findings:
            yield text(f"Nothing that jitprof looks for takes {LEAST_SHARE:.0%} of the run time")


def findings(profile: Profile, options: Options) -> Findings:
    """What can be mended comes first, the largest share first."""
    run_time = RunTime(profile)
    finders = loop_findings, array_findings, crossing_findings, region_findings
    found = _merged(each for finder in finders for each in finder(profile, run_time))
    found += _compile_findings(profile)
    found.sort(key=lambda finding: (finding.advice is None, -finding.share))
    shown = found[: options.limit]
    return Findings(profile.seconds, run_time.seconds, shown, len(found) - len(shown))


def _merged(found: Iterable[Finding]) -> list[Finding]:
    """One line may be in several pieces of code: a signature each, or serial and parallel."""
    merged: dict[object, Finding] = {}
    for each in found:
        key = each.file or each.name, each.line, each.message, each.advice
        if same := merged.get(key):
            each = replace(same, seconds=same.seconds + each.seconds, share=same.share + each.share)
        merged[key] = each
    return list(merged.values())


def draw_findings(found: Sequence[Finding], width: int | None) -> Iterator[Text]:
    for finding in found:
        share = text(f"{finding.share:4.0%}  ", "bold yellow" if finding.advice else "green")
        site = text(place(finding.file, finding.line, None) or finding.name, "bold")
        head = Text.assemble(share, site, ": ", text(finding.message))
        if width is None or head.cell_len <= width:
            yield head
        else:
            yield Text.assemble(share, site, ":")
            yield from _wrapped(finding.message, width, "")
        yield from _wrapped(finding.advice or "", width, "dim")


def _wrapped(words: str, width: int | None, style: str) -> Iterator[Text]:
    room = max(width - len(_INDENT), 20) if width else len(words) + 1
    return (text(_INDENT + line, style) for line in textwrap.wrap(words, room))


def _compile_findings(profile: Profile) -> Iterator[Finding]:
    whole = sum(stack.seconds for stack in profile.stacks if not is_own_recompile(stack))
    cacheable = cacheable_compiles(profile)
    seconds = sum(function.seconds for function in cacheable)
    if whole and seconds >= max(_LEAST_COMPILE_SECONDS, LEAST_SHARE * whole):
        first, *others = cacheable
        more = f" and {counted(len(others), 'other function')}" if others else ""
        yield Finding(
            "compile",
            seconds,
            min(1.0, seconds / whole),
            first.name,
            first.file,
            first.first_line,
            f"{first.name}{more} took {seconds:.1f} s to compile (share of all time)",
            "cache=True would save that in later runs; the compile view has the details.",
        )
