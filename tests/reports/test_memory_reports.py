import io
import json
import random
from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.memory_sites import sites, size_text
from jitprof.analysis.notes import notes_on
from jitprof.analysis.options import Options
from jitprof.loading.load import profile_of
from jitprof.model.profile import Profile
from jitprof.model.selection import Selection
from jitprof.model.stacks import Frame
from jitprof.recording.source import decompress
from jitprof.reports.views.by_name import write_json, write_text
from jitprof.reports.views.memory import live_holders, memory
from jitprof.reports.views.summary import summary
from support import profiles
from support.mutations import show_in_every_way
from support.programs import command, profile_program
from support.recordings import VERSION_2_MEMORY, Recording

MB = 10**6
NUMPY, NUMBA = 2, 3
PACKAGES = "/env/lib/python3.12/site-packages"


def python(name, file="/app/main.py", line=1):
    return Frame(name, "python", file, 1, line)


MODULE, WORK = python("<module>", line=30), python("work", line=12)
ALLOCATOR = Frame("PyDataMem_UserNEW", "native", library=f"{PACKAGES}/numpy/_multiarray_umath.so")
ONES = python("ones", f"{PACKAGES}/numpy/_core/numeric.py", 200)
KERNEL = Frame("kernel", "jit", "/app/main.py", 4, 6)
NUMBAS_EMPTY = Frame("impl", "jit", f"{PACKAGES}/numba/np/arrayobj.py", 4000, 4001)
COMPILE = python("Dispatcher.compile", f"{PACKAGES}/numba/core/dispatcher.py")
IMPORT = python("_find_and_load", "<frozen importlib._bootstrap>")
ZONE = Frame("zone", "virtual")


def held(*frames, size=MB, heap="numpy", pid=1):
    return profiles.allocations(frames, heap, pid, size, 1, size, size)


def sites_of(*allocations, **options):
    return sites(Profile((), allocations=allocations), Options(**options))


def opened(*recordings, **selection):
    return profile_of([("made", bytes(each)) for each in recordings], Selection(**selection))


def words(report, width=None):
    return [" ".join(line.plain.split()) for line in report.draw(width)]


def spike(**start):
    made = Recording(**start)
    exact, sampled = (0, 0, 0, 0), (13 * MB, 9, 5 * MB, 0)
    made.memory(1000, ("ab", NUMBA, 200 * MB, 1, 200 * MB, 200 * MB), peak_at=900, errors=[exact])
    made.progress(1000, resident=280 * MB)
    freed, churning = (200 * MB, 1, 0, 200 * MB), (3040 * MB, 1520, 40 * MB, 0)
    rows = ("ab", NUMBA, *freed), ("ac", NUMPY, *churning)
    made.memory(2000, *rows, peak_at=900, errors=[exact, sampled])
    return made.progress(2000, resident=120 * MB)


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (0, "0 MB"),
        (99_999, "<0.1 MB"),
        (400_000, "0.4 MB"),
        (99_960_000, "100 MB"),
        (999_600_000, "1.00 GB"),
        (1234 * 10**9, "1,234.0 GB"),
    ],
)
def test_sizes_are_in_decimal_megabytes_or_gigabytes(size, expected):
    assert size_text(size) == expected


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ((MODULE, WORK, ONES, ALLOCATOR), WORK),
        ((MODULE, WORK, python("loads", "/env/lib/python3.12/json/__init__.py")), WORK),
        ((MODULE, WORK, python("__init__", "<string>")), WORK),
        ((MODULE, WORK, ZONE, ALLOCATOR), WORK),
        ((MODULE, WORK, KERNEL, NUMBAS_EMPTY), KERNEL),
        ((python("<module>", "<string>", 3), ONES), python("<module>", "<string>", 3)),
        (
            (python("<module>", "/env/bin/tool"), python("run", f"{PACKAGES}/tool/a.py"), ONES),
            python("run", f"{PACKAGES}/tool/a.py"),
        ),
        ((ALLOCATOR,), Frame("[no line]", "virtual")),
    ],
)
def test_memory_is_charged_to_the_users_line(frames, expected):
    (site,) = sites_of(held(*frames))
    assert (site.function, site.file, site.line) == (expected.name, expected.file, expected.line)


def test_a_runtimes_heap_is_charged_to_its_guests_function():
    assert sites_of(held(MODULE, ZONE, ALLOCATOR, heap="runtime"))[0].function == "zone"


