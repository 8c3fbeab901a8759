"""Matching and statistics, on profiles whose truth is known."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from jitprof.analysis.comparison.compare import comparison_of
from jitprof.analysis.comparison.flame import matched_sides
from jitprof.analysis.comparison.gate import judge
from jitprof.analysis.comparison.intervals import student
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.model.stacks import Frame
from jitprof.reports.views.comparison import ComparisonView
from support.profiles import (
    EVAL,
    IMPORT,
    jit_frame,
    library_frame,
    profile_of,
    python_frame,
    stack,
)
from support.sources import compress

QUARTERS = {"a": 500, "b": 500, "c": 500, "d": 500}


def exact(times, speed=1.0, **fields):
    stacks = (stack(round(n * speed), jit_frame(name)) for name, n in times.items())
    return profile_of(*stacks, **fields)


def drawn(rng, times, speed=1.0):
    """Each sample is an independent draw: the worst that sampling can do."""
    count = round(sum(times.values()) * speed)
    return exact(Counter(rng.choices(list(times), list(times.values()), k=count)))


def compare(old, new):
    return comparison_of(Tallies(old, new))


def failing(old, new, percent=10, folded=True, **options):
    judgement = judge(Tallies(old, new, folded), percent, **options)[1]
    return [change.name for change in judgement.failures]


def pairs(changes):
    return sorted((round(each.old_seconds, 3), round(each.new_seconds, 3)) for each in changes)


def with_source(file, text, *stacks):
    return profile_of(*stacks, sources={file: compress(text)})


@pytest.mark.parametrize(
    ("runs", "drift", "least_found"), [(1, 0, 85), (1, 0.05, 75), (3, 0.05, 90)]
)
def test_without_reference_work_the_gate_is_seldom_wrong(runs, drift, least_found):
    """Where it misses a regression it is undecided."""
    rng = random.Random(1)

    def side(times):
        return [drawn(rng, times, rng.uniform(1 - drift, 1 + drift)) for _ in range(runs)]

    alarms = found = 0
    for _ in range(100):
        old = side(QUARTERS)
        alarms += bool(failing(old, side(QUARTERS)))
        judgement = judge(Tallies(old, side(QUARTERS | {"a": 650})), 10)[1]
        assert judgement.verdict != "pass"
        found += "a" in [each.name for each in judgement.failures]
    assert alarms <= 2
    assert found >= least_found


def test_the_interval_holds_the_true_change():
    rng, held = random.Random(2), 0
    for _ in range(300):
        old, new = ([exact({"a": rng.gauss(n, 100)}) for _ in range(3)] for n in (2000, 2300))
        low, high = compare(old, new).functions[0].interval
        held += low < 0.3 < high
    assert 287 <= held < 300  # 294, less three deviations


@pytest.mark.parametrize(("freedom", "tabled"), [(1, 31.821), (2, 6.965), (3, 4.541), (10, 2.764)])
def test_students_quantiles_agree_with_the_table(freedom, tabled):
    assert student(freedom) == pytest.approx(tabled, rel=0.005)


def test_functions_that_slow_together_are_not_taken_for_drift():
    old, new = [exact(QUARTERS)], [exact(QUARTERS, 1.25)]
    assert failing(old, new) == list(QUARTERS)
    assert {each.drift for each in compare(old, new).functions} == {1}
    assert "drift is unknown" in compare(old, new).notes[-1]


def test_a_function_does_not_fail_because_the_others_got_faster():
    assert failing([exact(QUARTERS)], [exact(QUARTERS | dict.fromkeys("bcd", 380))]) == []


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ({"a": 2000}, {"a": 2400}, ["a"]),
        ({"a": 1800, "b": 200}, {"a": 2160, "b": 240}, ["a"]),
        (QUARTERS, QUARTERS | {"a": 700, "b": 690}, ["a", "b"]),
        (QUARTERS, dict.fromkeys(QUARTERS, 1000), list(QUARTERS)),
        ({"a": 1000, "b": 1000}, {"a": 1000, "b": 500}, []),
        (QUARTERS, QUARTERS | {"a": 300, "b": 300}, []),
        (QUARTERS, QUARTERS | {"e": 200}, ["e"]),
        (QUARTERS | {"e": 10}, QUARTERS | {"e": 90}, []),
    ],
    ids=["alone", "dominant", "two", "all", "other faster", "two faster", "new", "small"],
)
def test_the_gate_names_what_grew(old, new, named):
    assert failing([exact(old)], [exact(new)]) == named


def test_runs_that_vary_widen_the_interval_and_equal_runs_keep_sampling_noise():
    varied = [exact({"a": n}) for n in (1500, 2000, 2500)]
    assert failing(varied, [exact({"a": 2400})] * 3) == []
    assert failing([exact({"a": 2000})] * 3, [exact({"a": 2400})] * 3) == ["a"]
    assert failing([exact({"a": 20})] * 3, [exact({"a": 24})] * 3) == []


def test_a_few_heavy_samples_prove_little_but_a_wait_is_measured():
    def run(seconds, **fields):
        state = "idle" if fields else "jit"
        return [profile_of(stack(3, python_frame("f"), seconds=seconds, state=state), **fields)]

    assert failing(run(1.0), run(1.5)) == []
    assert failing(run(1.0, mode="wall"), run(1.5, mode="wall")) == ["f"]


def test_idle_threads_do_not_hide_a_hot_function():
    idle = stack(100_000, python_frame("wait"), state="idle", thread_id=8)
    old, new = ([profile_of(stack(n, jit_frame("a")), idle, mode="wall")] for n in (1000, 1500))
    assert failing(old, new) == ["a"]


def test_times_are_per_call_only_if_every_run_counted_its_calls():
    old, new = ([exact({"a": 1000}, info={"calls": calls})] for calls in ("200", "100"))
    assert pairs(compare(old, new).functions) == [(0.005, 0.01)]
    mixed = compare(old, [exact({"a": 1000})])
    assert (mixed.per_call, pairs(mixed.functions)) == (False, [(1, 1)])
    assert "only some of the runs counted their calls" in mixed.warnings[0]


@pytest.mark.parametrize("folded", [True, False])
def test_imports_and_compiles_are_apart_and_the_own_recompile_is_nowhere(folded):
    def run(n):
        main, compiler = python_frame("main"), library_frame("compile", "numba/core/dispatcher.py")
        own = library_frame("_Keeper.recompile_for_lines", "jitprof/runtimes/numba/recompile.py")
        return profile_of(
            stack(500, main),
            stack(n, main, compiler, state="compiler"),
            stack(2 * n, main, IMPORT, library_frame("<module>", "numpy/__init__.py")),
            stack(5 * n, main, own, compiler, state="compiler"),
        )

    comparison = comparison_of(Tallies([run(100)], [run(400)], folded=folded))
    assert failing([run(100)], [run(400)], 0, folded) == []
    assert pairs(comparison.functions) == [(0.5, 0.5)]
    assert pairs(comparison.apart) == [(0.1, 0.4), (0.2, 0.8)]


def test_native_time_is_the_callers_unless_nothing_is_folded():
    sin = Frame("sin", "native", library="/lib/libm.so.6")
    old, new = ([profile_of(stack(n, EVAL, jit_frame("wave"), sin))] for n in (500, 900))
    assert failing(old, new) == ["wave"]
    assert failing(old, new, folded=False) == ["sin"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Frame("f", "python", "/ci/1/p.py", 3, 4), Frame("f", "python", "/work/p.py", 30, 31)),
        [Frame(f"<unnamed code at {at:#x}>", "jit") for at in (0x7F10, 0x7FAB)],
        [
            Frame("dgemm", "native", library=f"/env/{file}")
            for file in ("libopenblas-r0-1a2b3c4d.3.23.so", "libopenblas-r0-ffee0011.3.27.so")
        ],
        [Frame(f"libz.so.1+{at}", "native", library="/lib/libz.so.1") for at in ("0x10", "0x2f")],
        [Frame("f", "jit", f"/tmp/ipykernel_{n}/{n * 7}.py", 1, 2) for n in (11, 12)],
        [Frame("f", "python", f"<ipython-input-{n}-ab{n}>", 1, 2) for n in (1, 2)],
    ],
)
def test_a_function_matches_itself_though_it_moved(old, new):
    tallies = Tallies([profile_of(stack(100, old))] * 2, [profile_of(stack(200, new))])
    assert pairs(comparison_of(tallies).functions) == [(0.1, 0.2)]
    before, after = matched_sides(tallies)
    assert before.stacks[0].frames == after.stacks[0].frames
    assert (before.seconds, after.seconds) == (0.1, 0.2)


def test_files_of_one_name_are_told_apart_by_their_folders():
    def run(root, *counts):
        frames = (python_frame("f", file=f"{root}/{part}/util.py") for part in "ab")
        return [profile_of(*map(stack, counts, frames))]

    comparison = compare(run("/one", 100, 200), run("/two/deep", 300, 400))
    assert pairs(comparison.functions) == [(0.1, 0.3), (0.2, 0.4)]


def test_lambdas_match_by_their_text_or_else_by_their_order():
    def run(text, *counts):
        frames = (Frame("<lambda>", "python", "/p.py", n, n) for n in (1, 2, 3))
        return with_source("/p.py", text, *map(stack, counts, frames))

    old = run("f = lambda: 1\ng = lambda: 2\nh = lambda: 3\n", 100, 200, 300)
    new = run("g = lambda: 2\nf = lambda: 1\nh = lambda: 33\n", 210, 110, 900)
    assert pairs(compare([old], [new]).functions) == [(0.1, 0.11), (0.2, 0.21), (0.3, 0.9)]
    old, new = (profile_of(*each.stacks) for each in (old, new))
    assert pairs(compare([old], [new]).functions) == [(0.1, 0.21), (0.2, 0.11), (0.3, 0.9)]
    fewer = profile_of(*new.stacks[:2])
    assert pairs(compare([old], [fewer]).functions) == [(0.6, 0.32)]


def test_lines_match_by_their_text_or_else_by_their_offset():
    def run(text, first, counts):
        frames = (Frame("f", "python", "/p.py", first, line) for line in counts)
        return with_source("/p.py", text, *map(stack, counts.values(), frames))

    old = run("def f():\n  a()\n  a()\n", 1, {2: 100, 3: 200})
    new = run("a()\ndef f():\n  b()\n  a()\n  a()\n", 2, {3: 50, 4: 100, 5: 600})
    lines = compare([old], [new]).lines
    assert pairs(lines) == [(0, 0.05), (0.1, 0.1), (0.2, 0.6)]
    assert (lines[0].line, lines[0].source) == (5, "a()")
    lines = compare([profile_of(*old.stacks)], [new]).lines
    assert pairs(lines) == [(0, 0.6), (0.1, 0.05), (0.2, 0.1)]


def test_lines_are_not_compared_with_a_run_that_has_none():
    main = stack(100, python_frame("main"))
    lined = profile_of(main, stack(500, jit_frame("f", line=12)))
    bare = profile_of(main, stack(500, jit_frame("f")))
    for old, new in (([lined], [bare]), ([bare], [lined]), ([lined], [lined, bare])):
        assert [line.name for line in compare(old, new).lines] == ["main"]
    gone = compare([lined], [profile_of(main)]).lines[0]
    assert (gone.name, gone.line, gone.verdict) == ("f", 12, "faster")


def test_folded_stacks_against_a_recording_are_warned_of():
    recorded, folded = exact(QUARTERS), exact(QUARTERS, clock="folded")
    for old, is_warned in ((recorded, True), (folded, False)):
        assert (
            any("gone and new" in each for each in compare([old], [folded]).warnings) == is_warned
        )


def test_unlike_conditions_are_warned_of():
    old = exact(QUARTERS, info={"cpu": "Zen", "python": "3.11.2", "numba": "0.60"})
    info = {"cpu": "Xeon", "python": "3.13.0", "numba": "0.61"}
    new = exact(QUARTERS, info=info, mode="wall", clock="sampler_thread")
    new = replace(new, stacks=(replace(new.stacks[0], thread_id=9), *new.stacks[1:]))
    assert compare([old], [old]).warnings == []
    assert compare([old], [new]).warnings == [
        "the CPU differs: Zen before; Xeon after",
        "the version of Python differs: 3.11.2 before; 3.13.0 after",
        "the version of Numba differs: 0.60 before; 0.61 after",
        "the mode differs: cpu before; wall after",
        "the clock differs: perf_event before; sampler_thread after",
        "the number of busy threads differs: 1 before; 2 after",
    ]


@pytest.mark.parametrize("width", [None, 20, 100])
def test_names_stay_text(width):
    comparison = compare([exact({"[red]a;\n\x1b[2J": 100})], [profile_of()])
    lines = [line.plain for line in ComparisonView(comparison).draw(width)]
    assert all(line.isprintable() for line in lines)
    assert any("[red]a;" in line and "gone" in line for line in lines)
