"""Slow leaks under heavy churn, reallocs, and the margins of what is reported."""

import json
import sys

import numpy as np
import pytest

import jitprof
from jitprof.analysis.memory_sites import sites
from support.live import RECORDING, running
from support.programs import command, write_program

MB = 1_000_000

LEAKS = """
    import asyncio, numba, numpy as np

    @numba.njit
    def large_numba(): return np.empty(10_000)
    @numba.njit
    def small_numba(): return np.empty(250)
    def large_numpy(): return np.empty(10_000)
    def small_numpy(): return np.empty(250)
    def large_python(): return bytearray(20_000)
    def small_python(): return bytes(367)

    @numba.njit
    def two_lines(count, every):
        kept = [np.empty(1)]
        for i in range(count):
            dropped = np.empty(10_000)
            leaked = np.empty(10_000)
            dropped[0] = leaked[0] = i
            kept[0] = dropped
            if i % every == 0:
                kept.append(leaked)
        return kept

    def leak(make, count, every):
        kept = []
        for i in range(count * every):
            block = make()
            if i % every == 0:
                kept.append(block)
        return kept

    async def serve(*leaking):
        return leak(*leaking)

    kept = [
        leak(large_numba, 500, 500),
        leak(small_numba, 20_000, 40),
        leak(large_numpy, 500, 2000),
        leak(small_numpy, 20_000, 40),
        asyncio.run(serve(large_python, 2000, 200)),
        leak(small_python, 100_000, 30),
        two_lines(250_000, 500),
    ]
    print("ready")
    input()
"""


@pytest.fixture(scope="module")
def holders(tmp_path_factory):
    """The sites of `LEAKS`, as a dump and as the report have them."""
    folder = tmp_path_factory.mktemp("leaks")
    with running(folder, LEAKS, run=["--memory"]) as target:
        dump = command("dump", str(target.pid), "--memory", "--json", cwd=folder)
        target.process.stdin.write(b"\n")
        target.finish()
    report = command("report", RECORDING, "--view", "memory", "--json", cwd=folder)
    return json.loads(dump.stdout)["holders"], json.loads(report.stdout)["at_end"]


def held(found, text, heap):
    """The bytes and their margin, of the line that has this text."""
    line = next(at for at, each in enumerate(LEAKS.splitlines()) if text in each)
    for site in found:
        if (site["file"] or "").endswith("program.py") and (site["line"], site["heap"]) == (
            line,
            heap,
        ):
            return site["end_bytes"], site["margins"]["end_bytes"]
    return 0, 0


@pytest.mark.xdist_group("memory leaks")
@pytest.mark.also_on("macos")
@pytest.mark.parametrize("heap", ["python", "numpy", "numba"])
@pytest.mark.parametrize("size", ["small", "large"])
def test_a_slow_leak_under_churn_is_sized_within_a_fifth_and_within_its_margin(holders, size, heap):
    headers = 20_000 * 96 * (heap == "numba" and size == "small")
    for found in holders:
        estimate, margin = held(found, f"def {size}_{heap}", heap)
        assert estimate == pytest.approx(40 * MB, rel=0.2)
        assert abs(estimate - 40 * MB - headers) <= 2.5 * margin <= 16 * MB


@pytest.mark.xdist_group("memory leaks")
@pytest.mark.also_on("macos")
def test_of_two_lines_that_churn_alike_only_the_one_that_leaks_holds_memory(holders):
    for found in holders:
        assert held(found, "leaked = ", "numba")[0] == pytest.approx(40 * MB, rel=0.2)
        assert held(found, "dropped = ", "numba")[0] < 4 * MB  # its last block


def test_tracking_takes_little_address_space(tmp_path):
    source = """
        kept = [bytes(100) for _ in range(200_000)]
        print(next(x.split()[1] for x in open("/proc/self/status") if x.startswith("VmSize")))
    """
    program = write_program(tmp_path, source)
    without, tracking = (
        1024 * int(command("run", "-q", "-o", "out", *flags, program, cwd=tmp_path).stdout)
        for flags in ([], ["--memory"])
    )
    assert tracking - without < 20 * MB


def tracked(work):
    with jitprof.Profiler(memory=True, source=False) as profiler:
        kept = work()
    del kept
    return profiler.profile


def site_of(profile, function):
    """Its line with the largest peak."""
    return max((x for x in sites(profile) if x.function == function), key=lambda x: x.peak_bytes)


def grow(piece=b"x" * 1000):
    data = bytearray()
    for _ in range(40_000):
        data += piece
    return data


def grow_and_drop():
    array = np.empty(0)
    for length in range(1000, 1_001_000, 1000):
        array.resize(length, refcheck=False)


def shrink():
    data = bytearray(30 * MB)
    del data[10 * MB :]
    return data


@pytest.mark.portable
def test_a_realloc_counts_only_its_growth():
    profile = tracked(lambda: (grow(), grow_and_drop()))
    grown, dropped = site_of(profile, "grow"), site_of(profile, "grow_and_drop")
    # A bytearray grows by an eighth at a time.
    assert 40 * MB <= grown.bytes == grown.end_bytes <= 46 * MB
    assert (grown.churned_bytes, grown.blocks) == (0, 1)
    assert dropped.churned_bytes == dropped.bytes == 8 * MB


@pytest.mark.portable
def test_what_a_realloc_cuts_off_counts_as_freed():
    rows = [x for x in sites(tracked(shrink)) if x.function == "shrink"]
    totals = [sum(getattr(x, field) for x in rows) for field in ("bytes", "churned_bytes")]
    assert totals == pytest.approx([30 * MB, 20 * MB], abs=MB)


def make(count):
    return [bytes(100) for _ in range(count)]


def through(caller, count):
    return caller(count)


@pytest.mark.short
@pytest.mark.portable
def test_stacks_that_differ_only_in_a_caller_a_zone_or_reused_code_stay_apart():
    zone = jitprof.virtual_function("zone")

    def work():
        kept = []
        for at in range(200):
            name = "even" if at % 2 == 0 else "odd"
            # Each is freed in turn, so the next is likely to have its address.
            scope = {"make": make}
            exec(f"def {name}(count): return make(count)", scope)
            kept.append(through(scope.pop(name), 1000 if name == "even" else 3000))
            for is_in_zone in (True, False):
                with zone if is_in_zone else memoryview(b""):
                    kept.append(through(make, 500 if is_in_zone else 1500))
        return kept

    rows = tracked(work).allocations
    for name, count in ("even", 100_000), ("odd", 300_000), ("zone", 100_000):
        own = [x for x in rows if any(frame.name == name for frame in x.frames)]
        margin = jitprof.Margins.of_sum(x.margins for x in own).end_bytes
        size = count * (sys.getsizeof(bytes(100)) + 8)
        assert sum(x.end_bytes for x in own) == pytest.approx(size, abs=2.5 * margin + 0.01 * size)
        assert margin < 0.2 * size
