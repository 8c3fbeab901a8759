"""Copies of arguments, and the comparison of results."""

import pytest

np = pytest.importorskip("numpy")
numba = pytest.importorskip("numba")

from jitprof.tuning import arguments  # noqa: E402
from jitprof.tuning.agreement import difference, differences, outcome_of  # noqa: E402
from jitprof.tuning.arguments import Arguments, CannotCopyError, copy_of, variations  # noqa: E402


def test_copies_overlap_and_are_strided_as_their_originals_were():
    grid = np.arange(20.0).reshape(4, 5)
    given = grid[::-1, 1], grid[1:], np.asfortranarray(grid), np.empty(0), 3
    column, rows, fortran, empty, number = Arguments(copy_of(given)).values
    for copy, original in zip((column, rows, fortran), given, strict=False):
        assert (copy.strides, copy.tolist()) == (original.strides, original.tolist())
    column[0] = -1
    assert (rows[2, 1], fortran[3, 1], grid[3, 1], empty.size, number) == (-1, 16, 16, 0, 3)
    assert rows.ctypes.data % 4096 == given[1].ctypes.data % 4096


def test_arguments_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(arguments, "LARGEST_ARGUMENTS", 100)
    with pytest.raises(CannotCopyError, match="take 800 bytes; the limit is 100"):
        copy_of((np.ones(100),))


def test_variations_change_the_data_but_not_sorted_offsets():
    offsets, labels = np.arange(50), np.arange(50) % 7
    found = [
        Arguments(each).values for each in variations(copy_of((np.zeros(50), offsets, labels)))
    ]
    assert any(zeros.any() for zeros, _, _ in found)
    assert any((each != labels).any() for _, _, each in found)
    assert all((each == offsets).all() for _, each, _ in found)


@pytest.mark.parametrize(
    ("one", "other", "tolerance", "agrees"),
    [
        (1.0, 1 + 1e-12, None, True),
        (1.0, 1 + 1e-8, None, False),
        (1.0, 1 + 1e-8, 1e-6, True),
        (1.0, 1 + 1e-15, 0, False),
        (np.float32(1), np.float32(1 + 3e-7), None, True),
        (np.float32(1), np.float32(1 + 3e-6), None, False),
        (2**60, 2**60 + 1, 0.5, False),
        (1, 1.0, None, False),
        (np.array([np.nan, 1]), np.array([np.nan, 1 + 1e-12]), None, True),
        (np.array([np.inf, 1]), np.array([np.nan, 1]), None, False),
        (np.array([1.0, 1]), np.array([np.nan, 1]), None, False),
        (np.array([1e-17, 1, 1]), np.array([-1e-17, 1, 1]), None, True),
        (np.array([1e12, 1, 1]), np.array([1e12, 1, 1.01]), None, False),
        ((1, [2.0]), (1, [2.0, 3.0]), None, False),
    ],
)
def test_integers_agree_exactly_and_floats_within_the_tolerance(one, other, tolerance, agrees):
    for pair in [(x, [], []) for x in (one, other)], [(None, ["x"], [x]) for x in (one, other)]:
        assert (difference(*(outcome_of(*each) for each in pair), tolerance) is None) == agrees


def test_a_slight_difference_does_not_hide_a_grave_one():
    expected, found = outcome_of((1.0, 2), [], []), outcome_of((1 + 1e-6, 3), [], [])
    assert [each.is_slight for each in differences(expected, found, None)] == [True, False]
