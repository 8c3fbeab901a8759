"""Arrays that a runtime makes only to free them, or counts references to in a loop."""

import ast
from collections import Counter
from collections.abc import Iterator
from functools import cache

from jitprof.analysis.findings.evidence import Candidates, Diagnosis, Evidence
from jitprof.analysis.findings.finding import Found
from jitprof.analysis.syntax.kernel import Kernel, assigned_in, names_in, quoted
from jitprof.analysis.syntax.temporaries import temporaries_among
from jitprof.analysis.syntax.types import ALLOCATORS, called_name
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.runtimes.lookup import advice, has_role
from jitprof.runtimes.table import FrameRole

# A line that calls one of these has its time there, whatever it allocates.
_COSTLY = (
    "sort",
    "argsort",
    "median",
    "percentile",
    "unique",
    "solve",
    "inv",
    "convolve",
    "random",
)


def allocation_findings(profile: Profile, evidence: Evidence) -> Iterator[Found]:
    """Those of the kinds "allocation" and "reference_counting", at most one for each function.

    An allocation's time includes filling and reading the arrays, on the lines that make them.
    """
    allocate, free = evidence.under(FrameRole.ALLOCATE), evidence.under(FrameRole.FREE)
    unnamed = evidence.under(FrameRole.UNNAMED_ALLOCATOR)
    wrapper = evidence.under(FrameRole.ALLOCATE_WRAPPER)
    in_loop = evidence.in_loop
    allocating, counting = Candidates[FunctionKey](evidence), Candidates[FunctionKey](evidence)
    temporaries = cache(_temporaries)
    # An array is freed on the line of its last use, so the line that allocates says more.
    makers: dict[FunctionKey, dict[Frame, tuple[float, Kernel | None]]] = {}
    in_allocator = Counter[FunctionKey]()
    for each in evidence.unexplained:
        node, site = each.stack._node, evidence.site(each.stack._node)
        function, kernel = function_key(site), evidence.kernels.of(site, each.place.code)
        is_allocator = (allocate[node] or free[node] or unnamed[node]) and in_loop[each.place_node]
        is_making = bool(kernel and temporaries(kernel, site.line))
        if has_role(each.stack._leaf, FrameRole.REFCOUNT) and not (is_allocator or is_making):
            if in_loop[each.place_node]:
                counting.add(function, site, each)
        elif is_allocator or is_making:
            allocating.add(function, site, each)
            in_allocator[function] += each.samples * bool(is_allocator)
            if is_making or (wrapper if unnamed[node] else allocate)[node]:
                lines = makers.setdefault(function, {})
                lines[site] = lines.get(site, (0, None))[0] + each.seconds, kernel

    allocators = set()
    for function, hottest, _ in allocating.significant():
        allocators.add(function)
        evidence.claim(rows := allocating.rows[function])
        lines = makers.get(function) or {hottest: (0.0, None)}
        site = max(lines, key=lambda each: lines[each][0])
        samples = sum(each.samples for each in rows)
        shown = f"The allocator itself has {in_allocator[function]:,} of these {samples:,} samples."
        yield evidence.finding("allocation", rows, _diagnosis(site, lines[site][1], shown))
    for function, site, _ in counting.significant():
        if function not in allocators:  # fixing the allocation fixes this too
            message = "references to arrays are counted in a loop"
            change = "Take slices before the loop, or index the whole array."
            diagnosis = Diagnosis(None, site, message, advice=change)
            yield evidence.finding("reference_counting", counting.rows[function], diagnosis)


def _temporaries(kernel: Kernel, line: int | None) -> list[ast.expr]:
    nodes = kernel.on_line(line)
    words = {getattr(each, "attr", None) for each in nodes}
    return temporaries_among(kernel, nodes) if words.isdisjoint(_COSTLY) else []


def _diagnosis(site: Frame, kernel: Kernel | None, shown: str) -> Diagnosis:
    message = "temporary arrays are allocated, filled and freed"
    made = _temporaries(kernel, site.line) if kernel else []
    if not (kernel and made):
        change = "Allocate once before the loop, or work on scalars in place of small arrays."
        return Diagnosis("temporary_arrays", site, message, shown, change)
    first, parent = made[0], kernel.parents[made[0]]
    change = advice("scalarize").format(expression=quoted(first))
    if isinstance(first, ast.Call) and called_name(first) in ALLOCATORS:
        varying = assigned_in(*kernel.loops_around(first)[:1])
        if isinstance(parent, ast.Assign) and varying.isdisjoint(names_in(first)):
            topic = "hoist" if kernel.loops_around(first) else "hoist_to_caller"
            change = advice(topic).format(name=quoted(parent.targets[0]))
        else:
            change = advice("largest_buffer").format(expression=quoted(first))
    shown = f"{quoted(first)} makes a new array each time. {shown}"
    return Diagnosis("temporary_arrays", site, message, shown, change)
