"""Memory that Numba's runtime allocates, frees or counts in each turn of a loop."""

import re
from collections.abc import Iterator

from jitprof.analysis.findings.evidence import Finding, RunTime, Sums, site_of
from jitprof.machine.listing import listing
from jitprof.model.profile import Frame, FunctionKey, Profile, function_key
from jitprof.model.sampled_code import CodeSamples

_ALLOCATES = re.compile(r"NRT_(MemInfo_(alloc|new)|Allocate)|nrt_allocate")
_FREES = re.compile(r"NRT_(MemInfo_(call_dtor|destroy)|dealloc|Free)")
# Its DLL exports none of those, and kernels call it for little else. Only allocating has a wrapper.
_UNNAMED = re.compile(r"_nrt_python\.[\w.-]+\+0x")
_WRAPPER = "_ol_array_allocate.<locals>.impl"
_COUNTS = ("<numba incref>", "<numba decref>")


def array_findings(profile: Profile, run_time: RunTime) -> Iterator[Finding]:
    allocating: Sums[FunctionKey] = Sums()
    counting: Sums[FunctionKey] = Sums()
    sites: dict[FunctionKey, Frame] = {}
    for each in sorted(profile._code_samples, key=lambda each: each.seconds):
        frames = each.stack.frames
        allocates = any(_ALLOCATES.match(frame.name) for frame in frames)
        frees = any(_FREES.match(frame.name) for frame in frames)
        if any(_UNNAMED.match(frame.name) for frame in frames):
            allocates = any(frame.name == _WRAPPER for frame in frames)
            frees = not allocates
        if (allocates or frees or frames[-1].name in _COUNTS) and _is_in_loop(each):
            site = site_of(frames)
            sums = allocating if allocates or frees else counting
            sums.add(function_key(site), site, each.seconds, each.samples)
            if allocates:  # An array is freed on the line of its last use, which says less.
                sites[function_key(site)] = site

    allocators = set()
    for function, site, seconds in allocating.that_matter(run_time):
        allocators.add(function)
        yield run_time.finding(
            "allocation",
            seconds,
            sites.get(function, site),
            "arrays are allocated and freed in a loop",
            "Allocate once before the loop, or work on scalars instead of small arrays.",
        )
    for function, site, seconds in counting.that_matter(run_time):
        if function not in allocators:  # whose cure is this one's too
            yield run_time.finding(
                "reference_counting",
                seconds,
                site,
                "references to arrays are counted in a loop",
                "Take slices and container items before the loop, or index the whole array.",
            )


def _is_in_loop(samples: CodeSamples) -> bool:
    return any(listing(code).innermost_loop(offset) for code, offset in samples.places)
