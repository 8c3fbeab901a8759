"""Particles and the forces between them."""

import math

import numpy as np
from numba import njit, prange
from numba.typed import List

from kernels import Case


@njit(fastmath=True)
def _pair_energy(x, y, z, i):
    energy = 0.0
    for j in range(i):
        r2 = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2
        energy += max(0.0, 0.1 - r2) ** 2
    return energy


@njit(parallel=True, fastmath=True)
def overlap_energy(x, y, z):
    energy = np.empty(x.size)
    for i in prange(x.size):
        energy[i] = _pair_energy(x, y, z, np.int64(i))
    return energy


@njit(parallel=True, fastmath=True)
def overlap_energy_fixed(x, y, z):
    n = x.size
    energy = np.empty(n)
    for k in prange((n + 1) // 2):
        i = np.int64(k)
        energy[i] = _pair_energy(x, y, z, i)
        energy[n - 1 - i] = _pair_energy(x, y, z, n - 1 - i)
    return energy


@njit(parallel=True)
def count_neighbours(x, y, radius):
    counts = np.empty(x.size, np.int64)
    for i in prange(x.size):
        near = 0
        for j in range(x.size):
            near += (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 < radius * radius
        counts[i] = near
    return counts


@njit(parallel=True)
def oscillate(position, velocity, dt, n_steps):
    for _ in range(n_steps):
        for i in prange(position.size):
            velocity[i] -= dt * position[i]
            position[i] += dt * velocity[i]


@njit
def accelerations(pos, mass, softening):
    n = len(mass)
    acc = np.zeros((n, 3))
    for i in range(n):
        for j in range(n):
            d = pos[j] - pos[i]
            r2 = np.sum(d * d) + softening
            acc[i] += mass[j] / (r2 * math.sqrt(r2)) * d
    return acc


@njit
def accelerations_fixed(pos, mass, softening):
    n = len(mass)
    acc = np.zeros((n, 3))
    for i in range(n):
        for j in range(n):
            dx = pos[j, 0] - pos[i, 0]
            dy = pos[j, 1] - pos[i, 1]
            dz = pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + softening
            pull = mass[j] / (r2 * math.sqrt(r2))
            acc[i, 0] += pull * dx
            acc[i, 1] += pull * dy
            acc[i, 2] += pull * dz
    return acc


@njit
def _distance(a, b):
    return math.sqrt(((a - b) ** 2).sum())


@njit
def contact_map(atoms, cutoff):
    n = atoms.shape[0]
    contacts = np.zeros((n, n), np.bool_)
    for i in range(n):
        for j in range(i):
            contacts[i, j] = _distance(atoms[i], atoms[j]) < cutoff
    return contacts


@njit
def _distance_fixed(a, b):
    total = 0.0
    for k in range(a.size):
        total += (a[k] - b[k]) ** 2
    return math.sqrt(total)


@njit
def contact_map_fixed(atoms, cutoff):
    n = atoms.shape[0]
    contacts = np.zeros((n, n), np.bool_)
    for i in range(n):
        for j in range(i):
            contacts[i, j] = _distance_fixed(atoms[i], atoms[j]) < cutoff
    return contacts


@njit(error_model="numpy")
def plummer_field(x, y, stars, eps2):
    field = np.zeros_like(x)
    for s in range(stars.shape[0]):
        sx, sy = stars[s, 0], stars[s, 1]
        for i in range(x.size):
            r2 = (x[i] - sx) ** 2 + (y[i] - sy) ** 2 + eps2
            field[i] += (sx - x[i]) / r2**1.5
    return field


@njit(error_model="numpy")
def plummer_field_fixed(x, y, stars, eps2):
    field = np.zeros_like(x)
    for s in range(stars.shape[0]):
        sx, sy = stars[s, 0], stars[s, 1]
        for i in range(x.size):
            r2 = (x[i] - sx) ** 2 + (y[i] - sy) ** 2 + eps2
            field[i] += (sx - x[i]) / (r2 * math.sqrt(r2))
    return field


@njit
def vortex_velocity(x, y, vortices, core, u):
    u[:] = 0
    for v in range(len(vortices)):
        vx, vy, strength = vortices[v, 0], vortices[v, 1], vortices[v, 2]
        for p in range(len(x)):
            dx = x[p] - vx
            dy = y[p] - vy
            u[p] -= strength * dy / (dx * dx + dy * dy + core)


@njit
def drift(pos, vel, dt, n_steps):
    n, dim = pos.shape
    for _ in range(n_steps):
        for i in range(n):
            for d in range(dim):
                pos[i, d] += dt * vel[i, d]


@njit
def drift_fixed(pos, vel, dt, n_steps):
    flat_pos, flat_vel = pos.reshape(-1), vel.reshape(-1)
    for _ in range(n_steps):
        for i in range(flat_pos.size):
            flat_pos[i] += dt * flat_vel[i]


@njit
def close_pairs(x, cutoff):
    partners = List()
    for i in range(x.size):
        for j in range(i):
            if x[i] - x[j] < cutoff:
                partners.append(j)
    out = np.empty(len(partners), np.int32)
    for k in range(len(partners)):
        out[k] = partners[k]
    return out


@njit
def close_pairs_fixed(x, cutoff):
    out = np.empty(x.size * (x.size - 1) // 2, np.int32)
    found = 0
    for i in range(x.size):
        for j in range(i):
            if x[i] - x[j] < cutoff:
                out[found] = j
                found += 1
    return out[:found]


@njit(fastmath=True, error_model="numpy")
def coulomb_potential(x, y, z, charge, softening):
    phi = np.empty_like(x)
    for i in range(x.size):
        total = 0.0
        for j in range(x.size):
            r2 = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2 + (z[i] - z[j]) ** 2
            total += charge[j] / math.sqrt(r2 + softening)
        phi[i] = total
    return phi


def _uniform(*shapes, dtype=np.float64):
    rng = np.random.default_rng(3)
    return tuple(rng.random(shape, dtype) for shape in shapes)


CASES = [
    Case(
        overlap_energy,
        lambda: _uniform(6000, 6000, 6000),
        "imbalance",
        overlap_energy_fixed,
        has_rewrite=True,
    ),
    Case(
        oscillate,
        lambda: (*_uniform(20_000, 20_000), 0.01, 20),
        "oversubscription",
        oscillate,
        environment=(("NUMBA_NUM_THREADS", "32"),),
    ),
    Case(
        accelerations,
        lambda: (*_uniform((160, 3), 160), 0.01),
        "temporary_arrays",
        accelerations_fixed,
        also=("short_loop", "division_check"),
        has_rewrite=True,
    ),
    Case(
        contact_map,
        lambda: (*_uniform((400, 3)), 0.3),
        "temporary_arrays",
        contact_map_fixed,
        also=("short_loop",),
        has_rewrite=True,
    ),
    Case(
        plummer_field,
        lambda: (*_uniform(2000, 2000, (120, 2)), 0.01),
        "math_call",
        plummer_field_fixed,
        has_rewrite=True,
    ),
    Case(
        vortex_velocity,
        lambda: (
            *_uniform(2000, 2000, (1000, 3), dtype=np.float32),
            np.float32(0.01),
            np.zeros(2000, np.float32),
        ),
        "division_check",
        njit(error_model="numpy")(vortex_velocity.py_func),
        has_rewrite=True,
    ),
    Case(drift, lambda: (*_uniform((1000, 3), (1000, 3)), 1e-3, 1000), "short_loop", drift_fixed),
    Case(close_pairs, lambda: (np.linspace(0, 1, 700), 0.4), "typed_container", close_pairs_fixed),
    Case(coulomb_potential, lambda: (*_uniform(1500, 1500, 1500, 1500), 0.01)),
    Case(count_neighbours, lambda: (*_uniform(5000, 5000), 0.1)),
]
