"""Sampling allocations in real programs, whose sizes are known."""

import ctypes
import math
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import jitprof
from jitprof.errors import UsageError
from jitprof.live import client
from jitprof.live.errors import UnreachableError
from jitprof.live.protocol import Option
from jitprof.loading.load import profile_of
from support.compilers import guest_library
from support.live import RECORDING, running, wait_for
from support.packages import IS_FREE_THREADED
from support.programs import profile_program

MB = 1_000_000
INTERVAL = 128 * 1024


def rows_of(profile, function, heap=None):
    return [
        row
        for row in profile.allocations
        if heap in (None, row.heap) and any(f.name.endswith(function) for f in row.frames)
    ]


def total(profile, function, field="end_bytes", heap=None):
    return sum(getattr(row, field) for row in rows_of(profile, function, heap))


def exactly(size):
    """But for headers, and a few small blocks that may have been sampled on the way."""
    return pytest.approx(size, abs=4 * INTERVAL)


def sampled(size):
    return pytest.approx(size, abs=5 * math.sqrt(size * INTERVAL))


def heap_dump(pid):
    return profile_of([("heap_dump", client.heap_dump(pid))])


def tracked(work):
    with jitprof.Profiler(memory=True, source=False) as profiler:
        kept = work()
    del kept
    return profiler.profile


KERNELS = """
    import numba, numpy as np

    @numba.njit
    def large():
        return np.empty(25_000_000)

    @numba.njit
    def medium():
        return np.empty(7_500_000)

    @numba.njit
    def small():
        return np.empty(2_500_000)

    @numba.njit
    def churn(count):
        total = 0.0
        for i in range(count):
            scratch = np.empty(1000 + i % 2)
            scratch[i % 7] = i
            total += scratch[:7].max() > 0
        return total

    @numba.njit
    def forever(flag):
        while flag[0] == 0:
            flag[1] = churn(1)

    churn(0), forever(np.ones(2))
    held = [large(), medium(), small()]
    churn(2_000_000)
    print("ready")
    input()
    del held[0]
    print("freed")
    if input():
        forever(np.zeros(2))
"""


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """What `KERNELS` holds at first, and inside its endless kernel; and then its recording."""
    folder = tmp_path_factory.mktemp("kernels")

    def in_kernel():
        profile = heap_dump(target.pid)
        return profile if rows_of(profile, "forever", "numba") else None

    def with_the_free():
        profile = jitprof.load(folder / RECORDING)
        return profile if total(profile, "large", "peak_bytes") > total(profile, "large") else None

    with running(folder, KERNELS, run=["--memory"]) as target:
        first = heap_dump(target.pid)
        assert target.ask() == "freed"
        target.process.stdin.write(b"go on\n")
        return first, wait_for(in_kernel), wait_for(with_the_free)


LIVE_SITES = [("large", 5, 200 * MB), ("medium", 9, 60 * MB), ("small", 13, 20 * MB)]


def biggest(profile, field):
    rows = sorted(profile.allocations, key=lambda row: -getattr(row, field))
    for row in (row for row in rows if row.heap == "numba"):
        frame = [f for f in row.frames if (f.file or "").endswith("program.py")][-1]
        yield frame.name, frame.line, pytest.approx(getattr(row, field), rel=0.001)


@pytest.mark.xdist_group("memory kernels")
@pytest.mark.also_on("macos")
def test_numba_functions_that_hold_memory_are_ranked_with_their_lines(kernels):
    first, _, recording = kernels
    assert list(biggest(first, "end_bytes"))[:3] == LIVE_SITES
    assert list(biggest(recording, "peak_bytes"))[:3] == LIVE_SITES
    assert total(first, "large", heap="python") < MB


@pytest.mark.xdist_group("memory kernels")
@pytest.mark.also_on("macos")
def test_freed_memory_is_gone_even_while_a_kernel_holds_the_gil(kernels):
    _, later, recording = kernels
    for profile in (later, recording):
        assert total(profile, "large", heap="numba") == 0
        assert total(profile, "medium", heap="numba") == exactly(60 * MB)


