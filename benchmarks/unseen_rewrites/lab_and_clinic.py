"""Kernels from chemistry and medical imaging."""

import math

import numba as nb
import numpy as np
from kernels import Case


@nb.njit
def to_hounsfield(stored, slope, intercept):
    return stored * slope + intercept


@nb.njit
def bone_mask(scan, slope, intercept, threshold):
    """Mark the voxels of a CT scan that are as dense as bone."""
    depth, height, width = scan.shape
    mask = np.empty(scan.shape, dtype=np.uint8)
    for z in range(depth):
        for x in range(width):
            for y in range(height):
                hu = to_hounsfield(scan[z, y, x], slope[z], intercept)
                mask[z, y, x] = 1 if hu >= threshold else 0
    return mask


@nb.njit
def bone_mask_fixed(scan, slope, intercept, threshold):
    depth, height, width = scan.shape
    mask = np.empty(scan.shape, dtype=np.uint8)
    for z in range(depth):
        gain = slope[z]
        for y in range(height):
            for x in range(width):
                hu = to_hounsfield(scan[z, y, x], gain, intercept)
                mask[z, y, x] = 1 if hu >= threshold else 0
    return mask


def ct_scan():
    rng = np.random.default_rng(11)
    scan = rng.integers(0, 2200, (8, 512, 512), dtype=np.int16)
    return scan, rng.uniform(0.98, 1.02, 8), -1024.0, 300.0


@nb.njit
def delay_and_sum(rf, delays, apodisation, n_samples):
    """Form ultrasound lines from channel data with whole-sample delays."""
    n_lines, n_channels = delays.shape
    image = np.zeros((n_lines, n_samples), np.float32)
    for line in range(n_lines):
        for ch in range(n_channels):
            lag = delays[line, ch]
            weight = apodisation[ch]
            for t in range(n_samples):
                image[line, t] += weight * rf[ch, t + lag]
    return image


@nb.njit
def delay_and_sum_fixed(rf, delays, apodisation, n_samples):
    n_lines, n_channels = delays.shape
    image = np.zeros((n_lines, n_samples), np.float32)
    for line in range(n_lines):
        for ch in range(n_channels):
            echo = rf[ch, delays[line, ch] :]
            weight = apodisation[ch]
            for t in range(n_samples):
                image[line, t] += weight * echo[t]
    return image


def echoes():
    rng = np.random.default_rng(12)
    rf = rng.standard_normal((48, 1700), dtype=np.float32)
    delays = rng.integers(0, 150, (48, 48), dtype=np.int32)
    return rf, delays, np.hamming(48).astype(np.float32), 1500


@nb.njit("void(float32[:, :], float32[:], float32[:], float32[:, :])")
def flat_field(projections, dark, gain, corrected):
    """Remove the detector's offset and uneven gain from X-ray projections."""
    for view in range(projections.shape[0]):
        for px in range(projections.shape[1]):
            counts = (projections[view, px] - dark[px]) * gain[px]
            corrected[view, px] = max(counts, np.float32(0.0))


@nb.njit("void(float32[:, ::1], float32[::1], float32[::1], float32[:, ::1])")
def flat_field_fixed(projections, dark, gain, corrected):
    for view in range(projections.shape[0]):
        for px in range(projections.shape[1]):
            counts = (projections[view, px] - dark[px]) * gain[px]
            corrected[view, px] = max(counts, np.float32(0.0))


def sinogram():
    rng = np.random.default_rng(13)
    projections = 4000 * rng.random((1200, 1400), dtype=np.float32)
    dark = rng.uniform(80.0, 120.0, 1400).astype(np.float32)
    gain = rng.uniform(0.9, 1.1, 1400).astype(np.float32)
    return projections, dark, gain, np.zeros_like(projections)


@nb.njit
def spectral_misfit(a, b):
    misfit = 0.0
    for k in range(a.size):
        misfit += abs(a[k] - b[k])
    return misfit


@nb.njit
def match_spectra(samples, library):
    """Distance from each infrared spectrum to each reference."""
    scores = np.empty((len(samples), len(library)))
    for i in range(len(samples)):
        for j in range(len(library)):
            scores[i, j] = spectral_misfit(samples[i], library[j])
    return scores


@nb.njit(fastmath={"reassoc"})
def spectral_misfit_fixed(a, b):
    misfit = 0.0
    for k in range(a.size):
        misfit += abs(a[k] - b[k])
    return misfit


@nb.njit
def match_spectra_fixed(samples, library):
    scores = np.empty((len(samples), len(library)))
    for i in range(len(samples)):
        for j in range(len(library)):
            scores[i, j] = spectral_misfit_fixed(samples[i], library[j])
    return scores


def spectra():
    rng = np.random.default_rng(14)
    return rng.random((60, 900)), rng.random((50, 900))


