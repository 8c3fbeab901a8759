"""Kernels from geoscience and astronomy."""

import math

import numpy as np
from kernels import Case
from numba import njit


@njit
def degree_days(temperature, base):
    """Growing degree days in each cell of a (day, lat, lon) record."""
    ndays, nlat, nlon = temperature.shape
    gdd = np.zeros((nlat, nlon), np.float32)
    for y in range(nlat):
        for x in range(nlon):
            for t in range(ndays):
                excess = temperature[t, y, x] - base
                if excess > 0:
                    gdd[y, x] += excess
    return gdd


@njit
def degree_days_fixed(temperature, base):
    ndays, nlat, nlon = temperature.shape
    gdd = np.zeros((nlat, nlon), np.float32)
    for t in range(ndays):
        for y in range(nlat):
            for x in range(nlon):
                gdd[y, x] += max(temperature[t, y, x] - base, np.float32(0))
    return gdd


def summer_temperatures():
    field = np.random.default_rng(21).random((90, 64, 128), np.float32)
    return 9 + 20 * field, np.float32(10)


@njit
def calibrate_frame(raw, dark, gain, science):
    """Subtract the dark frame and apply the gain map."""
    height, width = raw.shape
    for x in range(width):
        for y in range(height):
            science[y, x] = (raw[y, x] - dark[y, x]) * gain[y, x]


@njit
def calibrate_frame_fixed(raw, dark, gain, science):
    height, width = raw.shape
    for y in range(height):
        for x in range(width):
            science[y, x] = (raw[y, x] - dark[y, x]) * gain[y, x]


def ccd_frames():
    rng = np.random.default_rng(22)
    dark, gain = rng.random((2, 600, 700), np.float32)
    return rng.integers(100, 60_000, dark.shape, np.uint16), dark, gain, np.zeros_like(dark)


@njit
def dedisperse(spectra, delays, n_out):
    """Sum the channels with the delays of each trial dispersion measure."""
    series = np.zeros((delays.shape[0], n_out), np.float32)
    for dm in range(delays.shape[0]):
        for chan in range(spectra.shape[0]):
            lag = delays[dm, chan]
            for t in range(n_out):
                series[dm, t] += spectra[chan, t + lag]
    return series


@njit
def dedisperse_fixed(spectra, delays, n_out):
    series = np.zeros((delays.shape[0], n_out), np.float32)
    for dm in range(delays.shape[0]):
        for chan in range(spectra.shape[0]):
            shifted = spectra[chan, delays[dm, chan] :]
            for t in range(n_out):
                series[dm, t] += shifted[t]
    return series


def filterbank():
    delays = np.outer(np.arange(32), np.linspace(0, 3, 64) ** 2).astype(np.int64)
    return np.random.default_rng(23).random((64, 2400), np.float32), delays, 2000


@njit
def chezy_discharge(depth, slope, roughness):
    """Overland flow per unit width, for a storm's sequence of depths."""
    q = np.empty_like(depth)
    for hour in range(depth.shape[0]):
        for cell in range(depth.shape[1]):
            h = depth[hour, cell]
            q[hour, cell] = roughness[cell] * slope[cell] * h**1.5
    return q


@njit
def chezy_discharge_fixed(depth, slope, roughness):
    q = np.empty_like(depth)
    for hour in range(depth.shape[0]):
        for cell in range(depth.shape[1]):
            h = depth[hour, cell]
            q[hour, cell] = roughness[cell] * slope[cell] * (h * math.sqrt(h))
    return q


def storm():
    rng = np.random.default_rng(24)
    return rng.uniform(0.01, 2, (48, 4000)), rng.random(4000), rng.uniform(10, 60, 4000)


@njit
def gravity(position, mu):
    r2 = (position * position).sum()
    return -mu / (r2 * math.sqrt(r2)) * position


@njit
def propagate_orbit(r0, v0, mu, dt, steps):
    """Advance a satellite by the symplectic Euler method."""
    r, v = r0.copy(), v0.copy()
    for _ in range(steps):
        v = v + dt * gravity(r, mu)
        r = r + dt * v
    return r, v


@njit
def propagate_orbit_fixed(r0, v0, mu, dt, steps):
    r, v = r0.copy(), v0.copy()
    for _ in range(steps):
        r2 = r[0] * r[0] + r[1] * r[1] + r[2] * r[2]
        pull = -mu / (r2 * math.sqrt(r2))
        for k in range(3):
            v[k] += dt * (pull * r[k])
            r[k] += dt * v[k]
    return r, v


def low_orbit():
    return np.array([7000.0, 0, 0]), np.array([0, 7.0, 2.8]), 398_600.4, 1.0, 20_000


@njit
def despike(trace):
    """Replace each sample by the mean of its window of five, less the extremes."""
    clean = trace.copy()
    i = 2
    while i < trace.size - 2:
        window = np.empty(5)
        for k in range(5):
            window[k] = trace[i + k - 2]
        total = lo = hi = window[0]
        for k in range(1, 5):
            total += window[k]
            lo = min(lo, window[k])
            hi = max(hi, window[k])
        clean[i] = (total - lo - hi) / 3
        i += 1
    return clean


@njit
def despike_fixed(trace):
    clean = trace.copy()
    window = np.empty(5)
    i = 2
    while i < trace.size - 2:
        for k in range(5):
            window[k] = trace[i + k - 2]
        total = lo = hi = window[0]
        for k in range(1, 5):
            total += window[k]
            lo = min(lo, window[k])
            hi = max(hi, window[k])
        clean[i] = (total - lo - hi) / 3
        i += 1
    return clean


