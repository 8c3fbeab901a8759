"""Simulation from random numbers that are drawn beforehand, or from a seed."""

import math

import numpy as np
from numba import njit, prange

from kernels import Case

MULTIPLIER = np.uint64(6364136223846793005)
INCREMENT = np.uint64(1442695040888963407)


@njit(parallel=True)
def photon_fates(seeds, n_photons):
    tally = np.zeros((seeds.size, 2), np.int64)
    states = seeds.copy()
    for stream in prange(seeds.size):
        for _ in range(n_photons):
            states[stream] = states[stream] * MULTIPLIER + INCREMENT
            tally[stream, states[stream] >> np.uint64(63)] += 1
    return tally


@njit(parallel=True)
def photon_fates_fixed(seeds, n_photons):
    tally = np.zeros((seeds.size, 2), np.int64)
    for stream in prange(seeds.size):
        state = seeds[stream]
        absorbed = 0
        for _ in range(n_photons):
            state = state * MULTIPLIER + INCREMENT
            absorbed += np.int64(state >> np.uint64(63))
        tally[stream, 0] = n_photons - absorbed
        tally[stream, 1] = absorbed
    return tally


@njit(parallel=True)
def tally_detectors(hits, counts):
    counts[:] = 0
    for batch in prange(hits.shape[0]):
        for event in range(hits.shape[1]):
            counts[batch, hits[batch, event]] += 1


@njit(parallel=True)
def tally_detectors_fixed(hits, counts):
    for batch in prange(hits.shape[0]):
        own = np.zeros(counts.shape[1] + 64, counts.dtype)
        for event in range(hits.shape[1]):
            own[hits[batch, event]] += 1
        counts[batch] = own[: counts.shape[1]]


@njit(fastmath=True)
def _mean_payoff(growth, n_paths, strike):
    total = 0.0
    for p in range(n_paths):
        total += max(growth[p] - strike, 0.0)
    return total / n_paths


@njit(parallel=True)
def price_book(growth, n_paths, strikes):
    prices = np.empty(strikes.size)
    for option in prange(strikes.size):
        prices[option] = _mean_payoff(growth, n_paths[option], strikes[option])
    return prices


@njit(parallel=True)
def price_book_fixed(growth, n_paths, strikes):
    prices = np.empty(strikes.size)
    for lane in prange(64):
        for option in range(lane, strikes.size, 64):
            prices[option] = _mean_payoff(growth, n_paths[option], strikes[option])
    return prices


@njit(parallel=True)
def evolve_rates(rates, shocks, mean, pull):
    for step in range(shocks.shape[0]):
        for path in prange(rates.size):
            rates[path] += pull * (mean - rates[path]) + 0.01 * shocks[step, path]


@njit
def terminal_prices(spot, shocks, mu, sigma):
    n_paths, n_steps = shocks.shape
    prices = np.empty(n_paths)
    for p in range(n_paths):
        price = spot
        for t in range(n_steps):
            price *= math.exp(mu + sigma * shocks[p, t])
        prices[p] = price
    return prices


@njit(fastmath={"reassoc"})
def terminal_prices_fixed(spot, shocks, mu, sigma):
    n_paths, n_steps = shocks.shape
    prices = np.empty(n_paths)
    for p in range(n_paths):
        log_return = 0.0
        for t in range(n_steps):
            log_return += mu + sigma * shocks[p, t]
        prices[p] = spot * math.exp(log_return)
    return prices


@njit
def _boltzmann(delta, beta):
    return np.exp(-beta * delta)


@njit
def accept_flips(deltas, draws, beta):
    accepted = 0
    for k in range(deltas.size):
        accepted += draws[k] < _boltzmann(deltas[k], beta)
    return accepted


@njit
def accept_flips_fixed(deltas, draws, beta):
    table = np.exp(-beta * np.arange(256))
    accepted = 0
    for k in range(deltas.size):
        accepted += draws[k] < table[deltas[k]]
    return accepted


@njit
def call_prices(terminal, strikes):
    prices = np.empty_like(strikes)
    for k, strike in enumerate(strikes):
        payoff = 0.0
        for p in range(terminal.size):
            payoff += max(terminal[p] - strike, 0.0)
        prices[k] = payoff / terminal.size
    return prices


@njit
def logistic_ensemble(starts, r, n_steps):
    finals = np.empty_like(starts)
    for m in range(starts.size):
        x = starts[m]
        for _ in range(n_steps):
            x = r * x * (1.0 - x)
        finals[m] = x
    return finals


