"""The findings view, and the lines that the summary takes from it."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.findings.collect import find_all
from jitprof.analysis.findings.finding import Finding
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Profile
from jitprof.reports.layout import percent, text
from jitprof.reports.shares import WithShares, base_of
from jitprof.reports.tables import omission

_INDENT = " " * 8


@dataclass(frozen=True)
class Findings(WithShares):
    findings: Sequence[Finding]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self.heading()
        yield from draw_findings(self.findings, width)
        yield from omission(self.omitted, "finding")
        if not self.findings:
            yield text("Nothing that jitprof looks for takes a tenth of the time")


def findings(profile: Profile, options: Options) -> Findings:
    found = find_all(profile)
    shown = found[: options.limit]
    return Findings(shown, len(found) - len(shown), **base_of(profile))


def draw_findings(found: Sequence[Finding], width: int | None) -> Iterator[Text]:
    """Each finding's share, place, message, evidence and advice, wrapped to `width`."""
    for finding in found:
        share = text(f"{_cost(finding):>6}  ", "bold yellow" if finding.advice else "dim")
        site = text(place(finding.file, finding.line, None) or finding.name, "bold")
        head = Text.assemble(share, site, ": ", text(_headline(finding)))
        if width is None or head.cell_len <= width:
            yield head
        else:
            yield Text.assemble(share, site, ":")
            yield from wrapped(_headline(finding), width, "")
        yield from wrapped(finding.evidence or "", width, "dim")
        yield from wrapped(finding.advice or "", width, "")


def finding_lines(found: Sequence[Finding], width: int | None, column: int) -> Iterator[Text]:
    """Findings as they stand under their line of source, from that column on."""
    for each in found:
        yield from wrapped(f"^ {_cost(each)}: {_headline(each)}", width, "yellow", " " * column)
        yield from wrapped(each.evidence or "", width, "dim", " " * (column + 2))
        yield from wrapped(each.advice or "", width, "", " " * (column + 2))


def _cost(finding: Finding) -> str:
    """A compile is not running time, so it has no share."""
    return f"{finding.seconds:.1f} s" if finding.is_compile else percent(finding.share, 1)


def _headline(finding: Finding) -> str:
    lines, cause = finding.lines, f" [{finding.cause}]" * bool(finding.cause)
    extent = f" (lines {lines[0]} to {lines[-1]})" if len(lines) > 1 else ""
    return finding.message + extent + cause


def wrapped(words: str, width: int | None, style: str, indent: str = _INDENT) -> Iterator[Text]:
    """Lines that fit `width`, each after `indent`."""
    room = max(width - len(indent), 20) if width else len(words) + 1
    lines = textwrap.wrap(words, room, break_on_hyphens=False)
    return (text(indent + line, style) for line in lines)