def test_all_looks_inside_libraries():
    (site,) = sites_of(held(MODULE, WORK, ONES, ALLOCATOR), folded=False)
    assert [site.function, *(x.function for x in site.callers)] == ["ones", "work", "<module>"]


def test_all_compiles_are_one_row_and_so_are_all_imports():
    found = sites_of(
        held(MODULE, COMPILE, ONES),
        held(MODULE, WORK, COMPILE, heap="python", size=2 * MB),
        held(MODULE, IMPORT, ONES),
        held(MODULE, WORK, IMPORT, ONES),
    )
    assert [(x.function, x.heap, x.peak_bytes, x.callers) for x in found] == [
        ("[compiling]", "mixed", 3 * MB, ()),
        ("[importing]", "numpy", 2 * MB, ()),
    ]


def test_a_line_names_the_callers_that_bring_most_and_counts_the_others():
    (site,) = sites_of(held(MODULE, KERNEL), held(MODULE, WORK, KERNEL, size=5 * MB))
    assert [(x.function, x.line) for x in site.callers] == [("work", 12), ("<module>", 30)]
    assert (site.other_chains, site.end_bytes) == (1, 6 * MB)


def test_each_caller_of_a_line_has_its_own_bytes():
    first, second = python("first", line=20), python("second", line=25)
    allocations = held(first, WORK, size=120 * MB), held(second, WORK, ONES, size=80 * MB)
    report = memory(replace(opened(spike()), allocations=allocations), Options())
    (site,) = report.at_peak
    chains = [(x.callers[0].function, x.callers[0].line, x.bytes) for x in site.chains]
    assert chains == [("first", 20, 120 * MB), ("second", 25, 80 * MB)]
    assert words(report)[6:9] == [
        "200 MB ±? 100.0% numpy work main.py:12 2 callers:",
        "120 MB ±? first:20",
        "80.0 MB ±? second:25",
    ]


def test_the_callers_that_are_not_drawn_still_add_up_to_their_line():
    allocations = tuple(held(python(f"f{n}"), WORK, size=n * MB) for n in range(1, 6))
    lines = words(memory(replace(opened(spike()), allocations=allocations), Options()))
    assert lines[6:11] == [
        "15.0 MB ±? 100.0% numpy work main.py:12 5 callers:",
        "5.0 MB ±? f5:1",
        "4.0 MB ±? f4:1",
        "3.0 MB ±? f3:1",
        "3.0 MB 2 more; see --json",
    ]


def test_the_peaks_of_processes_that_never_ran_together_are_called_a_sum():
    profile = opened(spike(pid=1), spike(pid=2, started=5000))
    in_view, in_summary = (" ".join(words(x(profile, Options()))) for x in (memory, summary))
    assert "Sum of the processes' peaks: 400 MB" in in_view
    assert "Memory: 400 MB in summed peaks" in in_summary
    assert "at the peak" not in in_view + in_summary
    assert summary(profile, Options()).memory.processes == 2


def test_processes_are_summed_unless_they_are_asked_for_apart():
    both = held(WORK, pid=1), held(WORK, pid=2, size=2 * MB)
    assert [(x.pid, x.end_bytes) for x in sites_of(*both)] == [(None, 3 * MB)]
    assert [x.pid for x in sites_of(*both, by_process=True)] == [2, 1]


@pytest.mark.short
def test_the_view_shows_the_peak_the_end_and_the_churn():
    assert words(memory(opened(spike()), Options())) == [
        "memory peak end over 2.0 s",
        "resident 280 MB 120 MB █▄",
        "tracked 200 MB 40.0 MB ▆▂",
        "",
        "Held at the peak (0.90 s): 200 MB",
        "size margin share heap function line called from",
        "200 MB exact 100.0% numba b a",
        "",
        "Held at the end: 40.0 MB ±10.0 MB",
        "size margin share heap function line called from",
        "40.0 MB ±10.0 MB 100.0% numpy c a",
        "",
        "Allocated and freed again: 3.20 GB ±24.0 MB",
        "size margin rate blocks heap function line called from",
        "3.00 GB ±24.0 MB 1.50 GB/s 1,500 numpy c a",
        "200 MB exact 100 MB/s 1 numba b a",
    ]


