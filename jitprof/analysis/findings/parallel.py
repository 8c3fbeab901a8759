"""Parallel regions whose threads are not all at work."""

import math
from collections.abc import Iterator

from jitprof.analysis.findings.evidence import Finding, RunTime
from jitprof.analysis.parallel import Region, regions
from jitprof.model.profile import Frame, Profile

_WORST_FAIR_BALANCE = 0.8
_MOST_FAIR_OVERHEAD = 1 / 3
_STANDARD_ERRORS = 4


def region_findings(profile: Profile, run_time: RunTime) -> Iterator[Finding]:
    for region in regions(profile):
        if not run_time.matters(region.seconds, region.samples):
            continue
        site = Frame(region.name, "jit", region.file, line=region.line)
        overhead = region.seconds - region.working_seconds
        if _is_unbalanced(region):
            yield run_time.finding(
                "unbalanced",
                region.seconds,
                site,
                f"a parallel region keeps its {region.thread_count} threads"
                f" {region.balance:.0%} busy",
                "Even out its turns, or try numba.set_parallel_chunksize.",
            )
        elif overhead > _MOST_FAIR_OVERHEAD * region.seconds and run_time.matters(
            overhead, round(region.samples * overhead / region.seconds)
        ):
            yield run_time.finding(
                "spinning",
                overhead,
                site,
                "a parallel region's threads spin, wait and hand out work",
                "Give each launch more work: make the outer loop the parallel one.",
            )


def _is_unbalanced(region: Region) -> bool:
    """Whether the busiest thread has more than its part, and by more than chance."""
    if region.balance >= _WORST_FAIR_BALANCE or region.working_seconds < region.seconds / 4:
        return False
    samples = region.samples * region.working_seconds / region.seconds
    busiest = samples * region.workers[0].working_seconds / region.working_seconds
    fair = samples / region.thread_count
    return busiest - fair > _STANDARD_ERRORS * math.sqrt(fair)
