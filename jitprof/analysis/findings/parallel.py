"""Parallel regions whose threads are not all working."""

import math
from collections.abc import Iterator

from jitprof.analysis.findings.evidence import Evidence, Finding
from jitprof.analysis.parallel import Region, regions
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.runtimes.lookup import advice

_WORST_FAIR_BALANCE = 0.8
_MOST_FAIR_OVERHEAD = 1 / 3
_STANDARD_ERRORS = 4


def parallel_findings(profile: Profile, evidence: Evidence) -> Iterator[Finding]:
    """Those of the kinds "unbalanced" and "spinning"."""
    for region in regions(profile):
        if not evidence.is_significant(region.seconds, region.samples):
            continue
        site = Frame(region.name, "jit", region.file, line=region.line)
        overhead = region.seconds - region.working_seconds
        samples = round(region.samples * overhead / region.seconds)
        is_much = evidence.is_significant(overhead, samples)
        if _is_unbalanced(region):
            message = (
                f"a parallel region keeps its {region.thread_count} threads"
                f" {region.balance:.0%} busy"
            )
            yield evidence.finding("unbalanced", region.seconds, site, message, advice("imbalance"))
        elif is_much and overhead > _MOST_FAIR_OVERHEAD * region.seconds:
            yield evidence.finding(
                "spinning",
                overhead,
                site,
                "a parallel region's threads spin, wait and hand out work",
                "Give each launch more work: make the outer loop the parallel one.",
            )


def _is_unbalanced(region: Region) -> bool:
    """Whether the busiest thread has more than its share, and by more than chance."""
    if region.balance >= _WORST_FAIR_BALANCE or region.working_seconds < region.seconds / 4:
        return False
    samples = region.samples * region.working_seconds / region.seconds
    busiest = samples * region.workers[0].working_seconds / region.working_seconds
    fair = samples / region.thread_count
    return busiest - fair > _STANDARD_ERRORS * math.sqrt(fair)