@njit
def logistic_ensemble_fixed(starts, r, n_steps):
    x = starts.copy()
    for _ in range(n_steps):
        for m in range(x.size):
            x[m] = r * x[m] * (1.0 - x[m])
    return x


@njit
def walk_extent(steps):
    n_walkers, n_steps, dim = steps.shape
    extent = np.empty(n_walkers)
    for w in range(n_walkers):
        here = np.zeros(dim)
        t = 0
        while t < n_steps:
            here = here + steps[w, t]
            t += 1
        extent[w] = np.abs(here).max()
    return extent


@njit
def walk_extent_fixed(steps):
    n_walkers, n_steps, dim = steps.shape
    extent = np.empty(n_walkers)
    for w in range(n_walkers):
        here = np.zeros(dim)
        for t in range(n_steps):
            for d in range(dim):
                here[d] += steps[w, t, d]
        extent[w] = np.abs(here).max()
    return extent


@njit
def darts_inside(x, y, radii):
    inside = np.empty(radii.size, np.int64)
    for k in range(radii.size):
        limit = radii[k] ** 2
        count = 0
        for i in range(x.size):
            if x[i] * x[i] + y[i] * y[i] <= limit:
                count += 1
        inside[k] = count
    return inside


@njit
def draw_from_aliases(slots, coins, cutoffs, aliases, out):
    for i in range(slots.size):
        slot = slots[i]
        other = aliases[slot]
        out[i] = slot if coins[i] < cutoffs[slot] else other


def _uniform(*shapes):
    rng = np.random.default_rng(4)
    return tuple(rng.random(shape) for shape in shapes)


def _normal(*shape):
    return np.random.default_rng(5).standard_normal(shape)


def _integers(limit, shape, dtype):
    return np.random.default_rng(6).integers(0, limit, shape, dtype)


def _book():
    n_paths = np.where(np.arange(2048) < 1000, 20_000, 200)
    return np.exp(0.2 * _normal(20_000)), n_paths, np.linspace(0.5, 1.5, 2048)


def _alias_table():
    n = 2_000_000
    return (
        _integers(200, n, np.uint8),
        _integers(65536, n, np.uint16),
        _integers(65536, 200, np.uint16),
        _integers(200, 200, np.uint8),
        np.zeros(n, np.uint8),
    )


CASES = [
    Case(
        photon_fates,
        lambda: (np.array([11, 12], np.uint64), 1_000_000),
        "false_sharing",
        photon_fates_fixed,
        also=("recurrence",),
    ),
    Case(
        tally_detectors,
        lambda: (_integers(4, (2, 1_500_000), np.uint8), np.zeros((2, 4), np.int32)),
        "false_sharing",
        tally_detectors_fixed,
    ),
    Case(price_book, _book, "imbalance", price_book_fixed, has_rewrite=True),
    Case(
        evolve_rates,
        lambda: (np.full(10_000, 0.03), _normal(25, 10_000), 0.03, 0.1),
        "oversubscription",
        evolve_rates,
        environment=(("NUMBA_NUM_THREADS", "24"),),
    ),
    Case(
        terminal_prices,
        lambda: (100.0, _normal(2000, 250), 1e-4, 0.01),
        "math_call",
        terminal_prices_fixed,
        also=("reduction_order",),
    ),
    Case(
        accept_flips,
        lambda: (_integers(9, 500_000, np.uint8), *_uniform(500_000), 0.44),
        "math_call",
        accept_flips_fixed,
    ),
    Case(
        call_prices,
        lambda: (np.exp(0.2 * _normal(10_000)), np.linspace(0.5, 1.5, 300)),
        "reduction_order",
        njit(fastmath={"reassoc"})(call_prices.py_func),
        has_rewrite=True,
    ),
    Case(
        logistic_ensemble,
        lambda: (*_uniform(1000), 3.7, 1500),
        "recurrence",
        logistic_ensemble_fixed,
    ),
    Case(
        walk_extent,
        lambda: (_normal(200, 400, 3),),
        "temporary_arrays",
        walk_extent_fixed,
        also=("short_loop",),
        has_rewrite=True,
    ),
    Case(darts_inside, lambda: (*_uniform(2000, 2000), np.linspace(0, 1, 5000))),
    Case(draw_from_aliases, _alias_table),
]
