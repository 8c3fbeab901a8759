"""Dense vectors and matrices."""

import numpy as np
from numba import njit

from kernels import Case


@njit
def matmul(a, b):
    n, inner = a.shape
    m = b.shape[1]
    c = np.zeros((n, m))
    for i in range(n):
        for j in range(m):
            for k in range(inner):
                c[i, j] += a[i, k] * b[k, j]
    return c


@njit
def matmul_fixed(a, b):
    n, inner = a.shape
    m = b.shape[1]
    c = np.zeros((n, m))
    for i in range(n):
        for k in range(inner):
            for j in range(m):
                c[i, j] += a[i, k] * b[k, j]
    return c


@njit
def rank_updates(matrix, left, right):
    """Add outer products to a copy of a matrix in Fortran order."""
    out = matrix.T.copy().T
    for r in range(left.shape[0]):
        for i in range(out.shape[0]):
            for j in range(out.shape[1]):
                out[i, j] += left[r, i] * right[r, j]
    return out


@njit
def rank_updates_fixed(matrix, left, right):
    out = matrix.T.copy().T
    for r in range(left.shape[0]):
        for j in range(out.shape[1]):
            for i in range(out.shape[0]):
                out[i, j] += left[r, i] * right[r, j]
    return out


@njit
def squared_distances(points, centres):
    out = np.empty((len(points), len(centres)))
    for p in range(len(points)):
        for c in range(len(centres)):
            d2 = 0.0
            for f in range(points.shape[1]):
                d2 += (points[p, f] - centres[c, f]) ** 2
            out[p, c] = d2
    return out


@njit
def power_iteration(a, n_iterations):
    n = a.shape[0]
    v, w = np.ones(n), np.empty(n)
    for _ in range(n_iterations):
        for i in range(n):
            s = 0.0
            for j in range(n):
                s += a[i, j] * v[j]
            w[i] = s
        scale = 1.0 / w[0]
        for i in range(n):
            v[i] = scale * w[i]
    return v


@njit("f4[:, :](f4[:, :], f4[:, :])", fastmath=True)
def similarities(queries, items):
    scores = np.empty((queries.shape[0], items.shape[0]), np.float32)
    for q in range(queries.shape[0]):
        for i in range(items.shape[0]):
            dot = np.float32(0)
            for d in range(queries.shape[1]):
                dot += queries[q, d] * items[i, d]
            scores[q, i] = dot
    return scores


@njit
def cauchy_product(x, y, weights):
    out = np.zeros_like(x)
    for j in range(y.size):
        for i in range(x.size):
            out[i] += weights[j] / (x[i] - y[j])
    return out


@njit
def eliminate(matrix):
    a = matrix.copy()
    n_rows, n_cols = a.shape
    for pivot in range(n_rows):
        for row in range(n_rows):
            if row != pivot:
                factor = a[row, pivot] / a[pivot, pivot]
                for col in range(n_cols):
                    a[row, col] -= factor * a[pivot, col]
    return a[:, n_rows:]


@njit
def eliminate_fixed(matrix):
    a = matrix.copy()
    n_rows, n_cols = a.shape
    for pivot in range(n_rows):
        pivot_row = a[pivot].copy()
        for row in range(n_rows):
            if row != pivot:
                factor = a[row, pivot] / pivot_row[pivot]
                for col in range(n_cols):
                    a[row, col] -= factor * pivot_row[col]
    return a[:, n_rows:]


@njit
def polyval(coefficients, x):
    y = np.empty_like(x)
    for i in range(x.size):
        value = 0.0
        for c in coefficients:
            value = value * x[i] + c
        y[i] = value
    return y


@njit
def polyval_fixed(coefficients, x):
    y = np.zeros_like(x)
    for c in coefficients:
        for i in range(x.size):
            y[i] = y[i] * x[i] + c
    return y


