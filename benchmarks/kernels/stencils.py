"""Finite differences on regular grids."""

import numpy as np
from numba import njit, prange

from kernels import Case


@njit
def laplacian_3d(u, out):
    nx, ny, nz = u.shape
    for k in range(nz - 2):
        for j in range(ny - 2):
            for i in range(nx - 2):
                out[i, j, k] = (
                    u[i, j + 1, k + 1]
                    + u[i + 2, j + 1, k + 1]
                    + u[i + 1, j, k + 1]
                    + u[i + 1, j + 2, k + 1]
                    + u[i + 1, j + 1, k]
                    + u[i + 1, j + 1, k + 2]
                    - 6.0 * u[i + 1, j + 1, k + 1]
                )


@njit
def laplacian_3d_fixed(u, out):
    nx, ny, nz = u.shape
    for i in range(nx - 2):
        for j in range(ny - 2):
            for k in range(nz - 2):
                out[i, j, k] = (
                    u[i, j + 1, k + 1]
                    + u[i + 2, j + 1, k + 1]
                    + u[i + 1, j, k + 1]
                    + u[i + 1, j + 2, k + 1]
                    + u[i + 1, j + 1, k]
                    + u[i + 1, j + 1, k + 2]
                    - 6.0 * u[i + 1, j + 1, k + 1]
                )


@njit
def advect_upwind(initial, courant, n_steps):
    q, q_next = initial.copy(), initial.copy()
    ny, nx = q.shape
    for _ in range(n_steps):
        for x in range(nx):
            for y in range(ny - 1):
                q_next[y, x] = q[y, x] + courant * (q[y + 1, x] - q[y, x])
        q, q_next = q_next, q
    return q


@njit
def advect_upwind_fixed(initial, courant, n_steps):
    q, q_next = initial.copy(), initial.copy()
    ny, nx = q.shape
    for _ in range(n_steps):
        for y in range(ny - 1):
            for x in range(nx):
                q_next[y, x] = q[y, x] + courant * (q[y + 1, x] - q[y, x])
        q, q_next = q_next, q
    return q


@njit
def diffuse_rod(initial, alpha, n_ghost, n_steps):
    old, new = initial.copy(), initial.copy()
    for _ in range(n_steps):
        for i in range(n_ghost, old.size - n_ghost):
            new[i] = old[i] + alpha * (old[i - 1] - 2.0 * old[i] + old[i + 1])
        old, new = new, old
    return old


@njit
def diffuse_rod_fixed(initial, alpha, n_ghost, n_steps):
    old, new = initial.copy(), initial.copy()
    for _ in range(n_steps):
        left, mid, right = old[n_ghost - 1 :], old[n_ghost:], old[n_ghost + 1 :]
        inner = new[n_ghost : old.size - n_ghost]
        for i in range(inner.size):
            inner[i] = mid[i] + alpha * (left[i] - 2.0 * mid[i] + right[i])
        old, new = new, old
    return old


@njit
def burgers(u0, dt, first, last, n_steps):
    u, un = u0.copy(), u0.copy()
    step = 0
    while step < n_steps:
        for i in range(first, last):
            un[i] = 0.5 * (u[i + 1] + u[i - 1]) - dt * u[i] * (u[i + 1] - u[i - 1])
        u, un = un, u
        step += 1
    return u


@njit
def burgers_fixed(u0, dt, first, last, n_steps):
    u, un = u0.copy(), u0.copy()
    for _ in range(n_steps):
        west, here, east, out = u[first - 1 :], u[first:], u[first + 1 :], un[first:last]
        for i in range(len(out)):
            out[i] = 0.5 * (east[i] + west[i]) - dt * here[i] * (east[i] - west[i])
        u, un = un, u
    return u


@njit("void(float32[:, :], float32[:, :], float32[:, :], float32, int64)")
def relax_to_target(field, target, rate, dt, n_steps):
    for _ in range(n_steps):
        for j in range(field.shape[0]):
            for i in range(field.shape[1]):
                field[j, i] += dt * rate[j, i] * (target[j, i] - field[j, i])


@njit
def flux_velocity(momentum, density, n_steps, dt):
    displacement = np.zeros_like(density)
    nj, ni = density.shape
    for _ in range(n_steps):
        for j in range(nj):
            for i in range(ni):
                displacement[j, i] += dt * momentum[j, i] / density[j, i]
    return displacement


@njit(boundscheck=True)
def ocean_heat(temperature, wet, forcing, n_steps):
    now, after = temperature.copy(), temperature.copy()
    rows, cols = wet.shape
    for _ in range(n_steps):
        for r in range(rows - 2):
            for c in range(cols - 2):
                value = now[r + 1, c + 1]
                if wet[r + 1, c + 1]:
                    around = now[r, c + 1] + now[r + 2, c + 1] + now[r + 1, c] + now[r + 1, c + 2]
                    value = 0.2 * (value + around) + forcing
                after[r + 1, c + 1] = value
        now, after = after, now
    return now


