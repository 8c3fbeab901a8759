"""The analyses are passes over a call tree's nodes, and list no whole stack."""

from dataclasses import replace

import pytest

from jitprof.analysis.allocation_stacks import shown_allocations
from jitprof.analysis.comparison.flame import matched_sides
from jitprof.analysis.comparison.gate import judge
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.analysis.findings.collect import find_all
from jitprof.analysis.findings.evidence import Evidence
from jitprof.analysis.memory_sites import sites
from jitprof.analysis.options import Options
from jitprof.analysis.parallel import regions
from jitprof.live.top.sums import sums_of
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.stacks import Allocations, Frame, Stack, function_key
from jitprof.symbols.pools import launch_frame
from support.profiles import (
    EVAL,
    SITE_PACKAGES,
    jit_frame,
    library_frame,
    profile_of,
    python_frame,
    stack,
)

DEPTH = 2000
SEARCH, KERNEL = python_frame("search"), jit_frame("kernel")
DISPATCHER = Frame("call", "native", library=f"{SITE_PACKAGES}/numba/_dispatcher.so", plumbing=True)


def recursion(*leaf, samples=1):
    """At each depth of `search`, a stack that ends in `leaf` and has allocated 100 bytes."""
    tree, node, stacks, allocations = CallTree(), ROOT, [], []
    for _ in range(DEPTH):
        node = tree.add([EVAL, SEARCH], node)
        end = tree.add(leaf, node)
        stacks.append(Stack._at(tree, end, samples, samples / 1000, 7, 7, "main", "jit", True))
        allocations.append(Allocations._at(tree, end, "python", 7, 100, 1, 100, 100))
    return replace(profile_of(*stacks), allocations=tuple(allocations))


@pytest.fixture(autouse=True)
def _no_whole_stacks(monkeypatch):
    monkeypatch.setattr(CallTree, "path", lambda *_: pytest.fail("a whole stack was listed"))


def test_the_gate_finds_a_slower_function_under_deep_recursion():
    tallies = Tallies([recursion(KERNEL)], [recursion(KERNEL, samples=2)])
    [failure] = judge(tallies, 10)[1].failures
    assert (failure.name, failure.percent) == ("kernel", pytest.approx(100))
    assert [side.seconds for side in matched_sides(tallies)] == pytest.approx([2, 4])


def test_dispatch_is_charged_to_the_innermost_caller():
    [finding] = find_all(recursion(DISPATCHER))
    assert (finding.kind, finding.name, finding.share) == ("dispatch", "search", pytest.approx(1))
    assert find_all(recursion(DISPATCHER, KERNEL)) == []


def test_a_parallel_region_belongs_to_the_function_that_launched_it():
    [region] = regions(recursion(KERNEL, launch_frame(4), jit_frame("body")))
    assert (region.name, region.thread_count, region.samples) == ("kernel", 4, DEPTH)


def test_memory_is_charged_to_the_users_frame_with_at_most_three_callers():
    profile = recursion(library_frame("ones", "numpy/core/numeric.py"))
    [site] = sites(profile)
    assert (site.function, site.bytes, site.other_chains) == ("search", 100 * DEPTH, 3)
    assert [caller.function for caller in site.callers] == ["search"] * 3
    shown = shown_allocations(profile, Options(by_process=True))
    assert {each._leaf for each in shown} == {SEARCH}
    assert profile._tree.frames[profile._tree.parents[shown[0]._node]].name.startswith("process 7")


def test_top_counts_a_recursive_function_once_for_each_stack():
    functions = sums_of(recursion(KERNEL), 2.0, 2.0, has_waits=False).functions
    assert functions.total[function_key(SEARCH), 1] == pytest.approx(2)
    assert functions.own == {(function_key(KERNEL), 10): pytest.approx(2)}


def test_a_finding_names_generated_code_that_has_no_file():
    guest = Frame("heavy", "jit")
    row = stack(1, python_frame("main"), library_frame("call", "wasmtime/_bindings.py"), guest)
    assert Evidence(profile_of(row)).site(row._node) == guest
