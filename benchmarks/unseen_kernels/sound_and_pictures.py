"""Kernels from audio and image processing."""

import math

import numpy as np
from kernels import Case
from numba import njit


@njit
def add_echoes(dry, delays, gains):
    """Mix delayed copies of a signal, from the longest delay onward."""
    wet = dry.copy()
    first = delays.max()
    for tap, delay in enumerate(delays):
        g = gains[tap]
        for n in range(first, len(dry)):
            wet[n] += g * dry[n - delay]
    return wet


@njit
def add_echoes_fixed(dry, delays, gains):
    wet = dry.copy()
    first = delays.max()
    tail = wet[first:]
    for tap, delay in enumerate(delays):
        g = gains[tap]
        source = dry[first - delay :]
        for n in range(len(tail)):
            tail[n] += g * source[n]
    return wet


def early_reflections():
    rng = np.random.default_rng(61)
    return rng.random(24_000, np.float32), rng.integers(1, 2000, 120), rng.random(120, np.float32)


@njit
def frame_energies(samples, size, hop):
    """The energy of each overlapping frame."""
    energies = np.empty((samples.size - size) // hop + 1)
    for f in range(energies.size):
        energy = 0.0
        for x in samples[f * hop : f * hop + size]:
            energy += x * x
        energies[f] = energy
    return energies


@njit(fastmath={"reassoc"})
def frame_energies_fixed(samples, size, hop):
    energies = np.empty((samples.size - size) // hop + 1)
    for f in range(energies.size):
        energy = 0.0
        frame = samples[f * hop : f * hop + size]
        for n in range(frame.size):
            energy += frame[n] * frame[n]
        energies[f] = energy
    return energies


def speech():
    return np.random.default_rng(62).normal(0, 0.2, 200_000), 2048, 128


@njit
def window_frames(frames):
    """Apply a Hann window to each frame."""
    count, size = frames.shape
    out = np.empty_like(frames)
    for f in range(count):
        for n in range(size):
            out[f, n] = frames[f, n] * (0.5 - 0.5 * math.cos(2 * math.pi * n / size))
    return out


@njit
def window_frames_fixed(frames):
    count, size = frames.shape
    out = np.empty_like(frames)
    hann = np.empty(size)
    for n in range(size):
        hann[n] = 0.5 - 0.5 * math.cos(2 * math.pi * n / size)
    for f in range(count):
        for n in range(size):
            out[f, n] = frames[f, n] * hann[n]
    return out


def audio_frames():
    return (np.random.default_rng(63).random((240, 1024), np.float32),)


@njit
def de_emphasise(signal, pole, out):
    """A one-pole low-pass filter."""
    state = 0.0
    for n in range(signal.size):
        state = signal[n] + pole * state
        out[n] = state


@njit
def de_emphasise_fixed(signal, pole, out):
    state = 0.0
    squared = pole * pole
    for pair in range(signal.size // 2):
        a, b = signal[2 * pair], signal[2 * pair + 1]
        out[2 * pair] = a + pole * state
        state = (b + pole * a) + squared * state
        out[2 * pair + 1] = state
    if signal.size % 2:
        out[-1] = signal[-1] + pole * state


def broadcast():
    signal = np.random.default_rng(64).random(900_000)
    return signal, 0.95, np.zeros_like(signal)


@njit
def cross_fade(a, b, amount, out):
    """Blend two colour images."""
    rest = np.float32(1) - amount
    rows, cols, channels = a.shape
    for y in range(rows):
        for x in range(cols):
            for c in range(channels):
                out[y, x, c] = rest * a[y, x, c] + amount * b[y, x, c]


@njit
def cross_fade_fixed(a, b, amount, out):
    rest = np.float32(1) - amount
    first, second, flat = a.ravel(), b.ravel(), out.ravel()
    for i in range(flat.size):
        flat[i] = rest * first[i] + amount * second[i]


def two_pictures():
    a, b = np.random.default_rng(65).random((2, 540, 720, 3), np.float32)
    return a, b, np.float32(0.3), np.zeros_like(a)


@njit
def amplify(source, target, gain, ceiling):
    for n in range(source.size):
        target[n] = min(abs(source[n]) * gain, ceiling)


@njit
def gain_sweep(source, target, gains, ceiling):
    """Rectify, amplify and limit a block at each gain, and note its first sample."""
    first = np.empty_like(gains)
    for stage, gain in enumerate(gains):
        amplify(source, target, gain, ceiling)
        first[stage] = target[0]
    return first


@njit
def gain_sweep_fixed(source, target, gains, ceiling):
    first = np.empty_like(gains)
    scratch = np.empty_like(source)
    for stage, gain in enumerate(gains):
        amplify(source, scratch, gain, ceiling)
        for n in range(scratch.size):
            target[n] = scratch[n]
        first[stage] = target[0]
    return first


def block_in_place():
    block = np.random.default_rng(66).uniform(0.1, 1, 2000).astype(np.float32)
    return block, block, np.tile(np.float32([0.5, 2]), 1200), np.float32(0.9)


@njit
def mix_down(tracks, levels):
    """Mix the tracks to each bus."""
    buses = np.zeros((levels.shape[0], tracks.shape[1]), np.float32)
    for bus in range(levels.shape[0]):
        for track in range(tracks.shape[0]):
            level = levels[bus, track]
            for n in range(tracks.shape[1]):
                buses[bus, n] += level * tracks[track, n]
    return buses


def session():
    rng = np.random.default_rng(67)
    return rng.random((96, 4000), np.float32), rng.random((48, 96), np.float32)


@njit
def bright_pixels(image, threshold, found):
    """List the positions of the few pixels above a threshold."""
    count = 0
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if image[y, x] > threshold:
                found[count, 0] = y
                found[count, 1] = x
                count += 1
    return count


def night_picture():
    image = np.random.default_rng(68).integers(0, 4096, (2000, 3000), np.uint16)
    return image, 4093, np.zeros((10_000, 2), np.int32)


CASES = [
    Case(add_echoes, early_reflections, "wraparound", add_echoes_fixed, has_rewrite=True),
    Case(frame_energies, speech, "reduction_order", frame_energies_fixed),
    Case(window_frames, audio_frames, "math_call", window_frames_fixed),
    Case(de_emphasise, broadcast, "recurrence", de_emphasise_fixed),
    Case(cross_fade, two_pictures, "short_loop", cross_fade_fixed),
    Case(gain_sweep, block_in_place, "aliasing", gain_sweep_fixed),
    Case(mix_down, session),
    Case(bright_pixels, night_picture),
]
