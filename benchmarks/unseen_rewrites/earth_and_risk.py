"""Kernels from climate science and actuarial work."""

import numpy as np
from kernels import Case
from numba import njit, prange


@njit
def growing_degree_days(tmin, tmax, base):
    """Warmth above the base, summed over the season for each grid cell."""
    ndays, nlat, nlon = tmin.shape
    gdd = np.zeros((nlat, nlon))
    for ilat in range(nlat):
        for ilon in range(nlon):
            for day in range(ndays):
                tmean = 0.5 * (tmin[day, ilat, ilon] + tmax[day, ilat, ilon])
                if tmean > base:
                    gdd[ilat, ilon] += tmean - base
    return gdd


@njit
def growing_degree_days_fixed(tmin, tmax, base):
    ndays, nlat, nlon = tmin.shape
    gdd = np.zeros((nlat, nlon))
    for day in range(ndays):
        for ilat in range(nlat):
            for ilon in range(nlon):
                tmean = 0.5 * (tmin[day, ilat, ilon] + tmax[day, ilat, ilon])
                gdd[ilat, ilon] += tmean - base if tmean > base else 0.0
    return gdd


def season():
    rng = np.random.default_rng(1)
    tmin = rng.normal(12.0, 3.0, (120, 64, 128)).astype(np.float32)
    return tmin, tmin + rng.uniform(4.0, 12.0, tmin.shape).astype(np.float32), 10.0


@njit
def relative_vorticity(u, v, rdx, rdy, zeta):
    """Curl of the wind on a staggered grid, for fields in Fortran order."""
    im, jm, km = u.shape
    for i in range(im - 1):
        for j in range(jm - 1):
            for k in range(km):
                dvdx = (v[i + 1, j, k] - v[i, j, k]) * rdx
                dudy = (u[i, j + 1, k] - u[i, j, k]) * rdy
                zeta[i, j, k] = dvdx - dudy


@njit
def relative_vorticity_fixed(u, v, rdx, rdy, zeta):
    im, jm, km = u.shape
    for k in range(km):
        for j in range(jm - 1):
            for i in range(im - 1):
                dvdx = (v[i + 1, j, k] - v[i, j, k]) * rdx
                dudy = (u[i, j + 1, k] - u[i, j, k]) * rdy
                zeta[i, j, k] = dvdx - dudy


def winds():
    rng = np.random.default_rng(2)
    u, v = (np.asfortranarray(rng.normal(0.0, 9.0, (144, 96, 32))) for _ in range(2))
    return u, v, 4e-6, 5e-6, np.zeros_like(u)


@njit
def mixing_ratio(vapour, pressure):
    return np.float32(0.622) * vapour / (pressure - vapour)


@njit
def specific_humidity(e, p, q):
    """Specific humidity from vapour pressure and air pressure."""
    for t in range(e.shape[0]):
        for cell in range(e.shape[1]):
            w = mixing_ratio(e[t, cell], p[cell])
            q[t, cell] = w / (np.float32(1.0) + w)


@njit(error_model="numpy")
def mixing_ratio_fixed(vapour, pressure):
    return np.float32(0.622) * vapour / (pressure - vapour)


@njit(error_model="numpy")
def specific_humidity_fixed(e, p, q):
    for t in range(e.shape[0]):
        for cell in range(e.shape[1]):
            w = mixing_ratio_fixed(e[t, cell], p[cell])
            q[t, cell] = w / (np.float32(1.0) + w)


def soundings():
    rng = np.random.default_rng(3)
    e = rng.uniform(1.0, 35.0, (240, 4000)).astype(np.float32)
    return e, rng.uniform(700.0, 1030.0, 4000).astype(np.float32), np.zeros_like(e)


@njit
def snowmelt_runoff(depth, slope, roughness):
    """Sheet flow by Chezy's law, from the water depth in each cell."""
    flow = np.empty_like(depth)
    for hour in range(depth.shape[0]):
        for cell, h in enumerate(depth[hour]):
            flow[hour, cell] = roughness * h**1.5 * slope[cell] ** 0.5
    return flow


@njit
def snowmelt_runoff_fixed(depth, slope, roughness):
    flow = np.empty_like(depth)
    for hour in range(depth.shape[0]):
        for cell in range(depth.shape[1]):
            h = depth[hour, cell]
            flow[hour, cell] = roughness * h * np.sqrt(h * slope[cell])
    return flow


def catchment():
    rng = np.random.default_rng(4)
    return rng.uniform(0.001, 0.2, (72, 2500)), rng.uniform(0.01, 0.4, 2500), 28.0


@njit
def portfolio_losses(exposure, damage):
    """Loss of each portfolio in each event, summed over sites."""
    n_books, n_sites = exposure.shape
    n_events = damage.shape[1]
    losses = np.empty((n_books, n_events))
    for b in range(n_books):
        for ev in range(n_events):
            total = 0.0
            for s in range(n_sites):
                total += exposure[b, s] * damage[s, ev]
            losses[b, ev] = total
    return losses


