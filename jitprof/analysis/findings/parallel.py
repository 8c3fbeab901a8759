"""Parallel regions whose threads are not all working."""

import ast
import math
from collections.abc import Iterator
from dataclasses import replace

from jitprof.analysis.findings.evidence import Diagnosis, Evidence
from jitprof.analysis.findings.finding import Found
from jitprof.analysis.parallel import Region, regions_with_stacks
from jitprof.analysis.syntax.kernel import range_of
from jitprof.base.wording import counted
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.recording.info import PROCESSORS_KEY, number_in
from jitprof.runtimes.lookup import advice
from jitprof.symbols.pools import pool_activity

_MOST_FAIR_CROWDING = 1.25
_WORST_FAIR_BALANCE = 0.8
_MOST_FAIR_OVERHEAD = 1 / 3
_STANDARD_ERRORS = 4


def parallel_findings(profile: Profile, evidence: Evidence) -> Iterator[Found]:
    """Those of the kinds "oversubscribed", "unbalanced" and "spinning"."""
    for region, stacks in regions_with_stacks(evidence.running):
        if not evidence.is_significant(region.seconds, region.samples):
            continue
        site = Frame(region.name, "jit", region.file, line=region.line)
        pools = pool_activity(profile._tree)
        idle = [each for each in stacks if pools.overhead(each._node, each.state)]
        overhead = region.seconds - region.working_seconds
        is_much = evidence.is_significant(overhead, sum(each.samples for each in idle))
        if diagnosis := _oversubscription(profile, region, site):
            yield evidence.finding("oversubscribed", stacks, diagnosis)
        elif _is_unbalanced(region):
            yield evidence.finding("unbalanced", stacks, _imbalance(evidence, region, site))
        elif is_much and overhead > _MOST_FAIR_OVERHEAD * region.seconds:
            message = "a parallel region's threads spin, wait and hand out work"
            change = "Give each launch more work: make the outer loop the parallel one."
            yield evidence.finding("spinning", idle, Diagnosis(None, site, message, None, change))


def _oversubscription(profile: Profile, region: Region, site: Frame) -> Diagnosis | None:
    """The processes of one host that ran the region at the same moment count together."""
    pids = {each.pid for each in region.workers}
    runs = [each for each in profile._runs if each.pid in pids]
    processors = max((number_in(x.info.get(PROCESSORS_KEY, "")) or 0 for x in runs), default=0)
    middles = ((each.process.host, each.started + each.duration / 2) for each in runs)
    at_once = (
        sum(x.process.host == host and 0 <= moment - x.started <= x.duration for x in runs)
        for host, moment in middles
    )
    processes = max(at_once, default=1)
    threads = region.thread_count * processes
    if region.thread_count < 2 or not 0 < processors * _MOST_FAIR_CROWDING < threads:
        return None
    in_each = f" in each of {processes} processes" if processes > 1 else ""
    return Diagnosis(
        "oversubscription",
        site,
        f"a parallel region has {threads} threads on {counted(processors, 'processor')}",
        f"It was launched with {region.thread_count} threads{in_each}.",
        advice("oversubscription").format(
            threads=counted(max(1, processors // processes), "thread")
        ),
    )


def _imbalance(evidence: Evidence, region: Region, site: Frame) -> Diagnosis:
    busy = f"{region.balance * region.thread_count:.1f} of its {region.thread_count} threads"
    message = f"a parallel region keeps {busy} busy"
    shown = f"The busiest thread does {1 / region.balance:.1f} times its part of the work."
    kernel = evidence.kernels.around(region.file, region.line)
    # A region is on the line of its first fused loop, which may come before the `prange`.
    later = (x for x in (kernel.loops if kernel else ()) if x.lineno >= (region.line or 0))
    for loop in later:
        if (header := range_of(loop)) and header.is_parallel:
            start, stop = (ast.unparse(each) for each in (header.start, header.stop))
            fields = {"start": "" if start == "0" else f"{start} + ", "stop": stop}
            change = advice("imbalance").format(variable=header.variable, **fields)
            return Diagnosis("imbalance", replace(site, line=loop.lineno), message, shown, change)
    return Diagnosis("imbalance", site, message, shown, advice("uneven_work"))


def _is_unbalanced(region: Region) -> bool:
    """Whether the busiest thread has more than its share, and by more than chance."""
    if region.balance >= _WORST_FAIR_BALANCE or region.working_seconds < region.seconds / 4:
        return False
    samples = region.samples * region.working_seconds / region.seconds
    busiest = samples * region.workers[0].working_seconds / region.working_seconds
    fair = samples / region.thread_count
    return busiest - fair > _STANDARD_ERRORS * math.sqrt(fair)