@pytest.mark.xdist_group("memory kernels")
@pytest.mark.also_on("macos")
def test_a_kernel_that_churns_is_counted_but_makes_no_peak(kernels):
    first, _, _ = kernels
    assert total(first, "churn", "bytes", "numba") == pytest.approx(16_200 * MB, rel=0.05)
    assert total(first, "churn", "peak_bytes", "numba") < 4 * MB


def make_small_objects():
    return [bytes(100) for _ in range(300_000)]


def make_middling_objects():
    return [bytes(3000) for _ in range(15_000)]


def make_and_drop():
    for _ in range(100_000):
        bytes(100)


@pytest.mark.short
@pytest.mark.portable
def test_many_small_objects_are_counted_without_bias():
    profile = tracked(lambda: (make_small_objects(), make_middling_objects(), make_and_drop()))
    size = 300_000 * (sys.getsizeof(bytes(100)) + 8)
    assert total(profile, "make_small_objects") == sampled(size)
    assert total(profile, "make_middling_objects") == sampled(15_000 * sys.getsizeof(bytes(3000)))
    assert total(profile, "make_and_drop") <= 2 * INTERVAL
    assert total(profile, "make_and_drop", "bytes") > 5 * MB
    assert {row.heap for row in profile.allocations} == {"python"}


@pytest.mark.parametrize("allocator", ["malloc", "debug", "malloc_debug"])
@pytest.mark.also_on("macos")
def test_other_allocators_count_each_block_once(tmp_path, allocator):
    if IS_FREE_THREADED and "malloc" in allocator:
        pytest.skip("without the GIL, CPython allows only mimalloc")
    source = """
        def small(): return [bytes(100) for _ in range(200_000)]
        def large(): return bytes(30_000_000)
        def dropped(): return [bytes(100) for _ in range(100_000)]
        kept = small(), large(), len(dropped())
    """
    profile = profile_program(tmp_path, source, "--memory", env={"PYTHONMALLOC": allocator})
    assert total(profile, "small") == sampled(200_000 * (sys.getsizeof(bytes(100)) + 8))
    assert total(profile, "large") == exactly(30 * MB)
    assert total(profile, "dropped") <= 2 * INTERVAL


def in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results


def make_array():
    return np.zeros(5 * MB)


def make_array_for_another_thread():
    return [np.empty(3 * MB)]


@pytest.mark.short
@pytest.mark.portable
def test_numpy_buffers_count_once_in_any_thread_and_any_thread_frees_them():
    def work():
        in_thread(make_array_for_another_thread().clear)
        return in_thread(make_array)

    profile = tracked(work)
    assert total(profile, "make_array", heap="numpy") == exactly(40 * MB)
    assert total(profile, "make_array") == exactly(40 * MB)
    assert total(profile, "make_array_for_another_thread", "bytes") == exactly(24 * MB)
    assert total(profile, "make_array_for_another_thread") == exactly(0)


@pytest.mark.also_on("macos")
def test_numpy_is_met_when_it_is_imported_later_and_keeps_its_handler(tmp_path):
    source = """
        import numpy as np
        def make(): return np.empty(2_000_000)
        kept = make()
        core = np._core if np.__version__ >= "2" else np.core
        assert core.multiarray.get_handler_name(kept) == "default_allocator"
    """
    profile = profile_program(tmp_path, source, "--memory")
    assert total(profile, "make", heap="numpy") == exactly(16 * MB)


def make_to_resize():
    return bytearray(10 * MB), np.empty(MB)


def resize(data, array):
    data *= 3
    array.resize(2 * MB, refcheck=False)


def fail_to_resize(data, array):
    with pytest.raises(MemoryError):
        data *= 2**35
    with pytest.raises(MemoryError):
        array.resize(2**58, refcheck=False)


@pytest.mark.short
@pytest.mark.portable
def test_a_realloc_moves_a_block_to_its_own_line_unless_it_fails():
    def work():
        blocks = make_to_resize()
        resize(*blocks)
        fail_to_resize(*blocks)
        return blocks

    profile = tracked(work)
    assert total(profile, "make_to_resize") == exactly(0)
    assert total(profile, "fail_to_resize") == exactly(0)
    held = {heap: total(profile, "resize", heap=heap) for heap in ("python", "numpy")}
    assert held == {"python": exactly(30 * MB), "numpy": exactly(16 * MB)}