def well_log():
    return (np.random.default_rng(25).normal(80, 5, 100_000),)


@njit
def template_misfit(flux, inverse_variance, templates):
    """Chi-squared of a spectrum against each template."""
    chi2 = np.zeros(templates.shape[0])
    for m in range(templates.shape[0]):
        acc = 0.0
        for pix in range(flux.size):
            residual = flux[pix] - templates[m, pix]
            acc += residual * residual * inverse_variance[pix]
        chi2[m] = acc
    return chi2


@njit
def best_templates(spectra, inverse_variance, templates):
    """The least chi-squared of each spectrum."""
    best = np.empty(len(spectra))
    for s in range(len(spectra)):
        best[s] = template_misfit(spectra[s], inverse_variance, templates).min()
    return best


template_misfit_fixed = njit(fastmath={"reassoc"})(template_misfit.py_func)


@njit
def best_templates_fixed(spectra, inverse_variance, templates):
    best = np.empty(len(spectra))
    for s in range(len(spectra)):
        best[s] = template_misfit_fixed(spectra[s], inverse_variance, templates).min()
    return best


def survey_spectra():
    rng = np.random.default_rng(26)
    return rng.random((80, 1200)), rng.uniform(1, 4, 1200), rng.random((32, 1200))


@njit
def root_uptake(concentration, capacity, half_saturation, steps, dt):
    """Draw down a solute in each soil cell by saturating uptake."""
    c = concentration.copy()
    for _ in range(steps):
        for cell in range(c.size):
            c[cell] -= dt * capacity[cell] * c[cell] / (half_saturation[cell] + c[cell])
    return c


root_uptake_fixed = njit(error_model="numpy")(root_uptake.py_func)


def soil_column():
    c, capacity, half = 1 + np.random.default_rng(27).random((3, 2500), np.float32)
    return c, capacity, half, 800, np.float32(5e-4)


@njit
def stack_gather(traces, weights, stacks):
    """Form weighted stacks of seismic traces."""
    for s in range(weights.shape[0]):
        stacks[s, :] = 0
        for tr in range(traces.shape[0]):
            w = weights[s, tr]
            for it in range(traces.shape[1]):
                stacks[s, it] += w * traces[tr, it]


def vertical_component():
    rng = np.random.default_rng(28)
    three_components = rng.random((40, 1500, 3), np.float32)
    weights = rng.random((64, 40), np.float32)
    return three_components[:, :, 2], weights, np.zeros((64, 1500), np.float32)


def vertical_component_packed():
    traces, weights, stacks = vertical_component()
    return np.ascontiguousarray(traces), weights, stacks


@njit
def diffuse_heat(u, kappa, steps):
    """Explicit steps of the heat equation along a borehole."""
    old, new = u.copy(), u.copy()
    for _ in range(steps):
        for i in range(old.size - 2):
            new[i + 1] = old[i + 1] + kappa * (old[i] - 2.0 * old[i + 1] + old[i + 2])
        old, new = new, old
    return old


def borehole():
    return np.random.default_rng(29).uniform(5, 40, 1800), 0.2, 3000


@njit
def exceedance_counts(rain, thresholds):
    """How many gauge readings pass each threshold."""
    counts = np.zeros(thresholds.size, np.int64)
    for k in range(thresholds.size):
        n = 0
        for i in range(rain.size):
            if rain[i] > thresholds[k]:
                n += 1
        counts[k] = n
    return counts


def gauges():
    return np.random.default_rng(30).gamma(0.6, 8, 30_000), np.linspace(1, 80, 400)


@njit
def land_cover_changes(before, after, n_classes):
    """Count the pixels that went from each class to each other."""
    table = np.zeros((n_classes, n_classes), np.int64)
    for row in range(before.shape[0]):
        for col in range(before.shape[1]):
            table[before[row, col], after[row, col]] += 1
    return table


def two_maps():
    before, after = np.random.default_rng(31).integers(0, 24, (2, 1400, 1500), np.uint8)
    return before, after, 24


CASES = [
    Case(
        degree_days,
        summer_temperatures,
        "strided_access",
        degree_days_fixed,
        also=("reduction_order",),
        has_rewrite=True,
    ),
    Case(calibrate_frame, ccd_frames, "strided_access", calibrate_frame_fixed, has_rewrite=True),
    Case(dedisperse, filterbank, "wraparound", dedisperse_fixed, has_rewrite=True),
    Case(chezy_discharge, storm, "math_call", chezy_discharge_fixed, has_rewrite=True),
    Case(
        propagate_orbit,
        low_orbit,
        "temporary_arrays",
        propagate_orbit_fixed,
        also=("recurrence",),
        has_rewrite=True,
    ),
    Case(despike, well_log, "temporary_arrays", despike_fixed, has_rewrite=True),
    Case(best_templates, survey_spectra, "reduction_order", best_templates_fixed, has_rewrite=True),
    Case(root_uptake, soil_column, "division_check", root_uptake_fixed, has_rewrite=True),
    Case(
        stack_gather,
        vertical_component,
        "noncontiguous",
        stack_gather,
        also=("strided_access",),
        fixed_arguments=vertical_component_packed,
    ),
    Case(diffuse_heat, borehole),
    Case(exceedance_counts, gauges),
    Case(land_cover_changes, two_maps),
]