@njit
def triangle_areas(vertices, faces):
    areas = np.empty(len(faces))
    for f in range(len(faces)):
        a, b, c = vertices[faces[f, 0]], vertices[faces[f, 1]], vertices[faces[f, 2]]
        normal = np.cross(b - a, c - a)
        areas[f] = 0.5 * np.sqrt(np.sum(normal**2))
    return areas


@njit
def triangle_areas_fixed(vertices, faces):
    areas = np.empty(len(faces))
    for f in range(len(faces)):
        a, b, c = vertices[faces[f, 0]], vertices[faces[f, 1]], vertices[faces[f, 2]]
        ux, uy, uz = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        vx, vy, vz = c[0] - a[0], c[1] - a[1], c[2] - a[2]
        nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
        areas[f] = 0.5 * np.sqrt(nx * nx + ny * ny + nz * nz)
    return areas


@njit(fastmath=True)
def gram_matrix(rows):
    n = rows.shape[0]
    gram = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            dot = 0.0
            for k in range(rows.shape[1]):
                dot += rows[i, k] * rows[j, k]
            gram[i, j] = dot
    return gram


@njit
def combine_basis(weights, basis):
    out = np.zeros((weights.shape[0], basis.shape[1]), basis.dtype)
    for i in range(weights.shape[0]):
        for k in range(basis.shape[0]):
            w = weights[i, k]
            for j in range(basis.shape[1]):
                out[i, j] += w * basis[k, j]
    return out


def _uniform(*shapes, dtype=np.float64):
    rng = np.random.default_rng(16)
    return tuple(rng.random(shape, dtype) for shape in shapes)


def _fortran_matrix():
    matrix, left, right = _uniform((256, 256), (12, 256), (12, 256))
    return np.asfortranarray(matrix), left, right


def _poles():
    x, y, weights = _uniform(2000, 1200, 1200, dtype=np.float32)
    return x + 2, y, weights


def _mesh():
    return *_uniform((5000, 3)), np.random.default_rng(17).integers(0, 5000, (25_000, 3), np.uint32)


CASES = [
    Case(
        matmul,
        lambda: _uniform((60, 160), (160, 256)),
        "strided_access",
        matmul_fixed,
        also=("reduction_order",),
        has_rewrite=True,
    ),
    Case(rank_updates, _fortran_matrix, "strided_access", rank_updates_fixed, has_rewrite=True),
    Case(
        squared_distances,
        lambda: _uniform((200, 512), (32, 512)),
        "reduction_order",
        njit(fastmath={"reassoc"})(squared_distances.py_func),
        has_rewrite=True,
    ),
    Case(
        power_iteration,
        lambda: (*_uniform((240, 240)), 60),
        "reduction_order",
        njit(fastmath={"reassoc"})(power_iteration.py_func),
        has_rewrite=True,
    ),
    Case(
        similarities,
        lambda: _uniform((100, 512), (100, 512), dtype=np.float32),
        "noncontiguous",
        njit("f4[:, ::1](f4[:, ::1], f4[:, ::1])", fastmath=True)(similarities.py_func),
        has_rewrite=True,
    ),
    Case(
        cauchy_product,
        _poles,
        "division_check",
        njit(error_model="numpy")(cauchy_product.py_func),
        has_rewrite=True,
    ),
    Case(
        eliminate,
        lambda: (_uniform((120, 320))[0] + 120 * np.eye(120, 320),),
        "aliasing",
        eliminate_fixed,
    ),
    Case(polyval, lambda: _uniform(1000, 1500), "recurrence", polyval_fixed),
    Case(
        triangle_areas,
        _mesh,
        "temporary_arrays",
        triangle_areas_fixed,
        also=("short_loop",),
        has_rewrite=True,
    ),
    Case(gram_matrix, lambda: _uniform((160, 768))),
    Case(combine_basis, lambda: _uniform((400, 64), (64, 1024), dtype=np.float32)),
]