def make_first():
    return bytes(30 * MB)


def make_second():
    return bytes(20 * MB)


def make_third():
    return bytes(10 * MB)


@pytest.mark.portable
def test_the_peak_has_what_was_live_together():
    def work():
        kept = make_third()
        make_first()
        return kept, make_second()

    profile = tracked(work)
    names = ("make_first", "make_second", "make_third")
    at_peak = [total(profile, name, "peak_bytes") for name in names]
    assert at_peak == [exactly(30 * MB), 0, exactly(10 * MB)]


@pytest.mark.portable
def test_in_a_pause_frees_count_and_allocations_do_not():
    earlier = make_third()
    with jitprof.Profiler(memory=True, source=False) as profiler:
        first = make_first()
        profiler.pause()
        second = make_second()
        del first, earlier
        profiler.resume()
        del second
    profile = profiler.profile
    assert total(profile, "make_first", "bytes") == exactly(30 * MB)
    assert total(profile, "make_second", "bytes") == 0
    assert sum(row.end_bytes for row in profile.allocations) < MB


def allocators():
    found = [(ctypes.c_void_p * 5)() for _ in range(3)]
    for domain, allocator in enumerate(found):
        ctypes.pythonapi.PyMem_GetAllocator(domain, allocator)
    return [list(allocator) for allocator in found]


@pytest.mark.short
@pytest.mark.parametrize("order", ["(<>)", "(<)>", "<(>)", "<()>"])
@pytest.mark.portable
def test_tracemalloc_starts_and_stops_at_any_time_and_no_hook_is_left(order):
    before = allocators()
    profiler = jitprof.Profiler(memory=True, source=False)
    steps = {"(": tracemalloc.start, ")": tracemalloc.stop, "<": profiler.start, ">": profiler.stop}
    kept, expected = [], 0
    for count, step in enumerate(order, 1):
        steps[step]()
        kept.append(make_third())
        expected += 10 * MB * ("<" in order[:count] and ">" not in order[:count])
        assert tracemalloc.get_traced_memory()[0] >= 10 * MB * tracemalloc.is_tracing()
    assert total(profiler.profile, "make_third") == exactly(expected)
    assert allocators() == before


def test_a_subinterpreter_runs_while_memory_is_tracked(tmp_path):
    pytest.importorskip("_testcapi", reason="it is what starts a subinterpreter on every version")
    source = """
        import _testcapi
        assert _testcapi.run_in_subinterp("kept = [bytes(100) for _ in range(200_000)]") == 0
    """
    profile = profile_program(tmp_path, source, "--memory")
    assert sum(row.peak_bytes for row in profile.allocations) > 20 * MB
    assert sum(row.end_bytes for row in profile.allocations) < 8 * MB


ARENA = """
    #include <errno.h>
    #include <jitprof.h>
    #ifdef _WIN32
    #include <windows.h>
    #else
    #define SetLastError(error)
    #define GetLastError() EDOM
    #endif

    int take_blocks(char *arena, int count) {
        errno = EDOM;
        SetLastError(EDOM);
        for (int i = 0; i < count; i++)
            jitprof_note_alloc(arena + i * 100, 100);
        for (int i = 0; i < count; i += 2)
            jitprof_note_free(arena + i * 100);
        return GetLastError() == EDOM && errno == EDOM;
    }
"""


@pytest.mark.portable
def test_a_runtime_in_c_reports_its_heap_from_its_own_frame(tmp_path):
    take_blocks = ctypes.CDLL(str(guest_library(tmp_path, ARENA))).take_blocks
    with jitprof.Profiler(memory=True, source=False) as profiler:
        assert take_blocks(ctypes.c_void_p(4096), 1_000_000)
    rows = rows_of(profiler.profile, "take_blocks")
    assert {(row.heap, row.frames[-1].name) for row in rows} == {("runtime", "take_blocks")}
    assert sum(row.bytes for row in rows) == sampled(100 * MB)
    assert sum(row.blocks for row in rows) * 100 == sampled(100 * MB)
    assert sum(row.end_bytes for row in rows) == sampled(50 * MB)


