"""All the findings of a profile."""

from collections.abc import Iterable
from dataclasses import replace

from jitprof.analysis.findings.allocation import allocation_findings
from jitprof.analysis.findings.compiles import compile_findings
from jitprof.analysis.findings.containers import container_findings
from jitprof.analysis.findings.evidence import Evidence, Finding
from jitprof.analysis.findings.loops import loop_findings
from jitprof.analysis.findings.math_calls import math_findings
from jitprof.analysis.findings.parallel import parallel_findings
from jitprof.analysis.findings.python_boundary import boundary_findings
from jitprof.model.profile import Profile

# The earlier ones claim their samples first.
_FINDERS = (
    container_findings,
    math_findings,
    allocation_findings,
    loop_findings,
    boundary_findings,
    parallel_findings,
)
# A thread that was left out would look like one that had no work.
_ABOUT_ALL_THREADS = ("unbalanced", "spinning")


def find_all(profile: Profile) -> tuple[list[Finding], float]:
    """The findings, and the run time that their shares are of.

    Those with advice come first, the largest share first.
    """
    evidence = Evidence(profile)
    found = _merged(each for finder in _FINDERS for each in finder(profile, evidence))
    found += compile_findings(profile)
    found.sort(key=lambda finding: (finding.advice is None, -finding.share))
    if profile._lacks_threads:
        found = [each for each in found if each.kind not in _ABOUT_ALL_THREADS]
    return found, evidence.seconds


def advice_by_line(profile: Profile) -> dict[tuple[str | None, int | None], list[Finding]]:
    """The findings that have advice, by their file and line."""
    found: dict[tuple[str | None, int | None], list[Finding]] = {}
    for each in find_all(profile)[0]:
        if each.advice and each.file and each.line:
            found.setdefault((each.file, each.line), []).append(each)
    return found


def _merged(found: Iterable[Finding]) -> list[Finding]:
    """One line may be in several pieces of code: a signature each, or serial and parallel."""
    merged: dict[object, Finding] = {}
    for each in found:
        key = each.file or each.name, each.line, each.cause or each.message, each.advice
        if same := merged.get(key):
            each = replace(same, seconds=same.seconds + each.seconds, share=same.share + each.share)
        merged[key] = each
    return list(merged.values())
