"""Arrays that a runtime allocates, frees or counts references to in each iteration of a loop."""

from collections.abc import Iterator

from jitprof.analysis.findings.evidence import Candidates, Evidence, Finding
from jitprof.machine.listing import listing
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole


def allocation_findings(profile: Profile, evidence: Evidence) -> Iterator[Finding]:
    """Those of the kinds "allocation" and "reference_counting", at most one for each function."""
    allocate, free = evidence.under(FrameRole.ALLOCATE), evidence.under(FrameRole.FREE)
    unnamed = evidence.under(FrameRole.UNNAMED_ALLOCATOR)
    wrapper = evidence.under(FrameRole.ALLOCATE_WRAPPER)
    in_loop = profile._place_tree.innermost(lambda at: listing(at.code).innermost_loop(at.offset))
    allocating, counting = Candidates[FunctionKey](evidence), Candidates[FunctionKey](evidence)
    sites: dict[FunctionKey, Frame] = {}
    for each in sorted(profile._code_samples, key=lambda each: each.seconds):
        node = each.stack._node
        in_allocator = allocate[node] or free[node] or unnamed[node]
        is_counting = has_role(each.stack._leaf, FrameRole.REFCOUNT)
        if (in_allocator or is_counting) and in_loop[each.place_node]:
            site = evidence.site(node)
            (allocating if in_allocator else counting).add(function_key(site), site, each)
            # An array is freed on the line of its last use, so the line that allocates says more.
            if (wrapper if unnamed[node] else allocate)[node]:
                sites[function_key(site)] = site

    allocators = set()
    for function, site, seconds in allocating.significant():
        allocators.add(function)
        yield evidence.finding(
            "allocation",
            seconds,
            sites.get(function, site),
            "arrays are allocated and freed in a loop",
            "Allocate once before the loop, or work on scalars instead of small arrays.",
        )
    for function, site, seconds in counting.significant():
        if function not in allocators:  # fixing the allocation fixes this too
            yield evidence.finding(
                "reference_counting",
                seconds,
                site,
                "references to arrays are counted in a loop",
                "Take slices and container items before the loop, or index the whole array.",
            )