@njit
def portfolio_losses_fixed(exposure, damage):
    n_books, n_sites = exposure.shape
    n_events = damage.shape[1]
    losses = np.zeros((n_books, n_events))
    for b in range(n_books):
        for s in range(n_sites):
            insured = exposure[b, s]
            for ev in range(n_events):
                losses[b, ev] += insured * damage[s, ev]
    return losses


def catalogue():
    rng = np.random.default_rng(5)
    return rng.lognormal(12.0, 1.0, (12, 400)), rng.beta(1.0, 20.0, (400, 640))


@njit
def layer_premiums(claims, weights, attachments, limit):
    """Expected loss to an excess layer, for each attachment point."""
    premiums = np.empty(len(attachments))
    for n, attach in enumerate(attachments):
        ceded = 0.0
        for i in range(len(claims)):
            ceded += weights[i] * min(max(claims[i] - attach, 0.0), limit)
        premiums[n] = ceded
    return premiums


@njit(fastmath={"reassoc"})
def layer_premiums_fixed(claims, weights, attachments, limit):
    premiums = np.empty(len(attachments))
    for n, attach in enumerate(attachments):
        ceded = 0.0
        for i in range(len(claims)):
            ceded += weights[i] * min(max(claims[i] - attach, 0.0), limit)
        premiums[n] = ceded
    return premiums


def treaty():
    rng = np.random.default_rng(6)
    claims = rng.lognormal(11.0, 1.2, 12000)
    return claims, rng.dirichlet(np.ones(12000)), np.linspace(1e4, 5e5, 200), 2.5e5


@njit
def disability_reserves(transition, benefit, terms, discount):
    """Present value of benefits for each policy in a model with a few states."""
    n_states = len(benefit)
    reserves = np.zeros(len(terms))
    for policy in range(len(terms)):
        occupancy = np.zeros(n_states)
        occupancy[0] = 1.0
        v = 1.0
        for year in range(terms[policy]):
            following = np.zeros(n_states)
            for src in range(n_states):
                for dst in range(n_states):
                    following[dst] += occupancy[src] * transition[year, src, dst]
            v *= discount
            for state in range(n_states):
                occupancy[state] = following[state]
                reserves[policy] += v * following[state] * benefit[state]
    return reserves


@njit
def disability_reserves_fixed(transition, benefit, terms, discount):
    n_states = len(benefit)
    reserves = np.zeros(len(terms))
    occupancy = np.empty(n_states)
    following = np.empty(n_states)
    for policy in range(len(terms)):
        occupancy[:] = 0.0
        occupancy[0] = 1.0
        v = 1.0
        for year in range(terms[policy]):
            following[:] = 0.0
            for src in range(n_states):
                for dst in range(n_states):
                    following[dst] += occupancy[src] * transition[year, src, dst]
            v *= discount
            for state in range(n_states):
                occupancy[state] = following[state]
                reserves[policy] += v * following[state] * benefit[state]
    return reserves


def policies():
    rng = np.random.default_rng(7)
    transition = rng.dirichlet(np.ones(3), (40, 3))
    return transition, np.array([100.0, 12000.0, 0.0]), rng.integers(5, 41, 2500), 0.97


@njit(parallel=True)
def concordant_pairs(first, second):
    """For each year, the earlier years that rank the same way in both lines of business."""
    n = len(first)
    counts = np.zeros(n, np.int64)
    for i in prange(n):
        agree = 0
        for j in range(i):
            if (first[i] - first[j]) * (second[i] - second[j]) > 0.0:
                agree += 1
        counts[i] = agree
    return counts


@njit(parallel=True)
def concordant_pairs_fixed(first, second):
    n = len(first)
    counts = np.zeros(n, np.int64)
    for turn in prange(n):
        half = np.int64(turn) // 2
        i = half if turn % 2 == 0 else n - 1 - half
        agree = 0
        for j in range(i):
            if (first[i] - first[j]) * (second[i] - second[j]) > 0.0:
                agree += 1
        counts[i] = agree
    return counts


def simulated_years():
    rng = np.random.default_rng(8)
    first = rng.gamma(2.0, 1.0, 8000)
    return first, first + rng.gamma(3.0, 1.0, 8000)


CASES = [
    Case(
        growing_degree_days, season, "strided_access", growing_degree_days_fixed, has_rewrite=True
    ),
    Case(relative_vorticity, winds, "strided_access", relative_vorticity_fixed, has_rewrite=True),
    Case(specific_humidity, soundings, "division_check", specific_humidity_fixed, has_rewrite=True),
    Case(snowmelt_runoff, catchment, "math_call", snowmelt_runoff_fixed, has_rewrite=True),
    Case(
        portfolio_losses,
        catalogue,
        "strided_access",
        portfolio_losses_fixed,
        also=("reduction_order",),
        has_rewrite=True,
    ),
    Case(layer_premiums, treaty, "reduction_order", layer_premiums_fixed, has_rewrite=True),
    Case(
        disability_reserves,
        policies,
        "temporary_arrays",
        disability_reserves_fixed,
        has_rewrite=True,
    ),
    Case(concordant_pairs, simulated_years, "imbalance", concordant_pairs_fixed, has_rewrite=True),
]
