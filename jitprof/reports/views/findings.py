"""The findings view, and the lines that the summary takes from it."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text

from jitprof.analysis.findings.collect import find_all
from jitprof.analysis.findings.evidence import LEAST_SHARE, Finding
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.model.profile import Profile
from jitprof.reports.layout import text
from jitprof.reports.tables import omission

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
    found, run_seconds = find_all(profile)
    shown = found[: options.limit]
    return Findings(profile.seconds, run_seconds, shown, len(found) - len(shown))


def draw_findings(found: Sequence[Finding], width: int | None) -> Iterator[Text]:
    """Each finding's share, place, message, evidence and advice, wrapped to `width`."""
    for finding in found:
        share = text(f"{finding.share:4.0%}  ", "bold yellow" if finding.advice else "dim")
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
        yield from wrapped(f"^ {_headline(each)}", width, "yellow", " " * column)
        yield from wrapped(each.evidence or "", width, "dim", " " * (column + 2))
        yield from wrapped(each.advice or "", width, "", " " * (column + 2))


def _headline(finding: Finding) -> str:
    return f"{finding.message} [{finding.cause}]" if finding.cause else finding.message


def wrapped(words: str, width: int | None, style: str, indent: str = _INDENT) -> Iterator[Text]:
    """Lines that fit `width`, each after `indent`."""
    room = max(width - len(indent), 20) if width else len(words) + 1
    lines = textwrap.wrap(words, room, break_on_hyphens=False)
    return (text(indent + line, style) for line in lines)
