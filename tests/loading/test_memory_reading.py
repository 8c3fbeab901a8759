import pytest

import jitprof
from support.recordings import Recording

pytestmark = pytest.mark.short
PYTHON, NUMPY, NUMBA = 1, 2, 3


def rise_and_fall(**start):
    """`b` peaks between two flushes; `c` churns throughout and grows a little."""
    return (
        Recording(**start)
        .memory(100, ("ab", NUMBA, 900, 1, 0, 900), ("ac", NUMPY, 100, 10, 10, 5), peak_at=50)
        .progress(100, resident=1000)
        .memory(200, ("ad", PYTHON, 70, 7, 70, 0), ("ac", NUMPY, 300, 30, 20, 5), peak_at=50)
        .progress(200, resident=2000)
        .memory(300, ("ad", PYTHON, 70, 7, 0, 0), ("ac", NUMPY, 600, 60, 30, 5), peak_at=50)
        .progress(300, resident=1500)
    )


def amounts(profile):
    return {
        "".join(frame.name for frame in x.frames): (x.bytes, x.peak_bytes, x.end_bytes)
        for x in profile.allocations
    }


def test_a_later_row_replaces_an_earlier_one(tmp_path):
    profile = jitprof.load(rise_and_fall().write(tmp_path / "a"))
    assert amounts(profile) == {"ab": (900, 900, 0), "ac": (600, 5, 30), "ad": (70, 0, 0)}
    assert [x.heap for x in profile.allocations] == ["numba", "numpy", "python"]
    assert [x.churned_bytes for x in profile.allocations] == [900, 570, 70]
    (run,) = profile._runs
    assert run.has_memory
    assert run.peak_seconds == pytest.approx(0.05)
    assert [each[1:] for each in run.readings] == [(1000, 10), (2000, 90), (1500, 30)]


def test_a_range_has_its_own_peak_end_and_churn(tmp_path):
    path = rise_and_fall().write(tmp_path / "a")
    late = jitprof.load(path, start=0.15)
    assert amounts(late) == {"ad": (70, 70, 0), "ac": (500, 20, 30)}
    assert [x.churned_bytes for x in late.allocations] == [70, 480]
    assert late._runs[0].peak_seconds == pytest.approx(0.2)
    assert len(late._runs[0].readings) == 2
    early = jitprof.load(path, end=0.25)
    assert amounts(early) == {"ab": (900, 900, 0), "ac": (300, 5, 20), "ad": (70, 0, 70)}


def test_processes_stay_apart_and_can_be_chosen(tmp_path):
    paths = [rise_and_fall(pid=pid).write(tmp_path / str(pid)) for pid in (1, 2)]
    assert [(x.pid, x.peak_bytes) for x in jitprof.load(*paths).allocations[:2]] == [
        (1, 900),
        (2, 900),
    ]
    assert {x.pid for x in jitprof.load(*paths, pids=[2]).allocations} == {2}


def test_two_recordings_of_a_process_have_one_peak_and_one_end(tmp_path):
    later = Recording(started=1000).memory(10, ("ac", NUMPY, 50, 5, 40, 40)).progress(10)
    profile = jitprof.load(later.write(tmp_path / "b"), rise_and_fall().write(tmp_path / "a"))
    assert amounts(profile) == {"ab": (900, 900, 0), "ac": (650, 5, 40), "ad": (70, 0, 0)}
    assert profile.allocations[1].churned_bytes == 580


def test_margins_follow_their_sums_into_a_range_and_a_merge(tmp_path):
    first = Recording().memory(100, ("ab", NUMPY, 900, 9, 100, 800), errors=[(30, 3, 9, 20)])
    first.progress(100).memory(200, ("ab", NUMPY, 2500, 25, 300, 800), errors=[(50, 5, 15, 20)])
    path = first.progress(200).write(tmp_path / "a")
    later = Recording(started=1000).memory(
        9, ("ab", NUMPY, 50, 5, 50, 50), errors=[(120, 12, 120, 7)]
    )
    other = later.progress(9).write(tmp_path / "b")

    def margins(*paths, **selection):
        (only,) = jitprof.load(*paths, **selection).allocations
        return only.margins

    assert margins(path) == jitprof.Margins(100, 10, 40, 30, 95)
    assert margins(path, start=0.15) == jitprof.Margins(80, 8, 30, 30, 76)
    assert margins(path, other) == jitprof.Margins(260, 26, 40, 240, 95)


def test_without_sampled_memory_there_is_only_the_resident_size(tmp_path):
    profile = jitprof.load(Recording().progress(5).progress(9, resident=7).write(tmp_path / "a"))
    (run,) = profile._runs
    assert (profile.allocations, run.has_memory) == ((), False)
    assert [each[1:] for each in run.readings] == [(7, None)]


def test_a_lost_stack_and_a_later_versions_heap_keep_their_bytes(tmp_path):
    path = Recording().memory(1, (99, 12, 8, 1, 8, 8)).write(tmp_path / "a")
    (only,) = jitprof.load(path).allocations
    assert ([x.kind for x in only.frames], only.heap, only.end_bytes) == (["unknown"], "heap 12", 8)