@pytest.mark.portable
def test_a_runtime_in_python_may_note_the_address_of_a_tracked_array():
    def work():
        arena = make_array()
        jitprof.note_alloc(arena.ctypes.data, 7 * MB)
        jitprof.note_alloc(arena.ctypes.data + 7 * MB, 5 * MB)
        jitprof.note_free(arena.ctypes.data)
        with pytest.raises(UsageError, match="size is -1"):
            jitprof.note_alloc(8, -1)
        return arena

    jitprof.note_alloc(8, 99 * MB)
    profile = tracked(work)
    assert total(profile, "work", heap="runtime") == 5 * MB
    assert total(profile, "work", heap="numpy") == 40 * MB


FORKS = """
    import os, sys
    def in_parent(): return bytes(30_000_000)
    def in_child(): return bytes(20_000_000)
    kept = in_parent()
    if not os.fork():
        kept = in_child()
"""


@pytest.mark.also_on("macos")
def test_a_forked_child_records_its_own_memory(tmp_path):
    source = FORKS + "        sys.exit()\n    os.wait()\n"
    profile_program(tmp_path, source, "--memory", "--subprocesses")
    paths = sorted(tmp_path.glob("out.jitprof*"))
    parent, child = (jitprof.load(path, children=False) for path in paths)
    assert (total(parent, "in_parent"), total(parent, "in_child")) == (exactly(30 * MB), 0)
    assert (total(child, "in_parent"), total(child, "in_child")) == (0, exactly(20 * MB))


@pytest.mark.also_on("macos")
def test_a_listeners_forked_child_answers_for_itself(tmp_path):
    source = f"""
    import jitprof
    jitprof.listen(memory=True){FORKS}
        print("ready")
        print(os.getpid())
        sys.stdin.read()
    else:
        os.wait()
    """
    with running(tmp_path, source) as target:
        parent, child = heap_dump(target.pid), heap_dump(int(target.read_line()))
        target.finish()
    assert (total(parent, "in_parent"), total(parent, "in_child")) == (exactly(30 * MB), 0)
    assert (total(child, "in_parent"), total(child, "in_child")) == (0, exactly(20 * MB))


ON_REQUEST = """
    import sys
    def early(): return bytes(30_000_000)
    def late(): return bytes(20_000_000)
    kept = [early()]
    print("ready")
    for line in sys.stdin:
        kept.append(late())
        print("done")
"""


@pytest.mark.also_on("macos")
def test_a_stream_counts_only_the_blocks_of_its_own_time(tmp_path):
    with running(tmp_path, ON_REQUEST, run=["--memory"]) as target:
        with client.Stream(target.pid, Option.MEMORY) as stream:
            target.ask()
            stream.stop()
            profile = profile_of([("stream", stream.read_to_end())])
        target.finish()
    assert (total(profile, "early"), total(profile, "late")) == (0, exactly(20 * MB))


@pytest.mark.also_on("macos")
def test_dumps_go_on_after_the_recording_has_reached_its_limit(tmp_path):
    with running(tmp_path, ON_REQUEST, run=["--memory", "-d", "0.05"]) as target:
        wait_for(lambda: jitprof.load(tmp_path / RECORDING)._runs[0].finished)
        target.ask()
        profile = heap_dump(target.pid)
        target.finish()
    assert total(profile, "early") + total(profile, "late") == exactly(50 * MB)
    assert total(jitprof.load(tmp_path / RECORDING), "late") == 0


@pytest.mark.also_on("macos")
def test_a_process_that_tracks_nothing_says_so(tmp_path):
    with running(tmp_path, ON_REQUEST, run=[]) as target:
        for option, rate in ((Option.HEAP_DUMP, 0), (Option.MEMORY, 100)):
            with pytest.raises(UnreachableError, match="does not track its memory"):
                client.Stream(target.pid, option, rate)
        target.finish()
