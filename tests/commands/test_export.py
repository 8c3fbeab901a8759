"""Folded stacks, down to what flamegraph.pl draws from them."""

from jitprof.analysis.folding import fold
from jitprof.reports.exports.folded import folded_lines
from support import consumers
from support.profiles import jit_frame, numba_script, profile_of, python_frame, stack


def flame_titles(profile):
    return consumers.flame_titles("".join(folded_lines(profile)))


def test_stacks_are_root_first_with_jit_marks_and_visible_gaps():
    assert list(folded_lines(fold(numba_script()))) == [
        "main;Grid.step_[j] 40\n",
        "main;[compiling] 400\n",
        "main;[importing] 200\n",
        "main;[unknown code];dgemm 10\n",
        "main;driver_[j];Grid.step_[j] 250\n",
        "main;driver_[j];dgemm 100\n",
    ]


def test_an_inlined_call_has_its_own_mark():
    profile = profile_of(stack(1, jit_frame("outer"), jit_frame("inner", inlined=True)))
    assert list(folded_lines(profile)) == ["outer_[j];inner_[i] 1\n"]


def test_counts_follow_seconds_when_a_sample_weighs_several_periods():
    profile = profile_of(stack(5, python_frame("a")), stack(5, python_frame("b"), seconds=0.02))
    assert list(folded_lines(profile)) == ["a 5\n", "b 20\n"]


def test_lines_and_threads_of_one_path_merge():
    first, second = python_frame("main", line=2), python_frame("main", line=3)
    assert list(folded_lines(profile_of(stack(1, first), stack(2, second, thread_id=8)))) == [
        "main 3\n"
    ]


def test_an_empty_profile_has_no_lines():
    assert list(folded_lines(profile_of())) == []


def test_a_stack_thousands_deep_is_kept_whole():
    (line,) = folded_lines(fold(profile_of(stack(1, *[python_frame("again")] * 5000))))
    assert line.count("again") == 5000


def test_flamegraph_draws_the_same_totals():
    titles = flame_titles(fold(numba_script()))
    assert {"all (1,000 samples", "driver (350 samples", "[unknown code] (10 samples"} <= titles


def test_awkward_names_stay_one_frame_each_in_flamegraph():
    names = ["a;b", "two\nlines", "step 2", "table_[k]", "", "\udc80"]
    titles = flame_titles(profile_of(*(stack(5, python_frame(name)) for name in names)))
    shown = ["a:b", r"two\nlines", "step_2", "table [k]", "[no name]", r"\udc80"]
    assert titles == {"all (30 samples", *(f"{name} (5 samples" for name in shown)}