@njit
def _flux(state, gamma):
    rho, momentum, energy = state[0], state[1], state[2]
    v = momentum / rho
    pressure = (gamma - 1.0) * (energy - 0.5 * momentum * v)
    return np.array([momentum, momentum * v + pressure, (energy + pressure) * v])


@njit
def euler_fluxes(states, gamma, fluxes):
    for i in range(states.shape[0] - 1):
        fluxes[i] = 0.5 * (_flux(states[i], gamma) + _flux(states[i + 1], gamma))


@njit
def _flux_fixed(rho, momentum, energy, gamma):
    v = momentum / rho
    pressure = (gamma - 1.0) * (energy - 0.5 * momentum * v)
    return momentum, momentum * v + pressure, (energy + pressure) * v


@njit
def euler_fluxes_fixed(states, gamma, fluxes):
    for i in range(states.shape[0] - 1):
        left = _flux_fixed(states[i, 0], states[i, 1], states[i, 2], gamma)
        right = _flux_fixed(states[i + 1, 0], states[i + 1, 1], states[i + 1, 2], gamma)
        for k in range(3):
            fluxes[i, k] = 0.5 * (left[k] + right[k])


@njit
def smooth_line(initial, n_steps):
    a, b = initial.copy(), initial.copy()
    for _ in range(n_steps):
        for i in range(a.size - 2):
            b[i + 1] = 0.25 * a[i] + 0.5 * a[i + 1] + 0.25 * a[i + 2]
        a, b = b, a
    return a


@njit
def react(u0, v0, feed, dt, n_steps):
    u, v = u0.copy(), v0.copy()
    for _ in range(n_steps):
        for y in range(u.shape[0]):
            for x in range(u.shape[1]):
                rate = u[y, x] * u[y, x] * v[y, x]
                du = feed - u[y, x] + rate
                u[y, x] += dt * du
                v[y, x] += dt * (0.9 - rate)
    return u, v


@njit(parallel=True)
def relax_columns(columns, n_sweeps):
    relaxed = np.empty_like(columns)
    for c in prange(columns.shape[0]):
        relaxed[c] = smooth_line(columns[c], n_sweeps)
    return relaxed


def _fields(count, *shape, dtype=np.float64):
    rng = np.random.default_rng(7)
    return tuple(rng.random(shape, dtype) + 0.5 for _ in range(count))


CASES = [
    Case(
        laplacian_3d,
        lambda: (*_fields(1, 96, 96, 96), np.zeros((94, 94, 94))),
        "strided_access",
        laplacian_3d_fixed,
        has_rewrite=True,
    ),
    Case(
        advect_upwind,
        lambda: (*_fields(1, 200, 256), 0.4, 30),
        "strided_access",
        advect_upwind_fixed,
        has_rewrite=True,
    ),
    Case(
        diffuse_rod,
        lambda: (*_fields(1, 1500), 0.2, 2, 2000),
        "wraparound",
        diffuse_rod_fixed,
        has_rewrite=True,
    ),
    Case(
        burgers,
        lambda: (*_fields(1, 2000), 0.1, 1, 1999, 1500),
        "wraparound",
        burgers_fixed,
        has_rewrite=True,
    ),
    Case(
        relax_to_target,
        lambda: (*_fields(3, 8, 256, dtype=np.float32), 0.01, 2000),
        "noncontiguous",
        njit(relax_to_target.py_func),
        has_rewrite=True,
    ),
    Case(
        flux_velocity,
        lambda: (*_fields(2, 50, 256, dtype=np.float32), 200, np.float32(0.01)),
        "division_check",
        njit(error_model="numpy")(flux_velocity.py_func),
        has_rewrite=True,
    ),
    Case(
        ocean_heat,
        lambda: (*_fields(1, 60, 250), _fields(1, 60, 250)[0] > 0.51, 1e-3, 150),
        "bounds_check",
        njit(ocean_heat.py_func),
    ),
    Case(
        euler_fluxes,
        lambda: (*_fields(1, 30_000, 3), 1.4, np.zeros((29_999, 3))),
        "temporary_arrays",
        euler_fluxes_fixed,
        also=("short_loop", "division_check"),
    ),
    Case(smooth_line, lambda: (*_fields(1, 1500), 6000)),
    Case(relax_columns, lambda: (*_fields(1, 16, 1500), 1000)),
    Case(react, lambda: (*_fields(2, 32, 400), 0.1, 0.01, 400)),
]