def test_the_course_adds_up_only_the_processes_that_run_at_the_time():
    report = memory(opened(spike(pid=1), spike(pid=2, started=1000)), Options())
    assert [step.resident_bytes // MB for step in report.course] == [0, 280, 400, 120]
    assert (report.peak_bytes, report.peak_seconds) == (400 * MB, None)
    assert "Summed over 2 processes, each at its own peak" in words(report)


def test_a_range_keeps_the_recordings_own_times():
    report = memory(opened(spike(), start=1.5), Options())
    assert (report.peak_bytes, report.peak_seconds) == (40 * MB, pytest.approx(2))
    assert [step.seconds for step in report.course] == [pytest.approx(2)]


def test_a_thread_filter_leaves_memory_whole_and_says_so():
    profile = opened(spike().busy("a", 0, 5), threads=(1,))
    assert memory(profile, Options()).peak_bytes == 200 * MB
    assert any("memory belongs to no thread" in note for note in notes_on(profile))


def test_without_allocations_the_view_has_the_resident_size_and_names_the_flag():
    *sizes, advice = words(memory(opened(Recording().progress(9, resident=50 * MB)), Options()))
    assert sizes == ["memory peak end", "resident 50.0 MB 50.0 MB"]
    assert "--memory" in advice


def test_live_holders_leave_out_what_was_freed():
    report, stream = live_holders(opened(spike()), Options()), io.StringIO()
    assert words(report)[0] == "Memory: 40.0 MB ±10.0 MB tracked, 120 MB resident"
    write_json("holders", report, stream)
    (holder,) = json.loads(stream.getvalue())["holders"]
    assert (holder["function"], holder["end_bytes"]) == ("c", 40 * MB)
    assert holder["margins"]["end_bytes"] == 10 * MB


def test_margins_add_up_as_independent_errors_do():
    report = memory(opened(*(spike(pid=pid) for pid in range(1, 5))), Options())
    assert (report.end_bytes, report.at_end[0].margins.end_bytes) == (160 * MB, 20 * MB)
    assert report.margins.end_bytes == 20 * MB


def test_a_recording_that_states_no_margins_shows_them_as_unknown():
    report = memory(jitprof.load(VERSION_2_MEMORY), Options())
    assert (report.margins, report.at_end[0].margins) == (None, None)
    assert any(line.startswith("80.0 MB ±? ") for line in words(report))


@pytest.mark.parametrize("view", [memory, live_holders])
def test_a_line_that_was_sampled_too_thinly_is_not_said_to_hold_nothing(view):
    # 100 samples of 40 MB each.
    thin = Recording().memory(9, ("ab", NUMBA, 4000 * MB, 9, 0, 0), errors=[(400 * MB, 1, 0, 0)])
    note = "Too few samples to tell what b holds: it may be up to 120 MB."
    assert note in words(view(opened(thin.progress(9)), Options()))
    assert not view(opened(spike()), Options()).undecided


def test_the_summary_has_the_peak_and_leads_to_the_view():
    lines = words(summary(opened(spike()), Options()))
    assert "Memory: 200 MB at the peak, 40.0 MB ±10.0 MB at the end; up to 280 MB resident" in lines
    assert "200 MB exact 100.0% numba b" in lines
    assert lines[-1] == "Next: jitprof report made --view memory"


def test_the_summary_keeps_compiles_and_crumbs_out_of_its_holders():
    allocations = held(MODULE, COMPILE, size=9 * MB), held(WORK), held(MODULE, size=100)
    report = summary(replace(opened(spike()), allocations=allocations), Options())
    assert [site.function for site in report.memory.holders] == ["work"]
    assert "Not ranked: 9.0 MB from compiling" in words(report)


def test_a_stream_that_has_no_bars_gets_ascii():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    write_text(memory(opened(spike()), Options()), stream)
    assert b"120 MB  #-\n" in stream.buffer.getvalue()
    assert b"40.0 MB ~10.0 MB\n" in stream.buffer.getvalue()


def test_a_recording_of_memory_alone_opens_in_every_view():
    for made in spike(), Recording().memory(0):
        shown = [show_in_every_way(bytes(made), random.Random(seed)) for seed in range(8)]
        assert any(shown)  # some seeds select a thread, of which there is none


def test_names_stay_inert_and_the_callers_are_cut_before_the_line():
    name = "[b]\x1b[2J\n"
    frames = python("caller" * 30), python(name, f"/app/{name}.py")
    profile = replace(opened(spike()), allocations=(held(*frames),))
    lines = [line.plain for line in memory(profile, Options()).draw(88)]
    assert all(line.isprintable() and len(line) <= 88 for line in lines)
    assert any(r"[b]\x1b[2J\n  [b]\x1b[2J\n.py:1  caller" in line for line in lines)


TWO_CALLERS = """
    def allocate(size): return bytearray(size)
    def first(): return allocate(120_000_000)
    def second(): return allocate(80_000_000)
    kept = first(), second()
"""


def test_a_real_function_that_allocates_for_two_callers_credits_each(tmp_path):
    site, *_ = memory(profile_program(tmp_path, TWO_CALLERS, "--memory"), Options()).at_peak
    assert (site.function, site.line) == ("allocate", 1)
    assert [(x.callers[0].function, x.callers[0].line, x.bytes) for x in site.chains] == [
        ("first", 2, pytest.approx(120 * MB, rel=0.02)),
        ("second", 3, pytest.approx(80 * MB, rel=0.02)),
    ]


THREE_HOLDERS = """
    import numpy as np
    from numba import njit

    @njit
    def large(): return np.empty(200_000_000, np.uint8)
    @njit
    def medium(): return np.empty(60_000_000, np.uint8)
    @njit
    def small(): return np.empty(20_000_000, np.uint8)
    def passing(): return np.ones(40_000_000, np.uint8)

    kept = [small(), large(), medium()]
    passing()
"""


def test_three_kernels_are_ranked_with_their_lines_and_freed_memory_is_gone(tmp_path):
    pytest.importorskip("numba")
    profile_program(tmp_path, THREE_HOLDERS, "--memory")
    result = command("report", "out.jitprof", "--view", "memory", "--json", cwd=tmp_path)
    report = json.loads(result.stdout)

    def own(table, measure):
        rows = [x for x in report[table] if x["file"] and x[measure] > 10 * MB]
        return [(x["function"], x["line"], x["heap"], x[measure]) for x in rows]

    large, medium, passing, small = (
        (name, line, heap, pytest.approx(size * MB, rel=0.1))
        for name, line, heap, size in [
            ("large", 5, "numba", 200),
            ("medium", 7, "numba", 60),
            ("passing", 10, "numpy", 40),
            ("small", 9, "numba", 20),
        ]
    )
    assert own("at_peak", "peak_bytes") == [large, medium, passing, small]
    assert own("at_end", "end_bytes") == [large, medium, small]
    assert own("churn", "churned_bytes") == [passing]
    assert "[compiling]" in [site["function"] for site in report["at_peak"]]


@pytest.mark.short
def test_a_recording_of_format_2_with_memory_opens_whole():
    profile = jitprof.load(VERSION_2_MEMORY)
    (run,) = profile._runs
    assert (run.has_memory, run.finished, run.warnings) == (True, True, ())
    assert all(frame.kind != "unknown" for each in profile.allocations for frame in each.frames)
    assert [
        (x.function, x.line, x.heap, round(x.peak_bytes / MB), round(x.end_bytes / MB))
        for x in sites(profile)[:4]
    ] == [
        ("grid", 11, "numba", 80, 80),
        ("scratch", 15, "numpy", 48, 0),
        ("buffer", 19, "python", 24, 24),
        ("main", 24, "runtime", 16, 16),
    ]
    assert all(each.resident_bytes for each in run.readings)
    assert "np.ones" in decompress(run.sources["/opt/demo/program.py"])


def test_native_functions_with_no_line_are_one_row_unless_all_is_asked_for():
    bare = held(ALLOCATOR), held(Frame("_PyObject_Malloc", "native"), heap="python")
    assert [(x.function, x.peak_bytes) for x in sites_of(*bare)] == [("[no line]", 2 * MB)]
    assert len(sites_of(*bare, folded=False)) == 2


@pytest.mark.parametrize("view", [memory, summary])
@pytest.mark.parametrize(
    ("first", "tracked", "is_noted"), [(100, 10, True), (100, 400, False), (800, 10, False)]
)
def test_growth_far_beyond_what_is_tracked_gets_a_note(view, first, tracked, is_noted):
    made = Recording().progress(250, resident=first * MB)
    made.memory(1000, ("ab", NUMBA, tracked * MB, 1, tracked * MB, tracked * MB), peak_at=900)
    lines = words(view(opened(made.progress(1000, resident=900 * MB)), Options()))
    assert any("grew by 800 MB" in x and "plain malloc" in x for x in lines) == is_noted
    assert sum("malloc" in x for x in lines) == is_noted
