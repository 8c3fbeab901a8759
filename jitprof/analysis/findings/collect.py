"""All the findings of a profile."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from jitprof.analysis.compiles import cacheable_compiles, is_own_recompile
from jitprof.analysis.findings.allocation import allocation_findings
from jitprof.analysis.findings.evidence import LEAST_SHARE, Evidence, Finding
from jitprof.analysis.findings.loops import loop_findings
from jitprof.analysis.findings.parallel import parallel_findings
from jitprof.analysis.findings.python_boundary import boundary_findings
from jitprof.base.wording import counted
from jitprof.model.profile import Profile
from jitprof.runtimes.lookup import advice

_LEAST_COMPILE_SECONDS = 0.25
# A thread that was left out would look like one that had no work.
_ABOUT_ALL_THREADS = ("unbalanced", "spinning")


def find_all(profile: Profile) -> tuple[list[Finding], float]:
    """The findings, and the run time that their shares are of.

    Those with advice come first, the largest share first.
    """
    evidence = Evidence(profile)
    finders = loop_findings, allocation_findings, boundary_findings, parallel_findings
    found = _merged(each for finder in finders for each in finder(profile, evidence))
    found += _compile_findings(profile)
    found.sort(key=lambda finding: (finding.advice is None, -finding.share))
    if profile._lacks_threads:
        found = [each for each in found if each.kind not in _ABOUT_ALL_THREADS]
    return found, evidence.seconds


def _merged(found: Iterable[Finding]) -> list[Finding]:
    """One line may be in several pieces of code: a signature each, or serial and parallel."""
    merged: dict[object, Finding] = {}
    for each in found:
        key = each.file or each.name, each.line, each.message, each.advice
        if same := merged.get(key):
            each = replace(same, seconds=same.seconds + each.seconds, share=same.share + each.share)
        merged[key] = each
    return list(merged.values())


def _compile_findings(profile: Profile) -> Iterator[Finding]:
    cacheable = cacheable_compiles(profile)
    seconds = sum(function.seconds for function in cacheable)
    whole = seconds and sum(each.seconds for each in profile.stacks if not is_own_recompile(each))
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
            advice("cache"),
        )
