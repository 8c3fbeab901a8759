"""Kernels from robotics and games."""

import numpy as np
from kernels import Case
from numba import njit


@njit
def stamp_threat(threat, brush, units):
    """Raise the threat map to the brush's level around each unit."""
    size = brush.shape[0]
    for u in range(len(units)):
        top, left = units[u, 0], units[u, 1]
        for r in range(size):
            for c in range(size):
                threat[top + r, left + c] = max(threat[top + r, left + c], brush[r, c])


@njit
def stamp_threat_fixed(threat, brush, units):
    size = brush.shape[0]
    for u in range(len(units)):
        top, left = units[u, 0], units[u, 1]
        for r in range(size):
            row = threat[top + r, left:]
            for c in range(size):
                row[c] = max(row[c], brush[r, c])


def battlefield():
    rng = np.random.default_rng(21)
    rows, cols = np.ogrid[-48:48, -48:48]
    brush = np.clip(1000 - 21 * np.hypot(rows, cols), 0, None).astype(np.int32)
    return np.zeros((400, 400), np.int32), brush, rng.integers(0, 300, (300, 2))


@njit
def scan_match_cost(px, py, qx, qy, poses):
    """Squared error between paired lidar points under each candidate pose."""
    cost = np.zeros(poses.shape[0])
    k = 0
    while k < poses.shape[0]:
        tx, ty, heading = poses[k]
        c, s = np.cos(heading), np.sin(heading)
        err = 0.0
        for i in range(px.shape[0]):
            ex = c * px[i] - s * py[i] + tx - qx[i]
            ey = s * px[i] + c * py[i] + ty - qy[i]
            err += ex * ex + ey * ey
        cost[k] = err
        k += 1
    return cost


@njit(fastmath={"reassoc", "contract"})
def scan_match_cost_fixed(px, py, qx, qy, poses):
    cost = np.zeros(poses.shape[0])
    k = 0
    while k < poses.shape[0]:
        tx, ty, heading = poses[k]
        c, s = np.cos(heading), np.sin(heading)
        err = 0.0
        for i in range(px.shape[0]):
            ex = c * px[i] - s * py[i] + tx - qx[i]
            ey = s * px[i] + c * py[i] + ty - qy[i]
            err += ex * ex + ey * ey
        cost[k] = err
        k += 1
    return cost


def lidar():
    rng = np.random.default_rng(22)
    px, py = rng.uniform(-10.0, 10.0, (2, 720))
    qx, qy = px + rng.normal(0.2, 0.03, 720), py + rng.normal(-0.1, 0.03, 720)
    return px, py, qx, qy, rng.normal(0.0, 0.2, (2500, 3))


@njit
def distance(a, b):
    gap = a - b
    return np.sqrt((gap * gap).sum())


@njit
def nearest_nodes(tree, targets):
    """For each target, the closest node of a planner's tree in joint space."""
    nearest = np.empty(len(targets), np.int64)
    for t in range(len(targets)):
        best, best_dist = -1, np.inf
        for node in range(len(tree)):
            d = distance(tree[node], targets[t])
            if d < best_dist:
                best, best_dist = node, d
        nearest[t] = best
    return nearest


@njit
def distance_fixed(a, b):
    total = 0.0
    for joint in range(len(a)):
        gap = a[joint] - b[joint]
        total += gap * gap
    return np.sqrt(total)


@njit
def nearest_nodes_fixed(tree, targets):
    nearest = np.empty(len(targets), np.int64)
    for t in range(len(targets)):
        best, best_dist = -1, np.inf
        for node in range(len(tree)):
            d = distance_fixed(tree[node], targets[t])
            if d < best_dist:
                best, best_dist = node, d
        nearest[t] = best
    return nearest


def planner():
    rng = np.random.default_rng(23)
    return rng.uniform(-np.pi, np.pi, (800, 6)), rng.uniform(-np.pi, np.pi, (50, 6))


@njit
def shell_impacts(muzzle, launch, gravity, dt):
    """Where each shell first falls below the ground."""
    impacts = np.empty_like(launch)
    for shell in range(launch.shape[0]):
        pos = muzzle.copy()
        vel = launch[shell].copy()
        steps = 0
        while pos[2] >= 0.0 and steps < 2000:
            vel += gravity * dt
            pos += vel * dt
            steps += 1
        impacts[shell] = pos
    return impacts


@njit
def shell_impacts_fixed(muzzle, launch, gravity, dt):
    impacts = np.empty_like(launch)
    for shell in range(launch.shape[0]):
        pos = muzzle.copy()
        vel = launch[shell].copy()
        steps = 0
        while pos[2] >= 0.0 and steps < 2000:
            for axis in range(len(pos)):
                vel[axis] += gravity[axis] * dt
                pos[axis] += vel[axis] * dt
            steps += 1
        impacts[shell] = pos
    return impacts


def volley():
    rng = np.random.default_rng(24)
    launch = rng.uniform(10.0, 30.0, (120, 3))
    return np.array([0.0, 0.0, 1.5]), launch, np.array([0.3, 0.0, -9.81]), 1 / 60


@njit
def cast_sunlight(opacity, sky):
    """Light level of each block in a side view, fading from the sky downwards."""
    height, width = opacity.shape
    light = np.empty((height, width), np.int16)
    for x in range(width):
        light[0, x] = sky[x]
        for y in range(1, height):
            light[y, x] = max(light[y - 1, x] - opacity[y, x], 0)
    return light


@njit
def cast_sunlight_fixed(opacity, sky):
    height, width = opacity.shape
    light = np.empty((height, width), np.int16)
    for x in range(width):
        light[0, x] = sky[x]
    for y in range(1, height):
        above, here, blocks = light[y - 1], light[y], opacity[y]
        for x in range(width):
            here[x] = max(above[x] - blocks[x], 0)
    return light


def world():
    rng = np.random.default_rng(25)
    opacity = rng.integers(0, 4, (600, 2400), dtype=np.int16)
    return opacity, rng.integers(700, 1000, 2400, dtype=np.int16)


CASES = [
    Case(stamp_threat, battlefield, "wraparound", stamp_threat_fixed, has_rewrite=True),
    Case(scan_match_cost, lidar, "reduction_order", scan_match_cost_fixed, has_rewrite=True),
    Case(nearest_nodes, planner, "temporary_arrays", nearest_nodes_fixed, has_rewrite=True),
    Case(shell_impacts, volley, "temporary_arrays", shell_impacts_fixed, has_rewrite=True),
    Case(
        cast_sunlight,
        world,
        "strided_access",
        cast_sunlight_fixed,
        also=("recurrence",),
        has_rewrite=True,
    ),
]