@nb.njit
def nmr_lineshape(ppm, shifts, heights, widths):
    """A spectrum as a sum of Lorentzian peaks."""
    spectrum = np.zeros_like(ppm)
    for centre, height, width in zip(shifts, heights, widths):  # noqa: B905
        w2 = width * width
        for p in range(ppm.size):
            offset = ppm[p] - centre
            spectrum[p] += height * w2 / (w2 + offset * offset)
    return spectrum


@nb.njit(error_model="numpy")
def nmr_lineshape_fixed(ppm, shifts, heights, widths):
    spectrum = np.zeros_like(ppm)
    for centre, height, width in zip(shifts, heights, widths):  # noqa: B905
        w2 = width * width
        for p in range(ppm.size):
            offset = ppm[p] - centre
            spectrum[p] += height * w2 / (w2 + offset * offset)
    return spectrum


def peaks():
    rng = np.random.default_rng(15)
    shifts, heights = rng.uniform(0.5, 9.5, 250), rng.uniform(0.1, 3.0, 250)
    return np.linspace(0.0, 10.0, 8192), shifts, heights, rng.uniform(0.002, 0.02, 250)


@nb.njit
def pair_energy(xyz, pairs, sigma, epsilon):
    """Lennard-Jones energy of each pair in a neighbour list."""
    energy = np.empty(len(pairs))
    for n in range(len(pairs)):
        a, b = pairs[n, 0], pairs[n, 1]
        dx, dy, dz = xyz[a, 0] - xyz[b, 0], xyz[a, 1] - xyz[b, 1], xyz[a, 2] - xyz[b, 2]
        ratio = sigma / math.sqrt(dx * dx + dy * dy + dz * dz)
        energy[n] = 4.0 * epsilon * (math.pow(ratio, 12.0) - math.pow(ratio, 6.0))
    return energy


@nb.njit
def pair_energy_fixed(xyz, pairs, sigma, epsilon):
    energy = np.empty(len(pairs))
    for n in range(len(pairs)):
        a, b = pairs[n, 0], pairs[n, 1]
        dx, dy, dz = xyz[a, 0] - xyz[b, 0], xyz[a, 1] - xyz[b, 1], xyz[a, 2] - xyz[b, 2]
        ratio = sigma / math.sqrt(dx * dx + dy * dy + dz * dz)
        sixth = ratio**6
        energy[n] = 4.0 * epsilon * (sixth * sixth - sixth)
    return energy


def argon():
    rng = np.random.default_rng(16)
    xyz = 3.9 * np.indices((8, 8, 7)).reshape(3, -1).T + rng.normal(0.0, 0.05, (448, 3))
    pairs = np.column_stack(np.triu_indices(448, 1)).astype(np.int32)
    return np.ascontiguousarray(xyz), pairs, 3.4, 0.238


@nb.njit
def radius_of_gyration(trajectory, centres, masses):
    """Size of a molecule in each frame, about its centre of mass."""
    rg = np.empty(trajectory.shape[0])
    total_mass = masses.sum()
    for frame in range(trajectory.shape[0]):
        moment = 0.0
        for atom, mass in enumerate(masses):
            moment += mass * np.sum((trajectory[frame, atom] - centres[frame]) ** 2)
        rg[frame] = math.sqrt(moment / total_mass)
    return rg


@nb.njit
def radius_of_gyration_fixed(trajectory, centres, masses):
    rg = np.empty(trajectory.shape[0])
    total_mass = masses.sum()
    for frame in range(trajectory.shape[0]):
        moment = 0.0
        for atom, mass in enumerate(masses):
            r2 = 0.0
            for axis in range(trajectory.shape[2]):
                r2 += (trajectory[frame, atom, axis] - centres[frame, axis]) ** 2
            moment += mass * r2
        rg[frame] = math.sqrt(moment / total_mass)
    return rg


def protein():
    rng = np.random.default_rng(17)
    trajectory = rng.normal(20.0, 8.0, (100, 600, 3))
    masses = rng.choice([1.008, 12.011, 14.007, 15.999], 600)
    return trajectory, np.average(trajectory, axis=1, weights=masses), masses


CASES = [
    Case(bone_mask, ct_scan, "strided_access", bone_mask_fixed, has_rewrite=True),
    Case(delay_and_sum, echoes, "wraparound", delay_and_sum_fixed, has_rewrite=True),
    Case(flat_field, sinogram, "noncontiguous", flat_field_fixed, has_rewrite=True),
    Case(match_spectra, spectra, "reduction_order", match_spectra_fixed, has_rewrite=True),
    Case(nmr_lineshape, peaks, "division_check", nmr_lineshape_fixed, has_rewrite=True),
    Case(
        pair_energy,
        argon,
        "math_call",
        pair_energy_fixed,
        also=("division_check", "wraparound"),
        has_rewrite=True,
    ),
    Case(
        radius_of_gyration, protein, "temporary_arrays", radius_of_gyration_fixed, has_rewrite=True
    ),
]
