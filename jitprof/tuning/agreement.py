"""Whether two calls gave the same results."""

import ctypes
import sys
from collections.abc import Iterator, Mapping, MutableSequence, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from jitprof.tuning.arguments import Arguments, Call

DEFAULT_TOLERANCE = 1e-9
_UNITS_IN_LAST_PLACE = 8
_M_PERTURB = -6
_SLIGHT_ERROR = 1e-3

Outcome = dict[str, Any]
"""What a call returned, and then each argument as the call left it, by a name for people."""


class Difference(NamedTuple):
    """How one outcome departs from another."""

    words: str
    is_slight: bool = False
    """Whether it is one of rounding, which a wider tolerance would accept."""


def outcome_of_call(kernel: Any, call: Call) -> Outcome:
    """On a fresh copy. Meanwhile glibc fills new memory, so `np.empty` is the same."""
    values = Arguments(call).values
    fill = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if fill:
        fill(_M_PERTURB, 0xFF)
    try:
        result = kernel(*values)
    finally:
        if fill:
            fill(_M_PERTURB, 0)
    return outcome_of(result, kernel.py_func.__code__.co_varnames, values)


def outcome_of(result: object, names: Sequence[str], values: Sequence[object]) -> Outcome:
    """It holds only plain containers, NumPy arrays and texts."""
    named = {f"`{name}`": _plain(each) for name, each in zip(names, values, strict=False)}
    return {"the result": _plain(result), **named}


def differences(expected: Outcome, found: Outcome, tolerance: float | None) -> Iterator[Difference]:
    """Floats agree within `tolerance`, or else within their default."""
    for name, value in expected.items():
        for each in _differences(value, found[name], tolerance):
            yield each._replace(words=f"{name} {each.words}")


def difference(expected: Outcome, found: Outcome, tolerance: float | None) -> str | None:
    """The first of the `differences`, in words."""
    return next((each.words for each in differences(expected, found, tolerance)), None)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | int | float | complex):
        array = np.array(value)
        return [array[field] for field in array.dtype.names] if array.dtype.names else array
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, Mapping):
        return list(map(_plain, value.items()))
    if isinstance(value, tuple | MutableSequence):
        items = list(value)
        is_numbers = len(set(map(type, items))) == 1 and isinstance(items[0], int | float)
        return np.array(items) if is_numbers else list(map(_plain, items))
    if isinstance(value, Set):
        return sorted(map(repr, value))
    if fields := getattr(getattr(value, "_numba_type_", None), "struct", None):  # a jitclass
        return [_plain(getattr(value, name)) for name in fields]
    return "a function" if callable(value) else repr(value)


def _differences(expected: Any, found: Any, tolerance: float | None) -> Iterator[Difference]:
    if type(expected) is not type(found):
        yield Difference("has another type")
    elif isinstance(expected, np.ndarray):
        yield from filter(None, [_array_difference(expected, found, tolerance)])
    elif not isinstance(expected, list):
        yield from [Difference("differs")] * (expected != found)
    elif len(expected) != len(found):
        yield Difference("has another length")
    else:
        for one, other in zip(expected, found, strict=True):
            yield from _differences(one, other, tolerance)


def _array_difference(expected: Any, found: Any, tolerance: float | None) -> Difference | None:
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        return Difference("has another type or shape")
    if expected.tobytes() == found.tobytes():
        return None
    if expected.dtype.kind not in "fc":
        return None if np.array_equal(expected, found) else Difference("differs")
    error = _relative_error(expected.ravel(), found.ravel())
    limit = max(DEFAULT_TOLERANCE, _UNITS_IN_LAST_PLACE * float(np.finfo(expected.dtype).eps))
    if error <= (limit if tolerance is None else tolerance):
        return None
    is_slight = error < _SLIGHT_ERROR
    return Difference(f"differs by {error:.1g} of its size" if is_slight else "differs", is_slight)


def _relative_error(expected: Any, found: Any) -> float:
    """Where terms cancel, an element is held to the array's usual size, and not to its own."""
    is_finite = np.isfinite(expected)
    if not np.array_equal(expected[~is_finite], found[~is_finite], equal_nan=True):
        return np.inf
    expected, found = expected[is_finite], found[is_finite]
    sizes = np.abs(expected)
    usual = np.median(sizes[sizes > 0]) if sizes.any() else np.finfo(expected.dtype).tiny
    with np.errstate(all="ignore"):
        errors = np.abs(found - expected) / np.maximum(sizes, usual)
    return float(np.nan_to_num(errors, nan=np.inf).max(initial=0))
