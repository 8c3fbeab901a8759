"""Counting, binning and grouping."""

import numpy as np
from numba import njit, prange, types
from numba.typed import Dict

from kernels import Case


@njit(parallel=True)
def class_counts(labels, n_classes, n_chunks):
    partial = np.zeros((n_classes, n_chunks), np.int64)
    size = (labels.size + n_chunks - 1) // n_chunks
    for c in prange(n_chunks):
        for label in labels[c * size : (c + 1) * size]:
            partial[label, c] += 1
    return partial.sum(axis=1)


@njit(parallel=True)
def class_counts_fixed(labels, n_classes, n_chunks):
    partial = np.zeros((n_chunks, n_classes + 512), np.int64)
    size = (labels.size + n_chunks - 1) // n_chunks
    for c in prange(n_chunks):
        for label in labels[c * size : (c + 1) * size]:
            partial[c, label] += 1
    return partial.sum(axis=0)[:n_classes]


@njit
def value_counts(codes, n_codes):
    seen = Dict.empty(types.int64, types.int64)
    for code in codes:
        seen[code] = seen.get(code, 0) + 1
    counts = np.zeros(n_codes, np.int64)
    for code, count in seen.items():
        counts[code] = count
    return counts


@njit
def value_counts_fixed(codes, n_codes):
    counts = np.zeros(n_codes, np.int64)
    for code in codes:
        counts[code] += 1
    return counts


@njit
def count_distinct(ids, limit):
    seen = set()
    for i in range(len(ids)):
        seen.add(ids[i])
    return len(seen)


@njit
def count_distinct_fixed(ids, limit):
    seen = np.zeros(limit, np.bool_)
    for i in range(len(ids)):
        seen[ids[i]] = True
    return np.count_nonzero(seen)


@njit
def chi_squared_terms(observed, expected, terms):
    for toy in range(observed.shape[0]):
        for b in range(observed.shape[1]):
            diff = observed[toy, b] - expected[b]
            terms[b] += diff * diff / expected[b]


@njit(boundscheck=True)
def charge_over_threshold(adc, charge, thresholds):
    totals = np.zeros(len(thresholds), np.int64)
    for t in range(len(thresholds)):
        level = thresholds[t]
        total = 0
        for i in range(len(adc)):
            if adc[i] > level:
                total += charge[i]
        totals[t] = total
    return totals


@njit
def weighted_moments(values, weights):
    moments = np.empty(weights.shape[0])
    for k in range(weights.shape[0]):
        total = 0.0
        for i in range(values.size):
            total += weights[k, i] * values[i]
        moments[k] = total
    return moments


@njit
def stack_spectra(spectra):
    n_runs, n_bins = spectra.shape
    total = np.zeros(n_bins, np.int32)
    for b in range(n_bins):
        for run in range(n_runs):
            total[b] += spectra[run, b]
    return total


@njit
def stack_spectra_fixed(spectra):
    n_runs, n_bins = spectra.shape
    total = np.zeros(n_bins, np.int32)
    for run in range(n_runs):
        for b in range(n_bins):
            total[b] += spectra[run, b]
    return total


@njit
def byte_histogram(data):
    counts = np.zeros(256, np.int64)
    for byte in data:
        counts[byte] += 1
    return counts


@njit
def count_in_windows(energies, lows, highs):
    counts = np.empty(lows.size, np.int64)
    for w in range(lows.size):
        low, high = lows[w], highs[w]
        inside = 0
        for i in range(energies.size):
            inside += (energies[i] >= low) & (energies[i] < high)
        counts[w] = inside
    return counts


def _integers(limit, shape, dtype=np.int64):
    return np.random.default_rng(1).integers(0, limit, shape, dtype)


def _uniform(shape, dtype=np.float64):
    return np.random.default_rng(2).random(shape, dtype)


CASES = [
    Case(
        class_counts,
        lambda: (_integers(4, 1_500_000, np.uint8), 4, 2),
        "false_sharing",
        class_counts_fixed,
    ),
    Case(
        value_counts, lambda: (_integers(500, 200_000), 500), "typed_container", value_counts_fixed
    ),
    Case(
        count_distinct,
        lambda: (_integers(50_000, 300_000, np.uint32), 50_000),
        "typed_container",
        count_distinct_fixed,
    ),
    Case(
        chi_squared_terms,
        lambda: (
            _uniform((1500, 1024), np.float32),
            _uniform(1024, np.float32) + 1,
            np.zeros(1024, np.float32),
        ),
        "division_check",
        njit(error_model="numpy")(chi_squared_terms.py_func),
        has_rewrite=True,
    ),
    Case(
        charge_over_threshold,
        lambda: (
            _integers(4096, 10_000, np.int32),
            _integers(50, 10_000, np.int32),
            np.arange(300, dtype=np.int32),
        ),
        "bounds_check",
        njit(charge_over_threshold.py_func),
    ),
    Case(
        weighted_moments,
        lambda: (_uniform(4000), _uniform((350, 4000))),
        "reduction_order",
        njit(fastmath={"reassoc"})(weighted_moments.py_func),
        has_rewrite=True,
    ),
    Case(
        stack_spectra,
        lambda: (_integers(100, (600, 2048), np.int32),),
        "strided_access",
        stack_spectra_fixed,
        has_rewrite=True,
    ),
    Case(byte_histogram, lambda: (_integers(256, 4_000_000, np.uint8),)),
    Case(
        count_in_windows,
        lambda: (_uniform(4000), np.linspace(0, 0.9, 3000), np.linspace(0.1, 1, 3000)),
    ),
]
