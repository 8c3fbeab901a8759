"""Sparse matrices in compressed rows, and graphs."""

import numpy as np
from numba import njit, prange
from numba.typed import List

from kernels import Case


@njit
def _add_row(indptr, indices, data, dense, out, row):
    out[row] = 0
    for k in range(indptr[row], indptr[row + 1]):
        value, col = data[k], indices[k]
        for j in range(dense.shape[1]):
            out[row, j] += value * dense[col, j]


@njit(parallel=True)
def csr_times_dense(indptr, indices, data, dense, out):
    for row in prange(out.shape[0]):
        _add_row(indptr, indices, data, dense, out, np.int64(row))


@njit(parallel=True)
def csr_times_dense_fixed(indptr, indices, data, dense, out):
    for first in prange(16):
        for row in range(first, out.shape[0], 16):
            _add_row(indptr, indices, data, dense, out, np.int64(row))


@njit
def row_norms(indptr, data):
    norms = np.empty(indptr.size - 1)
    for row in range(norms.size):
        total = 0.0
        values = data[indptr[row] : indptr[row + 1]]
        for k in range(values.size):
            total += values[k] * values[k]
        norms[row] = np.sqrt(total)
    return norms


@njit
def scale_rows(indptr, data, factors, scaled):
    for row in range(len(factors)):
        factor = factors[row]
        for k in range(indptr[row], indptr[row + 1]):
            scaled[k] = factor * data[k]


@njit
def scale_rows_fixed(indptr, data, factors, scaled):
    for row in range(len(factors)):
        factor = factors[row]
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            scaled[k] = factor * data[k]


@njit
def dia_matvec(offsets, diagonals, x, n_products):
    n = x.size
    y = np.zeros_like(x)
    for _ in range(n_products):
        for d in range(offsets.size):
            k = offsets[d]
            for i in range(max(0, -k), min(n, n - k)):
                y[i] += diagonals[d, i] * x[i + k]
    return y


@njit
def dia_matvec_fixed(offsets, diagonals, x, n_products):
    n = x.size
    y = np.zeros_like(x)
    for _ in range(n_products):
        for d in range(offsets.size):
            k = offsets[d]
            start, stop = max(0, -k), min(n, n - k)
            target, band, source = y[start:stop], diagonals[d, start:stop], x[start + k :]
            for i in range(target.size):
                target[i] += band[i] * source[i]
    return y


@njit
def product_row_sizes(indptr, indices):
    n = indptr.size - 1
    sizes = np.empty(n, np.int64)
    for row in range(n):
        columns = {}
        for middle in indices[indptr[row] : indptr[row + 1]]:
            for col in indices[indptr[middle] : indptr[middle + 1]]:
                columns[col] = True
        sizes[row] = len(columns)
    return sizes


@njit
def product_row_sizes_fixed(indptr, indices):
    n = indptr.size - 1
    sizes = np.empty(n, np.int64)
    last_row = np.full(n, -1)
    for row in range(n):
        size = 0
        for middle in indices[indptr[row] : indptr[row + 1]]:
            for col in indices[indptr[middle] : indptr[middle + 1]]:
                size += last_row[col] != row
                last_row[col] = row
        sizes[row] = size
    return sizes


@njit
def hop_counts(indptr, indices, source):
    hops = np.full(indptr.size - 1, -1, np.int32)
    hops[source] = 0
    queue = List([source])
    while len(queue) > 0:
        node = queue.pop(0)
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if hops[neighbour] < 0:
                hops[neighbour] = hops[node] + 1
                queue.append(np.int64(neighbour))
    return hops


@njit
def hop_counts_fixed(indptr, indices, source):
    hops = np.full(indptr.size - 1, -1, np.int32)
    hops[source] = 0
    queue = np.empty(hops.size, np.int64)
    queue[0] = source
    head, tail = 0, 1
    while head < tail:
        node = queue[head]
        head += 1
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            if hops[neighbour] < 0:
                hops[neighbour] = hops[node] + 1
                queue[tail] = neighbour
                tail += 1
    return hops


@njit
def shortest_paths(weights):
    dist = weights.copy()
    n = len(dist)
    for k in range(n):
        for i in range(n):
            to_k = dist[i, k]
            for j in range(n):
                dist[i, j] = min(dist[i, j], to_k + dist[k, j])
    return dist


@njit
def shortest_paths_fixed(weights):
    dist = weights.copy()
    n = len(dist)
    for k in range(n):
        from_k = dist[k].copy()
        for i in range(n):
            to_k = dist[i, k]
            for j in range(n):
                dist[i, j] = min(dist[i, j], to_k + from_k[j])
    return dist


@njit
def common_entries(a, b):
    i = j = shared = np.uint64(0)
    one = np.uint64(1)
    n_a, n_b = np.uint64(a.size), np.uint64(b.size)
    while i < n_a and j < n_b:
        if a[i] == b[j]:
            shared += one
            i += one
            j += one
        elif a[i] < b[j]:
            i += one
        else:
            j += one
    return shared


@njit
def column_counts(indices, n_columns):
    counts = np.zeros(n_columns, np.int32)
    for k in range(indices.size):
        counts[indices[k]] += 1
    return counts


def _matrix(row_sizes, n_columns, dtype=np.float64):
    rng = np.random.default_rng(10)
    indptr = np.concatenate(([0], np.cumsum(row_sizes)))
    return indptr, rng.integers(0, n_columns, indptr[-1], np.uint32), rng.random(indptr[-1], dtype)


def _uniform(*shape, dtype=np.float64):
    return np.random.default_rng(11).random(shape, dtype)


def _hubs_first():
    matrix = _matrix(np.where(np.arange(1000) < 400, 100, 2), 100)
    return *matrix, _uniform(100, 512), np.zeros((1000, 512))


def _long_rows():
    indptr, _, data = _matrix(np.full(400, 4000), 100_000, np.float32)
    return indptr, data


def _rows_to_scale():
    indptr, data = _long_rows()
    return indptr, data, _uniform(400, dtype=np.float32), np.zeros_like(data)


def _sorted_rows():
    gaps = np.random.default_rng(12).integers(1, 5, (2, 400_000))
    return tuple(np.cumsum(row, dtype=np.int32) for row in gaps)


CASES = [
    Case(csr_times_dense, _hubs_first, "imbalance", csr_times_dense_fixed, has_rewrite=True),
    Case(
        row_norms,
        _long_rows,
        "reduction_order",
        njit(fastmath={"reassoc"})(row_norms.py_func),
        has_rewrite=True,
    ),
    Case(scale_rows, _rows_to_scale, "wraparound", scale_rows_fixed, has_rewrite=True),
    Case(
        dia_matvec,
        lambda: (np.array([-40, -1, 0, 1, 40]), _uniform(5, 1600), _uniform(1600), 400),
        "wraparound",
        dia_matvec_fixed,
        has_rewrite=True,
    ),
    Case(
        product_row_sizes,
        lambda: _matrix(np.full(1000, 10), 1000)[:2],
        "typed_container",
        product_row_sizes_fixed,
        also=("temporary_arrays",),
    ),
    Case(
        hop_counts,
        lambda: (*_matrix(np.full(12_000, 4), 12_000)[:2], 0),
        "typed_container",
        hop_counts_fixed,
    ),
    Case(
        shortest_paths,
        lambda: ((1 + 1000 * _uniform(192, 192)).astype(np.int32),),
        "aliasing",
        shortest_paths_fixed,
    ),
    Case(common_entries, _sorted_rows),
    Case(column_counts, lambda: (_matrix(np.full(4000, 1000), 4000)[1], 4000)),
]
